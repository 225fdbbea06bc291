"""The console on a real broker's topics: new, hostile, wide and long ones."""

import json
import re
from collections.abc import Callable

import requests
from playwright.sync_api import Page, Route, expect

from harness.browser import (
    activate_by_keyboard,
    browser,
    expect_text,
    find_button,
    find_cells,
    find_link,
    page,
)
from harness.frazil import Frazil
from harness.registry import Registry
from harness.topics import Topic

__all__ = ["browser", "page"]


def test_admin_previews_a_topic_and_adds_it_by_keyboard(
    page: Page, topic: Topic, start_node: Callable[..., Frazil]
) -> None:
    topic.create()
    fields = [{"name": "id", "type": "long", "doc": "Which one."}]
    encode = topic.create_avro_encoder({"type": "record", "name": "Event", "fields": fields})
    topic.write([encode({"id": -(2**63)}), encode({"id": 2**53 + 1})])
    node = start_node(topics="nothing")
    page.goto(node.url)
    expect_text(page, "No tables yet")
    activate_by_keyboard(find_link(page, "Add a topic").first)
    expect(page.get_by_label("Filter topics")).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type(topic.name)
    expect(page.locator(".topics button")).to_have_text([topic.name])
    activate_by_keyboard(find_button(page, topic.name))

    expect(page.get_by_role("table", name="Columns")).to_contain_text("idlongWhich one.")
    expect(find_cells(page, "id")).to_have_text([str(2**53 + 1), str(-(2**63))])
    expect(page.get_by_label("Value format")).to_be_focused()
    page.keyboard.press("b")
    expect(page.get_by_role("definition").nth(1)).to_have_text("bytes")
    page.keyboard.press("Home")
    expect(find_cells(page, "id")).to_have_count(2)
    assert node.request("GET", "/api/tables").json() == []

    page.get_by_label("Keep history").select_option("90d")
    activate_by_keyboard(find_button(page, "Add as a table"))
    expect(page.get_by_role("heading", level=1)).to_have_text(topic.name)
    assert node.run_table_command("show", topic.name)["history"] == "90d"
    node.run_table_command("flush", topic.name)
    expect(page.locator("[data-tier=history]")).to_contain_text("2 rows")


def build_markup(label: str) -> str:
    return f"</td><img src=x onerror=alert(1)><b id={label}>"


def test_markup_shows_as_text(
    page: Page, topic: Topic, registry: Registry, start_node: Callable[..., Frazil]
) -> None:
    topic.create()
    properties = {build_markup("name"): {"type": "string", "description": build_markup("doc")}}
    encode = topic.create_json_schema_encoder(
        {"title": "Event", "type": "object", "properties": properties}
    )
    broken = {"schema": json.dumps({"type": build_markup("cause")})}
    registered = requests.post(f"{registry.url}/subjects/broken/versions", json=broken, timeout=60)
    writer = topic.create_writer()
    writer.send(
        encode({build_markup("name"): build_markup("value") + "\x1b\u202e"}),
        key=build_markup("key").encode(),
        headers=[(build_markup("header"), build_markup("carried"))],
    )
    writer.send(b"\0" + registered.json()["id"].to_bytes(4) + build_markup("raw").encode())
    writer.flush()
    node = start_node(topics="nothing")

    def expect_escaped_markup(route: str, *labels: str, opened: bool = False) -> None:
        page.goto(f"{node.url}/#/{route}")
        if opened:
            page.get_by_role("button", name="0:0").click()
        for label in labels:
            expect(page.locator(".record" if opened else "main")).to_contain_text(
                build_markup(label)
            )
        expect(page.locator("main img, main b")).to_have_count(0)

    row_labels = ("name", "value", "key", "header", "carried")
    expect_escaped_markup(f"add?topic={topic.name}", *row_labels, "doc", "raw", "cause")
    node.run_table_command("add", topic.name, f"--time-column={build_markup('problem')}")
    expect_escaped_markup(f"tables/{topic.name}/rows", *row_labels)
    expect_escaped_markup(f"tables/{topic.name}/rows", *row_labels, opened=True)
    expect_text(page, build_markup("value") + r"\u001b\u202e")
    expect_escaped_markup(f"tables/{topic.name}/undecoded", "cause", "raw")
    expect_escaped_markup(f"tables/{topic.name}/schema", "name", "doc")
    expect_escaped_markup(f"tables/{topic.name}", "problem")
    expect_escaped_markup("", "problem")
    expect_text(page, "1 failing")
    expect_escaped_markup(f"add?topic={build_markup('address')}", "address")


def test_wide_rows_are_paginated_and_huge_values_are_truncated(
    page: Page, topic: Topic, start_node: Callable[..., Frazil]
) -> None:
    topic.create(config={"max.message.bytes": str(8 << 20)})
    row = {"a_text": "long " * (1 << 19), "b_list": [2**63 - 1]}
    topic.write([json.dumps(row | {f"c{n:03}": n for n in range(298)}).encode()])
    page.goto(f"{start_node().url}/#/tables/{topic.name}/rows")

    expect(find_cells(page, "b_list")).to_have_text(f"[{2**63 - 1}]")
    expect(page.locator("td[data-column]")).to_have_count(40)
    find_button(page, "Next").click()
    expect(find_cells(page, "c038")).to_have_text("38")
    page.get_by_role("button", name="0:0").click()
    expect_text(page, "truncated")
    assert len(page.content()) < 100_000
    find_link(page, "Schema").click()
    page.get_by_label("Filter columns").fill("c297")
    expect(page.get_by_role("table", name="Columns").locator("td.name")).to_have_text(["c297"])


def test_table_page_shows_flagged_values_fixed_types_and_conversion(
    page: Page, topic: Topic, start_node: Callable[..., Frazil]
) -> None:
    topic.create()
    orders = [{"price": price, "quantity": 1} for price in (10.5, "N/A", "free", 12)]
    topic.write([*(json.dumps(order).encode() for order in orders), b'{"price": '])
    node = start_node(topics="nothing")
    node.run_table_command(
        "add", topic.name, "--column=price=decimal(12,2)", "--column=paid_at=timestamptz:ms"
    )
    page.goto(f"{node.url}/#/tables/{topic.name}")

    expect(page.get_by_role("table", name="Flagged values").get_by_role("cell")).to_have_text(
        ["price", "2"]
    )
    expect(page.locator("[data-key='Fixed column types'] dd div")).to_have_text(
        ["paid_at=timestamptz:ms (no such column yet)", "price=decimal(12,2)"]
    )
    expect(page.locator("[data-key='Undecoded rows'] dd")).to_have_text("1")
    find_link(page, "Undecoded").click()
    expect(find_cells(page, "_kafka_value")).to_have_text(['{"price": '])

    def report_conversion(route: Route) -> None:
        """A real conversion of five rows ends before the page polls."""
        status = route.fetch().json()
        route.fulfill(json=status | {"state": "converting", "converted_percent": 57})

    page.route(f"{node.url}/api/tables/{topic.name}", report_conversion)
    find_link(page, "Overview").click()
    expect(page.locator(".heading .badge")).to_have_text("converting")
    expect(page.locator(".heading .progress")).to_have_text("57%")
    page.unroute_all(behavior="wait")


def test_backfill_shows_progress_and_an_estimate(
    page: Page, topic: Topic, start_node: Callable[..., Frazil]
) -> None:
    topic.create()
    topic.write([json.dumps({"text": "x" * 500}).encode()] * 95_000)
    page.goto(start_node(kafka_fetch_rate="1MiB").url)

    expect_text(page, "1 backfilling")
    expect(page.get_by_role("progressbar", name=f"Indexing of {topic.name}")).to_be_visible()
    expect_text(page, re.compile(r"[1-9]\d?%, about .* left"))

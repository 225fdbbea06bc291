"""With history on a real S3 server, a table outlives Kafka's records, and Frazil too."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from avro_cases import CASES, ROW_COUNT, SCHEMA
from evolution_cases import AVRO
from harness.engines.base import (
    Engine,
    Row,
    add_position_columns,
    repr_leaves,
    select_value_columns,
)
from harness.events import EventWriter, extract_ids
from harness.frazil import Frazil, run_frazil
from harness.history import flush_and_empty_kafka, scan_with_duckdb, scan_with_pyiceberg
from harness.registry import Registry
from harness.seaweedfs import Bucket
from harness.topics import Topic
from page_cases import FLAT_COLUMNS, find_mismatched_columns, write_pages


@pytest.fixture(scope="module")
def history_node(
    brokers: str, registry: Registry, bucket: Bucket, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Frazil]:
    flags = [
        f"--brokers={brokers}",
        f"--registry={registry.url}",
        f"--warehouse={bucket.format_warehouse_url('frazil/history')}",
    ]
    with run_frazil(tmp_path_factory.mktemp("node"), flags, bucket.get_environment()) as node:
        yield node


def write_every_type(topic: Topic) -> None:
    rows = [{case.column: case.get_values(row)[0] for case in CASES} for row in range(ROW_COUNT)]
    topic.write(map(topic.create_avro_encoder(SCHEMA), rows))


def test_deleting_every_record_from_kafka_changes_no_result(
    engine: Engine, history_node: Frazil, topic: Topic
) -> None:
    topic.create()
    write_every_type(topic)
    history_node.run_table_command("add", topic.name, "--history=forever")
    reader, table = engine.attach(history_node.url), f"kafka.{topic.name}"

    def query_results() -> list[object]:
        filtered = reader.read_rows(
            table, "an_int = 64", add_position_columns("a_string", "decimal_38")
        )
        assert len(filtered) == 1
        return [repr_leaves(reader.read_rows(table)), filtered, reader.count_rows(table)]

    expected = query_results()

    flush_and_empty_kafka(history_node, topic)

    assert query_results() == expected


def test_table_spans_history_and_kafka_and_a_tag_outlives_the_records(
    engine: Engine, history_node: Frazil, topic: Topic
) -> None:
    topic.create()
    history_node.run_table_command("add", topic.name, "--history=forever")
    events, reader = EventWriter(topic), engine.attach(history_node.url)
    events.write(range(10))
    tagged = history_node.run_table_command("tag", topic.name, "audit")["tags"]["audit"]
    events.write(range(10, 20))
    flush_and_empty_kafka(history_node, topic)

    events.write(range(20, 30))

    assert extract_ids(reader.read_rows(f"kafka.{topic.name}")) == list(range(30))
    assert extract_ids(reader.read_rows_as_of(f"committed.{topic.name}", tagged)) == list(range(10))


@pytest.fixture(scope="module")
def saved_pages(history_node: Frazil, make_private_topic: Callable[[], Topic]) -> str:
    topic = make_private_topic()
    topic.create()
    write_pages(topic)
    history_node.run_table_command("add", topic.name, "--history=forever")
    flush_and_empty_kafka(history_node, topic)
    return f"kafka.{topic.name}"


def test_compressed_pages_of_every_encoding_read_back_equal(
    engine: Engine, history_node: Frazil, saved_pages: str
) -> None:
    rows = engine.attach(history_node.url).read_rows(
        saved_pages, columns=add_position_columns(*FLAT_COLUMNS)
    )

    assert find_mismatched_columns(rows, FLAT_COLUMNS) == []


@pytest.fixture
def table_directory(history_node: Frazil, topic: Topic) -> Iterator[str]:
    """The directory of a table saved after each of five schema versions. Frazil is stopped."""
    topic.create()
    history_node.run_table_command("add", topic.name, "--history=forever")
    for fields, step in zip(AVRO.build_versions(), AVRO.steps, strict=True):
        topic.write([AVRO.create_encoder(topic, fields)(step.input_fields)])
        status = history_node.run_table_command("flush", topic.name)
    history_node.process.kill()
    yield status["warehouse"]
    history_node.start()


def assert_contains_every_version(rows: list[Row]) -> None:
    assert repr_leaves(select_value_columns(rows)) == repr_leaves(
        [AVRO.build_expected_row(step) for step in AVRO.steps]
    )


def test_duckdb_reads_the_table_directory_with_frazil_stopped(
    table_directory: str, bucket: Bucket, tmp_path: Path
) -> None:
    assert_contains_every_version(scan_with_duckdb(table_directory, bucket, tmp_path))


def test_pyiceberg_reads_the_table_directory_with_frazil_stopped(
    table_directory: str, bucket: Bucket
) -> None:
    assert_contains_every_version(scan_with_pyiceberg(table_directory, bucket))

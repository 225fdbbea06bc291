"""Files written under five versions of a schema read as one table, in every format."""

from collections.abc import Callable

import pytest

from avro_cases import build_logical_type, build_record
from evolution_cases import AVRO, LARGE_INT, SCENARIOS, EvolutionScenario
from harness.engines.base import (
    Engine,
    Normalizer,
    SqlEngine,
    add_position_columns,
    repr_leaves,
    select_value_columns,
)
from harness.engines.pyiceberg import PyIceberg, format_type
from harness.protos import build_message_classes
from harness.topics import Topic

each_scenario = pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)


@pytest.fixture(scope="module")
def tables(create_shared_topic: Callable[[int], Topic], pyiceberg: PyIceberg) -> dict[str, str]:
    """Each version is committed before the next exists, so its manifest has its own types."""
    topics = {scenario.name: create_shared_topic(1) for scenario in SCENARIOS}
    for number in range(5):
        for scenario in SCENARIOS:
            topic = topics[scenario.name]
            encode = scenario.create_encoder(topic, scenario.build_versions()[number])
            topic.write([encode(scenario.steps[number].input_fields)])
        for topic in topics.values():
            pyiceberg.wait_until_committed(topic.name, number + 1)
    return {name: f"kafka.{topic.name}" for name, topic in topics.items()}


@each_scenario
def test_every_version_reads_back_equal(
    engine: Engine, normalize: Normalizer, tables: dict[str, str], scenario: EvolutionScenario
) -> None:
    rows = engine.read_rows(tables[scenario.name])

    assert [row["_kafka_error"] for row in rows] == [None] * 5
    assert repr_leaves(normalize(select_value_columns(rows))) == repr_leaves(
        normalize([scenario.build_expected_row(step) for step in scenario.steps])
    )


@each_scenario
def test_flat_columns_read_back_equal_without_nested_columns(
    engine: Engine, tables: dict[str, str], scenario: EvolutionScenario
) -> None:
    flat = [name for name, iceberg_type in scenario.types.items() if "<" not in iceberg_type]
    expected = [
        {name: scenario.build_expected_row(step)[name] for name in flat} for step in scenario.steps
    ]

    rows = engine.read_rows(tables[scenario.name], columns=add_position_columns(*flat))

    assert repr_leaves(select_value_columns(rows)) == repr_leaves(expected)


@each_scenario
def test_columns_have_the_newest_names_and_widest_types(
    pyiceberg: PyIceberg, tables: dict[str, str], scenario: EvolutionScenario
) -> None:
    schema = pyiceberg.load_table(tables[scenario.name]).schema()

    types = {column.name: format_type(column.field_type) for column in schema.fields}

    assert select_value_columns([types]) == [scenario.types]


def test_aggregates_computable_from_metadata_span_every_version(
    sql_engine: SqlEngine, tables: dict[str, str]
) -> None:
    source = f"{sql_engine.catalog}.{tables[AVRO.name]}"
    for column in ("quantity", "weight", "price", "tax", "code_int", "blob", "coupon"):
        values = [
            value
            for step in AVRO.steps
            if (value := AVRO.build_expected_row(step)[column]) is not None
        ]
        aggregates = ", ".join(f"{name}({column}) AS {name}_" for name in ("min", "max", "count"))

        actual = sql_engine.query(f"SELECT {aggregates} FROM {source}")

        assert actual == [{"min_": min(values), "max_": max(values), "count_": len(values)}], column


def test_join_planned_from_the_statistics_of_every_version_finds_its_rows(
    sql_engine: SqlEngine, tables: dict[str, str]
) -> None:
    left, right = (f"{sql_engine.catalog}.{tables[name]}" for name in ("avro", "protobuf"))

    rows = sql_engine.query(
        f"SELECT a.id FROM {left} a JOIN {right} b ON a.quantity = b.quantity ORDER BY a.id"
    )

    assert [row["id"] for row in rows] == [1, 2, 4]


FILTERS = [
    ("quantity = -7", [1]),
    ("quantity > 0", [2, 4]),
    (f"quantity < {LARGE_INT}", [1, 2]),
    (f"quantity >= {LARGE_INT}", [4]),
    ("weight < 0", [3]),
    ("weight > 0.05", [1, 4]),
    ("box.width = 5", [1]),
    ("buyer = 'Al'", [1]),
    ("coupon IS NULL", [1, 3, 4, 5]),
    ("code_int = 404", [1]),
    ("code IS NOT NULL", [1, 5]),
    ("code IS NULL", [2, 3, 4]),
]
DECIMAL_FILTERS = [("price = -19.99", [1]), ("price > 0.00", [4]), ("tax <= 1.28", [1])]


@pytest.mark.parametrize(
    ("scenario", "where", "ids"),
    [(scenario.name, *case) for scenario in SCENARIOS for case in FILTERS]
    + [(AVRO.name, *case) for case in DECIMAL_FILTERS],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_filter_on_a_changed_column_finds_rows_in_older_files(
    engine: Engine, tables: dict[str, str], scenario: str, where: str, ids: list[int]
) -> None:
    assert [row["id"] for row in engine.read_rows(tables[scenario], where)] == ids


def test_older_rows_are_null_in_a_column_that_took_its_name_from_one_with_no_nulls(
    engine: Engine, pyiceberg: PyIceberg, create_shared_topic: Callable[[int], Topic]
) -> None:
    topic = create_shared_topic(1)
    instant = build_logical_type("long", "timestamp-micros")
    topic.write(
        [
            topic.create_avro_encoder(build_record("Visit", id="int", seen="long"))(
                {"id": 1, "seen": 5}
            )
        ]
    )
    pyiceberg.wait_until_committed(topic.name, 1)
    topic.write(
        [
            topic.create_avro_encoder(build_record("Visit", id="int", seen=instant))(
                {"id": 2, "seen": 7}
            )
        ]
    )

    rows = engine.read_rows(f"kafka.{topic.name}", "seen IS NULL")

    assert [(row["id"], row["seen_long"]) for row in rows] == [(1, 5)]


@pytest.fixture(scope="module")
def swapped_table(create_shared_topic: Callable[[int], Topic], pyiceberg: PyIceberg) -> str:
    """Fields 2 and 3 swap names between two files, at the top level and inside a struct."""
    topic = create_shared_topic(1)
    for row_id, (second_name, third_name) in enumerate([("a", "b"), ("b", "a")], start=1):
        fields = [f"int64 {second_name} = 2", f"int64 {third_name} = 3"]
        messages = build_message_classes(
            Pair=["int64 id = 1", *fields, "Inner nested = 4"], Inner=fields
        )
        values = {second_name: row_id, third_name: 100 + row_id}
        encode = topic.create_protobuf_encoder(messages["Pair"])
        topic.write([encode({"id": row_id, "nested": values} | values)])
        pyiceberg.wait_until_committed(topic.name, row_id)
    return f"kafka.{topic.name}"


@pytest.mark.parametrize(
    ("where", "expected_ids"),
    [("b = 1", [1]), ("a = 101", [1]), ("b < 100", [1, 2]), ("a > 100", [1, 2]), ("a = 1", [])],
)
@pytest.mark.parametrize("prefix", ["", "nested."])
def test_filter_finds_older_rows_after_two_columns_swap_names(
    sql_engine: SqlEngine, swapped_table: str, prefix: str, where: str, expected_ids: list[int]
) -> None:
    rows = sql_engine.read_rows(swapped_table, prefix + where)

    assert [(row["id"], row["b"], row["a"]) for row in rows] == [
        (row_id, row_id, 100 + row_id) for row_id in expected_ids
    ]

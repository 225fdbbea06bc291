"""A column that changes type has every row's value, in Kafka and in history, in every engine."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
from pyspark.errors import StreamingQueryException

from avro_cases import build_record
from column_change_cases import (
    DECLARED,
    INFERRED,
    OLD_IDS,
    TO_DOUBLE,
    WIDENED,
    ColumnChange,
    Scenario,
)
from harness.bucket_proxy import BucketProxy
from harness.engines.base import Engine, Row, SqlEngine, add_position_columns, repr_leaves
from harness.engines.clickhouse import ClickHouse
from harness.engines.filters import query_ids_between
from harness.engines.pyiceberg import PyIceberg
from harness.engines.spark import Spark, Stream
from harness.frazil import Frazil, run_frazil
from harness.history import flush_and_empty_kafka, scan_with_duckdb, scan_with_pyiceberg
from harness.registry import Registry
from harness.seaweedfs import Bucket
from harness.topics import Topic
from harness.waiting import wait_until

OLD_BATCHES = [OLD_IDS[:4], OLD_IDS[4:8], OLD_IDS[8:]]

each_scenario = pytest.mark.parametrize("scenario", [INFERRED, DECLARED], ids=lambda s: s.name)
each_storage = pytest.mark.parametrize("storage", ["kafka", "history"])
each_engine_with_aggregates = pytest.mark.parametrize(
    "engine", ["duckdb", "clickhouse", "spark", "trino"], indirect=True
)


@dataclass(frozen=True)
class ChangedTable:
    name: str
    old_snapshot_id: int
    """The snapshot that has the rows of OLD_IDS, from before any change."""


Tables = dict[tuple[str, str], ChangedTable]
"""By the scenario's name and the storage of the old rows."""


@pytest.fixture(scope="module")
def bucket_proxy(bucket: Bucket) -> Iterator[BucketProxy]:
    with closing(BucketProxy(bucket)) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def changing_node(
    brokers: str,
    registry: Registry,
    bucket_proxy: BucketProxy,
    tmp_path_factory: pytest.TempPathFactory,
) -> Iterator[Frazil]:
    bucket = bucket_proxy.bucket
    flags = [
        f"--brokers={brokers}",
        f"--registry={registry.url}",
        f"--warehouse={bucket.format_warehouse_url('frazil/column-changes')}",
        "--snapshot-interval=200ms",
    ]
    with run_frazil(tmp_path_factory.mktemp("node"), flags, bucket.get_environment()) as node:
        yield node


def add_table(node: Frazil, topic: Topic, scenario: Scenario, storage: str) -> None:
    """Add a table with the rows of OLD_IDS, each batch in a file of its own."""
    topic.create()
    history = "forever" if storage == "history" else "off"
    node.run_table_command("add", topic.name, f"--history={history}")
    for ids in OLD_BATCHES:
        scenario.write_records(topic, ids)
        if storage == "history":
            node.run_table_command("flush", topic.name)
        PyIceberg(node.url).wait_until_committed(topic.name, ids.stop)
    if storage == "history":
        flush_and_empty_kafka(node, topic)


def apply_change(node: Frazil, topic: Topic, scenario: Scenario, change: ColumnChange) -> None:
    """Write the records that cause `change`, and wait until `committed` has it."""
    client, ids = PyIceberg(node.url), scenario.list_new_ids(change)
    scenario.write_records(topic, ids)

    def has_new_type(namespace: str) -> bool:
        schema = client.load_table(f"{namespace}.{topic.name}").schema()
        return str(schema.find_type(change.column)) == change.new_type

    # A load may have the old type only during a change to string.
    assert has_new_type("kafka") or change.new_type == "string"
    client.wait_until_committed(topic.name, ids.stop)
    wait_until(f"{change.column} to become {change.new_type}", lambda: has_new_type("committed"))


def assert_converted(rows: list[Row], scenario: Scenario) -> None:
    assert repr_leaves(scenario.select_fields(rows)) == repr_leaves(scenario.build_converted_rows())
    assert {row["_kafka_error"] for row in rows} == {None}


@pytest.fixture(scope="module")
def tables(changing_node: Frazil, make_private_topic: Callable[[], Topic]) -> Tables:
    tables: Tables = {}
    for scenario in (INFERRED, DECLARED):
        for storage in ("kafka", "history"):
            with closing(make_private_topic()) as topic:
                add_table(changing_node, topic, scenario, storage)
                tags = changing_node.run_table_command("tag", topic.name, "old")["tags"]
                for change in scenario.changes:
                    apply_change(changing_node, topic, scenario, change)
                tables[scenario.name, storage] = ChangedTable(topic.name, tags["old"])
    # With an empty cache, the node rebuilds the segments of both schemas.
    changing_node.crash_and_restart()
    return tables


@pytest.fixture(scope="module")
def reader(engine: Engine, changing_node: Frazil) -> Engine:
    return engine.attach(changing_node.url)


@each_scenario
@each_storage
def test_every_row_has_its_value_in_the_new_type(
    reader: Engine, tables: Tables, scenario: Scenario, storage: str
) -> None:
    assert_converted(reader.read_rows(f"kafka.{tables[scenario.name, storage].name}"), scenario)


def assert_aggregates(reader: SqlEngine | ClickHouse, table: str, expected: Row) -> None:
    """Run one query of the SQL expressions that are the keys of `expected`."""
    columns = ", ".join(f"{sql} AS result_{index}" for index, sql in enumerate(expected))
    if isinstance(reader, ClickHouse):
        [actual] = reader.select_rows(columns, table)
    else:
        [actual] = reader.query(f"SELECT {columns} FROM {reader.catalog}.{table}")
    assert dict(zip(expected, actual.values(), strict=True)) == expected


@each_scenario
@each_storage
@each_engine_with_aggregates
def test_sum_includes_the_old_rows(
    reader: SqlEngine | ClickHouse, tables: Tables, scenario: Scenario, storage: str
) -> None:
    parse_integer = "toInt64OrNull({})" if isinstance(reader, ClickHouse) else "try_cast({} AS int)"
    expected: Row = {}
    for change in scenario.changes:
        values = [row[change.column] for row in scenario.build_converted_rows()]
        if change.new_type == "string":
            operand = parse_integer
            total = sum(int(value) for value in values if value not in change.new_values)
        else:
            operand, total = "{}", sum(values)
        for path in (change.column, f"detail.{change.column}"):
            expected[f"sum({operand.format(path)})"] = total

    assert_aggregates(reader, f"kafka.{tables[scenario.name, storage].name}", expected)


@each_storage
@each_engine_with_aggregates
def test_aggregates_computable_from_metadata_include_the_old_rows(
    reader: SqlEngine | ClickHouse, tables: Tables, storage: str
) -> None:
    rows = INFERRED.build_converted_rows()
    expected: Row = {"count(age)": len(rows)}
    for column in ("price", "balance"):
        values = [row[column] for row in rows]
        expected |= {f"min({column})": min(values), f"max({column})": max(values)}

    assert_aggregates(reader, f"kafka.{tables[INFERRED.name, storage].name}", expected)


# A top-level column and the struct's member of the same name have equal values.
FILTERS: list[tuple[Scenario, str, Callable[[Row], bool]]] = [
    (INFERRED, "price > 8.5 AND detail.price < 16.5", lambda row: 8.5 < row["price"] < 16.5),
    (INFERRED, "balance > 60 AND detail.balance > 60", lambda row: row["balance"] > 60),
    (INFERRED, "age > '6' AND detail.age > '6'", lambda row: row["age"] > "6"),
    (DECLARED, "zip = '16' AND detail.zip = '16'", lambda row: row["zip"] == "16"),
]


@each_storage
@pytest.mark.parametrize(
    ("scenario", "where", "predicate"), FILTERS, ids=[where for _, where, _ in FILTERS]
)
def test_filter_on_a_changed_column_finds_the_old_rows(
    reader: Engine,
    tables: Tables,
    storage: str,
    scenario: Scenario,
    where: str,
    predicate: Callable[[Row], bool],
) -> None:
    table = f"kafka.{tables[scenario.name, storage].name}"
    expected_ids = [row["id"] for row in scenario.build_converted_rows() if predicate(row)]
    assert expected_ids[0] in OLD_IDS

    rows = reader.read_rows(table, where, add_position_columns("id"))

    assert [row["id"] for row in rows] == expected_ids


@each_scenario
@pytest.mark.parametrize(("storage", "namespace"), [("kafka", "kafka"), ("history", "committed")])
def test_time_travel_gives_the_old_types_and_rows(
    reader: Engine, tables: Tables, scenario: Scenario, storage: str, namespace: str
) -> None:
    table = tables[scenario.name, storage]

    rows = reader.read_rows_as_of(f"{namespace}.{table.name}", table.old_snapshot_id)

    assert repr_leaves(scenario.select_fields(rows)) == repr_leaves(scenario.build_old_rows())


@each_scenario
def test_table_directory_has_the_new_types_with_frazil_stopped(
    changing_node: Frazil, tables: Tables, scenario: Scenario, bucket: Bucket, tmp_path: Path
) -> None:
    status = changing_node.run_table_command("flush", tables[scenario.name, "history"].name)
    changing_node.process.kill()
    try:
        assert_converted(scan_with_duckdb(status["warehouse"], bucket, tmp_path), scenario)
        assert_converted(scan_with_pyiceberg(status["warehouse"], bucket), scenario)
    finally:
        changing_node.start()


def test_kill_during_the_conversion_of_history_loses_nothing(
    changing_node: Frazil, bucket: Bucket, bucket_proxy: BucketProxy, topic: Topic
) -> None:
    node = changing_node
    add_table(node, topic, WIDENED, "history")
    directory = node.run_table_command("show", topic.name)["warehouse"]

    def kill_after_uploads(subdirectory: str, upload_count: int) -> None:
        """Start the node, and kill it before it gets the response to that many new objects."""
        location = f"{directory}/{subdirectory}"
        old_names = bucket.list_objects(location)
        with bucket_proxy.hang_when(
            lambda: len(bucket.list_objects(location) - old_names) >= upload_count
        ) as hanging:
            node.start()
            wait_until(f"{upload_count} new objects in {location}", hanging.is_set, 30)
            node.process.kill()

    node.process.kill()
    WIDENED.write_records(topic, WIDENED.list_new_ids(TO_DOUBLE))
    try:
        for subdirectory, upload_count in [("data", 1), ("data", 2), ("metadata", 1)]:
            kill_after_uploads(subdirectory, upload_count)

            saved_rows = scan_with_pyiceberg(directory, bucket)
            assert WIDENED.select_fields(saved_rows) == WIDENED.build_old_rows()
    finally:
        node.crash_and_restart()

    assert_converted(PyIceberg(node.url).read_rows(f"kafka.{topic.name}"), WIDENED)
    node.run_table_command("flush", topic.name)
    assert_converted(scan_with_pyiceberg(directory, bucket), WIDENED)


@pytest.mark.parametrize(
    ("scenario", "storage"),
    [(INFERRED, "history"), (DECLARED, "kafka")],
    ids=["inferred-history", "declared-kafka"],
)
def test_new_spark_stream_reads_every_row_with_its_value(
    spark: Spark,
    changing_node: Frazil,
    tables: Tables,
    scenario: Scenario,
    storage: str,
    tmp_path: Path,
) -> None:
    table = f"committed.{tables[scenario.name, storage].name}"

    assert_converted(spark.attach(changing_node.url).run_stream(table, tmp_path), scenario)


NOT_AN_ANCESTOR = r"Cannot find snapshot after \d+: not an ancestor of table's current snapshot"


def assert_stream_fails_without_nulls(stream: Stream, column: str) -> None:
    with pytest.raises(StreamingQueryException, match=NOT_AN_ANCESTOR):
        stream.process_available_rows()
    assert None not in [row[column] for row in stream.read_output()]


@pytest.mark.parametrize("scenario", [WIDENED, DECLARED], ids=lambda scenario: scenario.name)
def test_spark_stream_from_before_the_change_fails_instead_of_reading_nulls(
    spark: Spark, changing_node: Frazil, topic: Topic, scenario: Scenario, tmp_path: Path
) -> None:
    [change] = scenario.changes
    client, reader = PyIceberg(changing_node.url), spark.attach(changing_node.url)
    table = f"committed.{topic.name}"
    # The cast gives the output one schema before and after the change.
    columns = add_position_columns(f"CAST({change.column} AS string) AS {change.column}")
    topic.create()
    changing_node.run_table_command("add", topic.name)
    scenario.write_records(topic, OLD_IDS[:6])
    client.wait_until_committed(topic.name, 6)
    with reader.start_stream(table, tmp_path / "restarted", columns) as restarted:
        restarted.process_available_rows()
    # The restarted stream has yet to read these rows, whose file has only the old field id.
    scenario.write_records(topic, OLD_IDS[6:])
    client.wait_until_committed(topic.name, len(OLD_IDS))

    with reader.start_stream(table, tmp_path / "running", columns) as running:
        running.process_available_rows()
        apply_change(changing_node, topic, scenario, change)

        assert_stream_fails_without_nulls(running, change.column)
    with reader.start_stream(table, tmp_path / "restarted", columns) as restarted:
        assert_stream_fails_without_nulls(restarted, change.column)


def test_spark_stream_that_replays_a_batch_after_the_change_reads_no_nulls(
    spark: Spark, changing_node: Frazil, topic: Topic, tmp_path: Path
) -> None:
    reader, table = spark.attach(changing_node.url), f"committed.{topic.name}"
    topic.create()
    WIDENED.write_records(topic, OLD_IDS)
    changing_node.run_table_command("add", topic.name)
    PyIceberg(changing_node.url).wait_until_committed(topic.name, len(OLD_IDS))
    failing_column = "CAST(raise_error('injected') AS string) AS price"
    # The checkpoint keeps the failed batch's offsets, which are within one snapshot.
    with (
        reader.start_stream(table, tmp_path, failing_column) as interrupted,
        pytest.raises(StreamingQueryException, match="injected"),
    ):
        interrupted.process_available_rows()

    apply_change(changing_node, topic, WIDENED, TO_DOUBLE)

    with reader.start_stream(table, tmp_path, add_position_columns("price")) as restarted:
        assert_stream_fails_without_nulls(restarted, "price")


@dataclass(frozen=True)
class DebeziumColumn:
    name: str
    avro_type: str
    logical_name: str
    values: tuple[object, object, object]
    """2026-01-01, infinity and -infinity, as Debezium's Postgres connector writes them."""
    build_bound: Callable[[int], date]
    """Returns the start of a year, in the column's type."""


def build_utc_bound(year: int) -> datetime:
    return datetime(year, 1, 1, tzinfo=UTC)


def build_local_bound(year: int) -> datetime:
    return build_utc_bound(year).replace(tzinfo=None)


DEBEZIUM_COLUMNS = [
    DebeziumColumn(
        "due_on", "int", "Date", (20454, -2147472692, -2147472691), lambda year: date(year, 1, 1)
    ),
    DebeziumColumn(
        "due_millis",
        "long",
        "Timestamp",
        (1767225600000, 9223372036825200000, -9223372036832400000),
        build_local_bound,
    ),
    DebeziumColumn(
        "due_micros",
        "long",
        "MicroTimestamp",
        (1767225600000000, 2**63 - 1, -(2**63)),
        build_local_bound,
    ),
    DebeziumColumn(
        "due_zoned",
        "string",
        "ZonedTimestamp",
        ("2026-01-01T00:00:00Z", "infinity", "-infinity"),
        build_utc_bound,
    ),
]


@pytest.fixture(scope="module")
def infinity_table(create_shared_topic: Callable[[int], Topic]) -> str:
    """Row `id` has values[id % 3]. Partition 0 has all three, and the others one each."""
    topic = create_shared_topic(4)
    types = {
        column.name: {
            "type": column.avro_type,
            "connect.name": f"io.debezium.time.{column.logical_name}",
        }
        for column in DEBEZIUM_COLUMNS
    }
    encode = topic.create_avro_encoder(build_record("Value", id="int", **types))
    writer = topic.create_writer()
    for record_id, partition in enumerate([0, 0, 0, 1, 2, 3]):
        fields = {column.name: column.values[record_id % 3] for column in DEBEZIUM_COLUMNS}
        writer.send(encode({"id": record_id} | fields), partition=partition)
    writer.flush()
    return f"kafka.{topic.name}"


@pytest.mark.parametrize("column", DEBEZIUM_COLUMNS, ids=lambda column: column.logical_name)
def test_filter_finds_debezium_infinities_on_either_side_of_finite_values(
    engine: Engine, infinity_table: str, column: DebeziumColumn
) -> None:
    start, end = column.build_bound(2000), column.build_bound(2030)

    assert query_ids_between(engine, infinity_table, column.name, start, None) == [0, 1, 3, 4]
    assert query_ids_between(engine, infinity_table, column.name, None, end) == [0, 2, 3, 5]

"""Time buckets: what a query on one of them reads, and changes of granularity and time column."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

import pytest

from avro_cases import build_logical_type, build_record, parse_utc
from harness.engines.base import Engine, SqlEngine
from harness.engines.duckdb import DuckDB
from harness.engines.filters import query_ids_between
from harness.engines.pyiceberg import PyIceberg
from harness.engines.trino import Trino
from harness.frazil import Frazil, run_frazil
from harness.recorder import run_recording_proxy
from harness.registry import Registry
from harness.topics import Topic
from harness.waiting import wait_until

EPOCH, START = parse_utc("1970-01-01T00:00:00"), parse_utc("2024-01-31T22:00:00")
HOUR = timedelta(hours=1)
SECOND_HOUR = (START + HOUR - EPOCH) // HOUR
# Enough rows that a new segment starts at each bucket boundary.
ROWS_PER_BUCKET = 300
SCHEMA = build_record(
    "Visit",
    id="long",
    visit=build_record("Details", happened=build_logical_type("long", "timestamp-micros")),
)


@pytest.fixture(scope="module")
def assembly_node(
    brokers: str, registry: Registry, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Frazil]:
    flags = [f"--brokers={brokers}", f"--registry={registry.url}", "--snapshot-interval=200ms"]
    with run_frazil(tmp_path_factory.mktemp("node"), [*flags, "--assembly-delay=0s"]) as node:
        yield node


def write_visits(topic: Topic, first_id: int, times: list[datetime], partition: int = 0) -> None:
    """Write a record at each of `times`, whose `visit.happened` is one year earlier."""
    encode, writer = topic.create_avro_encoder(SCHEMA), topic.create_writer()
    for number, time in enumerate(times, first_id):
        value = encode({"id": number, "visit": {"happened": time.replace(year=time.year - 1)}})
        writer.send(value, partition=partition, timestamp_ms=int(time.timestamp() * 1000))
    writer.flush()


def generate_timestamps(*hours: int) -> list[datetime]:
    """Return times from the first millisecond of each hour after START to its last."""
    offsets = [HOUR * n / ROWS_PER_BUCKET for n in range(ROWS_PER_BUCKET - 1)]
    offsets.append(HOUR - timedelta(milliseconds=1))
    return [START + hour * HOUR + offset for hour in hours for offset in offsets]


def list_file_buckets(client: PyIceberg, table: str) -> list[tuple[str, int | None, str, str]]:
    """Return each file's transform, bucket, manifest and location."""
    loaded = client.load_table(table)
    file_buckets: list[tuple[str, int | None, str, str]] = []
    snapshot = loaded.current_snapshot()
    assert snapshot
    for manifest in snapshot.manifests(loaded.io):
        fields = loaded.specs()[manifest.partition_spec_id].fields
        for entry in manifest.fetch_manifest_entry(loaded.io):
            file = entry.data_file
            unit = str(fields[0].transform) if fields else "none"
            bucket = file.partition[0] if fields else None
            file_buckets.append((unit, bucket, manifest.manifest_path, file.file_path))
    return file_buckets


@pytest.fixture(scope="module")
def hourly_table(assembly_node: Frazil, make_private_topic: Callable[[], Topic]) -> str:
    """Four hours in two partitions, assembled, and three records that span those hours."""
    topic, client = make_private_topic(), PyIceberg(assembly_node.url)
    topic.create(partition_count=3)
    write_visits(topic, -3, [START, START + HOUR, START + 3 * HOUR], partition=2)
    write_visits(topic, 0, generate_timestamps(0, 1, 2, 3))
    assembly_node.run_table_command("add", topic.name)
    client.wait_until_committed(topic.name, 3 + 4 * ROWS_PER_BUCKET)
    write_visits(topic, 4 * ROWS_PER_BUCKET, generate_timestamps(0, 1, 2, 3), partition=1)
    client.wait_until_committed(topic.name, 3 + 8 * ROWS_PER_BUCKET)
    table = f"kafka.{topic.name}"
    wait_until("one file for each hour", lambda: len(client.list_data_files(table)) == 5)
    return table


def record_buckets_read(
    engine: Engine, node: Frazil, table: str
) -> tuple[set[object], set[object]]:
    """Query the second hour. Return the buckets of the manifests, and of the files, it read."""
    with run_recording_proxy(node) as recorder:
        reader = engine.attach(recorder.url)
        ids = query_ids_between(reader, table, "_kafka_timestamp", START + HOUR, START + 2 * HOUR)
    assert ids == [
        -2,
        *range(ROWS_PER_BUCKET, 2 * ROWS_PER_BUCKET),
        *range(5 * ROWS_PER_BUCKET, 6 * ROWS_PER_BUCKET),
    ]
    files = list_file_buckets(PyIceberg(node.url), table)
    assert len({bucket for _, bucket, _, _ in files}) == 5
    return (
        {bucket for _, bucket, manifest, _ in files if manifest in recorder.locations},
        {bucket for _, bucket, _, location in files if location in recorder.locations},
    )


def test_query_on_one_hour_reads_only_its_files_and_those_that_span_hours(
    engine: Engine, assembly_node: Frazil, hourly_table: str
) -> None:
    _, files = record_buckets_read(engine, assembly_node, hourly_table)

    assert files == {SECOND_HOUR, None}


@pytest.mark.parametrize("engine", ["pyiceberg", "spark", "trino"], indirect=True)
def test_query_on_one_hour_reads_only_its_manifest_and_the_one_that_spans_hours(
    engine: Engine, assembly_node: Frazil, hourly_table: str
) -> None:
    manifests, _ = record_buckets_read(engine, assembly_node, hourly_table)

    assert manifests == {SECOND_HOUR, None}


def test_duckdb_prunes_the_manifests_of_other_hours(
    duckdb: DuckDB, assembly_node: Frazil, hourly_table: str
) -> None:
    """DuckDB 1.5 downloads every manifest before filtering, so only its log shows pruning."""
    reader = duckdb.attach(assembly_node.url)
    reader.query("CALL enable_logging('Iceberg')")

    query_ids_between(reader, hourly_table, "_kafka_timestamp", START + HOUR, START + 1.5 * HOUR)

    log = " ".join(row["message"] for row in reader.query("SELECT message FROM duckdb_logs"))
    unpruned_buckets = {
        bucket
        for _, bucket, manifest, _ in list_file_buckets(PyIceberg(assembly_node.url), hourly_table)
        if f"skipped 'manifest_file': '{manifest}'" not in log
    }
    assert unpruned_buckets == {SECOND_HOUR, None}


# Each setting, the hours after START that are written under it, and the buckets they fall in.
BUCKETING_CHANGES: list[tuple[list[str], tuple[int, ...], list[tuple[str, int | None]]]] = [
    (["--granularity=hour"], (0, 1), [("hour", 474094), ("hour", 474095)]),
    (["--granularity=day"], (2, 3, 26), [("day", 19754), ("day", 19755)]),
    (["--granularity=month"], (50, 74), [("month", 649)]),
    (["--granularity=none"], (98,), [("none", None)]),
    (["--granularity=day", "--time-column=visit.happened"], (122,), [("day", 19394)]),
]
HOURS = [hour for _, hours, _ in BUCKETING_CHANGES for hour in hours]


@pytest.fixture(scope="module")
def rebucketed_table(assembly_node: Frazil, make_private_topic: Callable[[], Topic]) -> str:
    topic, client = make_private_topic(), PyIceberg(assembly_node.url)
    topic.create()
    assembly_node.run_table_command("add", topic.name)
    written_count = 0
    for flags, hours, _ in BUCKETING_CHANGES:
        assembly_node.run_table_command("set", topic.name, *flags)
        for hour in hours:
            write_visits(topic, written_count, generate_timestamps(hour))
            written_count += ROWS_PER_BUCKET
            client.wait_until_committed(topic.name, written_count)
    return f"kafka.{topic.name}"


def test_files_retain_their_buckets_after_the_bucketing_changes(
    assembly_node: Frazil, rebucketed_table: str
) -> None:
    actual = {
        (unit, bucket)
        for unit, bucket, *_ in list_file_buckets(PyIceberg(assembly_node.url), rebucketed_table)
    }

    assert actual == {bucket for *_, expected in BUCKETING_CHANGES for bucket in expected}


@pytest.mark.parametrize(
    ("column", "start"), [("_kafka_timestamp", START), ("visit.happened", START.replace(year=2023))]
)
def test_time_filters_find_rows_under_every_bucketing(
    engine: Engine, assembly_node: Frazil, rebucketed_table: str, column: str, start: datetime
) -> None:
    reader = engine.attach(assembly_node.url)

    for first, last in [(1, 2), (26, 50), (74, 122), (122, 122)]:
        ids = query_ids_between(
            reader, rebucketed_table, column, start + first * HOUR, start + (last + 1) * HOUR
        )

        expected = range(
            HOURS.index(first) * ROWS_PER_BUCKET, (HOURS.index(last) + 1) * ROWS_PER_BUCKET
        )
        assert ids == list(expected)


@pytest.mark.parametrize("sql_engine", ["spark", "trino"], indirect=True)
def test_metadata_tables_count_every_row_under_every_bucketing(
    sql_engine: SqlEngine, assembly_node: Frazil, rebucketed_table: str
) -> None:
    reader, name = sql_engine.attach(assembly_node.url), rebucketed_table.removeprefix("kafka.")
    source = f'"{name}$files"' if isinstance(reader, Trino) else f"{name}.files"

    actual = reader.query(f"SELECT sum(record_count) AS total FROM {reader.catalog}.kafka.{source}")

    assert actual == [{"total": len(HOURS) * ROWS_PER_BUCKET}]

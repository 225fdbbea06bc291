"""The namespace latest has each key's newest row, and the cleaner cannot break a query."""

import os
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

from confluent_kafka.serialization import MessageField

from harness.engines.base import Engine, add_position_columns
from harness.engines.duckdb import DuckDB
from harness.engines.pyiceberg import PyIceberg
from harness.frazil import Frazil
from harness.topics import Topic
from harness.waiting import wait_until

KEY_SCHEMA = {"type": "record", "name": "Key", "fields": [{"name": "id", "type": "long"}]}
ROW_SCHEMA: dict[str, Any] = {
    "type": "record",
    "name": "Value",
    "fields": [{"name": "id", "type": "long"}, {"name": "text", "type": "string"}],
}
WIDER_ROW_SCHEMA = ROW_SCHEMA | {"fields": [*ROW_SCHEMA["fields"], {"name": "tier", "type": "int"}]}
ENVELOPE_SCHEMA = {
    "type": "record",
    "name": "Envelope",
    "fields": [
        {"name": "before", "type": ["null", ROW_SCHEMA]},
        {"name": "after", "type": ["null", "Value"]},
        {
            "name": "source",
            "type": {"type": "record", "name": "S", "fields": [{"name": "db", "type": "string"}]},
        },
        {"name": "op", "type": "string"},
    ],
}
PARTITION_COUNT = 2
AGGRESSIVE_COMPACTION = {
    "cleanup.policy": "compact",
    "min.cleanable.dirty.ratio": "0",
    "segment.ms": "50",
    "delete.retention.ms": "2000",
}


class TableModel:
    """Writes changes to a topic, and applies them to a dict."""

    def __init__(self, topic: Topic, *, as_change_events: bool = False) -> None:
        self.rows: dict[int, str] = {}
        self._encode_key, self._encode_value = (
            topic.create_avro_encoder(KEY_SCHEMA),
            topic.create_avro_encoder(ENVELOPE_SCHEMA if as_change_events else ROW_SCHEMA),
        )
        self._as_change_events = as_change_events
        self._writer = topic.create_writer()

    def apply_changes(self, changes: dict[int, str | None]) -> None:
        for number, text in changes.items():
            row = None if text is None else {"id": number, "text": text}
            value: bytes | None
            if self._as_change_events:
                event = {"before": None, "after": row, "source": {"db": "shop"}}
                value = self._encode_value(event | {"op": "u" if row else "d"})
            else:
                value = self._encode_value(row) if row else None
            key = self._encode_key({"id": number}, field=MessageField.KEY)
            self._writer.send(value, key=key, partition=number % PARTITION_COUNT)
            self.rows.pop(number, None)
            if text is not None:
                self.rows[number] = text
        self._writer.flush()

    def assert_matches(self, engine: Engine, table: str) -> None:
        rows = engine.read_rows(table, columns=add_position_columns("id", "text"))
        assert sorted((row["id"], row["text"]) for row in rows) == sorted(self.rows.items())


def count_stored_rows(node: Frazil, table: str) -> int:
    """Count the rows in the table's data files, deleted ones too."""
    metadata = node.load_table(table).json()["metadata"]
    current_id = metadata["current-snapshot-id"]
    [snapshot] = [s for s in metadata["snapshots"] if s["snapshot-id"] == current_id]
    return int(snapshot["summary"]["total-records"])


def test_compacted_topic_shows_its_current_state(
    engine: Engine, frazil: Frazil, create_shared_topic: Callable[[int], Topic]
) -> None:
    topic = create_shared_topic(PARTITION_COUNT)
    topic.configure({"cleanup.policy": "compact"})
    table, model = f"latest.{topic.name}", TableModel(topic)
    wait_until("the new policy to be seen", lambda: frazil.load_table(table).ok)
    model.apply_changes(dict.fromkeys(range(12000), "first"))
    wait_until(
        "a snapshot", lambda: frazil.run_table_command("show", topic.name)["history_rows"] == 12_000
    )

    # Few enough to stay deletes on the stored file, and enough for a delete file of their own.
    model.apply_changes(dict.fromkeys(range(1500), "second"))
    model.assert_matches(engine, table)

    model.apply_changes({number: None if number % 7 == 0 else "third" for number in range(9000)})
    wait_until(
        "the first file to be rewritten without its deleted rows",
        lambda: count_stored_rows(frazil, table) < 15_000,
    )
    model.apply_changes({11_001: "just now", 11_002: None})
    model.assert_matches(engine, table)
    assert engine.count_rows(table) == len(model.rows)
    assert [row["text"] for row in engine.read_rows(table, where="id = 11001")] == ["just now"]


def test_change_events_show_as_the_source_table(
    engine: Engine, frazil: Frazil, create_shared_topic: Callable[[int], Topic]
) -> None:
    topic = create_shared_topic(PARTITION_COUNT)
    frazil.run_table_command("set", topic.name, "--latest")
    model = TableModel(topic, as_change_events=True)
    model.apply_changes(dict.fromkeys(range(10), "made"))
    model.assert_matches(engine, f"latest.{topic.name}")

    model.apply_changes({3: "changed", 4: None})

    model.assert_matches(engine, f"latest.{topic.name}")
    assert engine.count_rows(f"kafka.{topic.name}") == 12


def test_current_state_gains_a_column_with_its_schema(
    engine: Engine, frazil: Frazil, create_shared_topic: Callable[[int], Topic]
) -> None:
    topic = create_shared_topic(PARTITION_COUNT)
    frazil.run_table_command("set", topic.name, "--latest")
    table, model = f"latest.{topic.name}", TableModel(topic)
    model.apply_changes({0: "unchanged", 2: "replaced"})
    model.assert_matches(engine, table)

    encode_wider, writer = topic.create_avro_encoder(WIDER_ROW_SCHEMA), topic.create_writer()
    key = topic.create_avro_encoder(KEY_SCHEMA)({"id": 2}, field=MessageField.KEY)
    writer.send(encode_wider({"id": 2, "text": "new", "tier": 1}), key=key)
    writer.flush()

    assert [(row["text"], row["tier"]) for row in engine.read_rows(table)] == [
        ("unchanged", None),
        ("new", 1),
    ]


def find_files_containing(directory: Path, needle: bytes) -> list[Path]:
    paths = []
    for path in directory.rglob("*"):
        try:
            if path.is_file() and needle in path.read_bytes():
                paths.append(path)
        except FileNotFoundError:
            continue
    return paths


def test_queries_agree_with_the_model_while_the_cleaner_runs(
    start_node: Callable[..., Frazil], topic: Topic, duckdb: DuckDB
) -> None:
    topic.create(PARTITION_COUNT, AGGRESSIVE_COMPACTION)
    node = start_node(cache_size="1", compaction_check="1s", assembly_delay="1s")
    engines: list[Engine] = [duckdb.attach(node.url), PyIceberg(node.url)]
    model, rng, written_count = TableModel(topic), random.Random(1), 0

    for query in range(100):
        changes = {rng.randrange(200): rng.choice([None, "a", f"v{query}"]) for _ in range(100)}
        model.apply_changes(changes | {0: "always here"})
        written_count += len(changes | {0: ""})
        model.assert_matches(engines[query % 2], f"latest.{topic.name}")
        assert len(engines[query % 2].read_rows(f"kafka.{topic.name}")) >= len(model.rows)

    assert len(topic.consume()) < written_count / 2, (
        "the cleaner removed at most half of the records"
    )
    assert engines[0].count_rows(f"kafka.{topic.name}") < written_count / 2


def test_erased_record_leaves_the_warehouse_in_the_stated_time(
    start_node: Callable[..., Frazil], topic: Topic
) -> None:
    check_seconds, retention_seconds, grace_seconds = 1, 2, 2
    topic.create(1, AGGRESSIVE_COMPACTION)
    node = start_node(
        snapshot_interval="200ms",
        compaction_check=f"{check_seconds}s",
        snapshot_retention=f"{retention_seconds}s",
        collection_grace=f"{grace_seconds}s",
        disk_cache_size="64MiB",
    )
    # Random bytes pass through zstd as they are, so they can be searched for.
    key, secret = b"\xff" + os.urandom(32), b"\xff" + os.urandom(100)
    writer, directories = (
        topic.create_writer(),
        [node.data_dir / "warehouse", node.data_dir / "cache"],
    )

    def write_record(key: bytes, value: bytes | None) -> None:
        writer.send(value, key=key)
        writer.flush()

    def find_files_with_record() -> list[Path]:
        return [
            f
            for directory in directories
            for text in (key, secret)
            for f in find_files_containing(directory, text)
        ]

    def is_erased_from_kafka() -> bool:
        write_record(b"filler", b"x")
        return all(message.key() != key for message in topic.consume())

    write_record(key, secret)
    wait_until(
        "the record to be stored",
        lambda: any(f.suffix == ".parquet" for f in find_files_with_record()),
    )
    write_record(key, None)
    wait_until("Kafka to erase the key", is_erased_from_kafka)

    # Each maintenance step may start a snapshot interval late, and takes time on a busy machine.
    wait_until(
        "the key to be deleted",
        lambda: not find_files_with_record(),
        timeout_seconds=check_seconds + retention_seconds + 3 * grace_seconds + 6,
    )

"""A source database, Debezium, a broker and a node, with the operations that tests combine."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from confluent_kafka import OFFSET_END

from harness.cdc import literals
from harness.cdc.comparison import find_differences
from harness.cdc.source import LogPosition, SourceDatabase
from harness.cdc.workload import Column, Table, Workload
from harness.cli import run_frazil_command
from harness.debezium import Connector, run_connect_worker
from harness.engines.base import SqlEngine
from harness.frazil import run_frazil
from harness.kafka import run_broker
from harness.topics import Topic
from harness.waiting import wait_until

_PARTITION_COUNT = 3
_TRANSACTION_COUNT = 12
_MAX_DIFFERENCES_PER_TABLE = 4
_MARKER_TABLE = "markers"
_SHORT_RETENTION = {"retention.ms": "15000"}
_BROKER_PROPERTIES = "\nlog.retention.check.interval.ms=500\nlog.initial.task.delay.ms=0\n"

_generate_large_text = literals.mix_sizes(literals.generate_text)
_generate_word = literals.mix_constants(literals.generate_word, "NULL")
_generate_integer = literals.mix_constants(literals.generate_integer, "NULL")
_generate_decimal = literals.mix_constants(literals.generate_decimal, "NULL")


@dataclass(frozen=True)
class CapturedTable:
    """The topic that one connector writes for one source table, and its name in Frazil."""

    connector: Connector
    table: Table
    topic: Topic
    name: str


class Pipeline:
    """Every connector captures these tables, each into a topic with several partitions.

    documents  large values, which updates and key changes leave unchanged
    accounts   schema changes, and dates and timestamps
    sessions   truncates
    readings   no primary key, and truncates
    countries  no change after the snapshot, and a topic with a short `retention.ms`
    """

    def __init__(
        self,
        source: SourceDatabase,
        connectors: Sequence[Connector],
        seed: int,
        registry_url: str,
        directory: Path,
        cleanup: ExitStack,
    ) -> None:
        self.source, self._connectors, self._workload = source, connectors, Workload(seed)
        self._registry_url, self._cleanup = registry_url, cleanup
        self._create_source_tables()
        self._brokers = cleanup.enter_context(run_broker(lambda *_: _BROKER_PROPERTIES)).address
        flags = [f"--brokers={self._brokers}", f"--registry={registry_url}"]
        self.node = cleanup.enter_context(run_frazil(directory, [*flags, "--snapshot-interval=1s"]))
        self.captured_tables = [
            self._add_table(connector, table) for connector in connectors for table in self._tables
        ]
        for connector in connectors:
            self._create_topic(connector, _MARKER_TABLE, {})
        properties = [
            {**c.build_properties(registry_url), **source.build_connector_properties(c, directory)}
            for c in connectors
        ]
        self.worker = cleanup.enter_context(
            run_connect_worker(directory, self._brokers, properties)
        )
        for connector in connectors:
            wait_until(
                f"the snapshot of {connector.name}", partial(self.worker.get_offset, connector.name)
            )
        self.save_connect_offsets()

    def change_rows(self) -> None:
        """Insert, update and delete rows, and change keys. Do not wait for the connectors."""
        statements = [
            statement
            for table in self._tables
            if table is not self._countries
            for statement in self._workload.change_rows(table, _TRANSACTION_COUNT)
        ]
        self.source.execute(statements)

    def truncate_tables(self) -> None:
        for table in (self._sessions, self._readings):
            self.source.execute(self._workload.truncate_table(table))

    def add_columns(self) -> None:
        # Apicurio's converter replaces NULL by the column's default, so `tier` is never NULL.
        generate_tier = literals.mix_constants(literals.generate_word, "DEFAULT")
        tier = Column("tier", "varchar(20) DEFAULT 'basic'", generate_tier)
        credit = Column("credit", "decimal(8, 2) NOT NULL DEFAULT 1.25", literals.generate_decimal)
        note = Column("note", "varchar(20)", _generate_word)
        for column in (tier, credit, note, *self.source.volatile_default_columns):
            self.source.execute(self._workload.add_column(self._accounts, column))
        self.source.execute(self._workload.add_column(self._documents, tier))
        # Debezium reads a default from Postgres's catalog when it reaches the table's next event.
        self.change_rows()
        self.wait_for_delivery()

    def change_default(self) -> None:
        """This must follow `add_columns`."""
        self.source.execute(["ALTER TABLE accounts ALTER COLUMN tier SET DEFAULT 'premium'"])

    def drop_column(self) -> None:
        self.source.execute(self._workload.drop_column(self._accounts, "fax"))

    def change_column_types(self) -> None:
        self.source.change_column_type("accounts", "balance", "decimal(12, 4)")
        self.source.change_column_type("accounts", "postcode", "text")

    def rename_columns(self) -> None:
        """Rename a small and a large column, with `--rename` set first, as the manual says."""
        renames = [(self._accounts, "town", "city"), (self._documents, "body", "content")]
        for table, old_name, new_name in renames:
            for captured in self.captured_tables:
                if captured.table is table:
                    flag = f"--rename={old_name}={new_name}"
                    self.node.run_table_command("set", captured.name, flag)
            self.source.execute(self._workload.rename_column(table, old_name, new_name))
        self.change_rows()

    def save_connect_offsets(self) -> None:
        """Set the position from which the connectors resume after `worker.crash_and_restart`."""
        self.wait_for_delivery()
        self.worker.save_offsets()

    def flush_and_delete_records(self) -> None:
        """Empty every topic but those of `countries`, which are left to Kafka's retention."""
        self.wait_for_delivery()
        for captured in self.captured_tables:
            if captured.table is not self._countries:
                self.node.run_table_command("flush", captured.name)
                for partition in range(_PARTITION_COUNT):
                    captured.topic.delete_records(OFFSET_END, partition)

    def wait_for_retention(self) -> None:
        """Wait until Kafka's retention has deleted every record of `countries`."""
        topics = [c.topic for c in self.captured_tables if c.table is self._countries]
        wait_until("retention", lambda: not any(topic.consume() for topic in topics))

    def wait_for_delivery(self) -> None:
        """Wait until Kafka has acknowledged the events of every change so far."""
        position = self.source.get_log_position()
        self.source.execute([f"INSERT INTO {_MARKER_TABLE} VALUES (1)"])
        for connector in self._connectors:
            wait_until(
                f"{connector.name} to reach {position}",
                partial(self._has_delivered, connector, position),
            )

    def compare_tables(self, engine: SqlEngine) -> list[str]:
        """Return the differences between the source and the first successful load of each table."""
        self.wait_for_delivery()
        contents = {table.name: self.source.read_table(table.name) for table in self._tables}
        differences: list[str] = []
        for captured in self.captured_tables:
            name = f"latest.{captured.name}"
            wait_until(f"a load of {name}", partial(self._is_available, name))
            table_differences = list(
                find_differences(
                    captured.table,
                    contents[captured.table.name],
                    engine.query(f"SELECT * FROM {engine.catalog}.{name}"),
                    has_schemas=captured.connector.has_schemas,
                )
            )
            differences += [
                f"{name} (1 of {len(table_differences)}): {difference}"
                for difference in table_differences[:_MAX_DIFFERENCES_PER_TABLE]
            ]
        return differences

    def verify_tables(self) -> list[str]:
        """Run `frazil verify` on `kafka` and `latest`, and return the output of each failure."""
        flags = [
            f"--server={self.node.url}",
            f"--brokers={self._brokers}",
            f"--registry={self._registry_url}",
        ]
        results = {
            name: run_frazil_command("verify", name, *flags)
            for captured in self.captured_tables
            # An empty topic has nothing to compare.
            if captured.table is not self._countries
            for name in (captured.name, f"latest.{captured.name}")
        }
        return [
            f"{name}: exit status {result.returncode}: {result.stdout}{result.stderr}"
            for name, result in results.items()
            if result.returncode != 0
        ]

    def _create_source_tables(self) -> None:
        body = Column("body", "text", _generate_large_text)
        town = Column("town", "varchar(20)", _generate_word)
        balance = Column("balance", "decimal(10, 2)", _generate_decimal)
        fax = Column("fax", "varchar(20)", _generate_word)
        postcode = Column("postcode", "int", _generate_integer)
        self._documents = Table("documents", [body, *self.source.large_columns])
        self._accounts = Table(
            "accounts", [town, balance, fax, postcode, *self.source.temporal_columns]
        )
        self._sessions = Table("sessions", [body, town])
        self._readings = Table("readings", [body, balance], has_primary_key=False)
        self._countries = Table("countries", [town, postcode])
        self._tables = [
            self._documents,
            self._accounts,
            self._sessions,
            self._readings,
            self._countries,
        ]
        self.source.execute([f"CREATE TABLE {_MARKER_TABLE} (marker int)"])
        for table in self._tables:
            self.source.create_table(table)
            self.source.execute(self._workload.insert_initial_rows(table))

    def _add_table(self, connector: Connector, table: Table) -> CapturedTable:
        config = _SHORT_RETENTION if table is self._countries else {}
        topic = self._create_topic(connector, table.name, config)
        flags = ["--latest"]
        if not table.has_primary_key:
            flags.append(f"--key={','.join(table.key_names)}")
        if connector.toast_placeholder:
            flags.append(f"--toast-placeholder={connector.toast_placeholder}")
        status = self.node.run_table_command("add", topic.name, *flags)
        return CapturedTable(connector, table, topic, status["name"])

    def _create_topic(self, connector: Connector, table_name: str, config: dict[str, str]) -> Topic:
        name = f"{connector.name}.{self.source.schema_name}.{table_name}"
        topic = self._cleanup.enter_context(closing(Topic(self._brokers, self._registry_url, name)))
        topic.create(_PARTITION_COUNT, config)
        return topic

    def _has_delivered(self, connector: Connector, position: LogPosition) -> bool:
        offset = self.worker.get_offset(connector.name)
        return offset is not None and self.source.parse_log_position(offset) >= position

    def _is_available(self, table_name: str) -> bool:
        response = self.node.load_table(table_name)
        assert response.status_code in (200, 503), f"{table_name}: {response.text}"
        return response.ok


@contextmanager
def run_pipeline(
    source: SourceDatabase,
    connectors: Sequence[Connector],
    seed: int,
    registry_url: str,
    directory: Path,
) -> Iterator[Pipeline]:
    """Yield a pipeline whose connectors have finished their snapshots."""
    with ExitStack() as cleanup:
        yield Pipeline(source, connectors, seed, registry_url, directory, cleanup)

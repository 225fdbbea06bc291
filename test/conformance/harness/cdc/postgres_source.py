"""A Postgres database as the source of change events."""

import json
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from random import Random
from urllib.parse import urlsplit
from uuid import UUID

from harness.cdc import literals
from harness.cdc.source import LogPosition, TableContents, ValueType
from harness.cdc.workload import Column, Table
from harness.debezium import Connector, Properties, SourceOffset
from harness.process import run_command
from harness.tools import get_tool_path

_VALUE_TYPES = {
    "numeric": ValueType.DECIMAL,
    "bytea": ValueType.BINARY,
    "jsonb": ValueType.JSON,
    "hstore": ValueType.MAP,
    "date": ValueType.DATE,
    "timestamp": ValueType.TIMESTAMP,
    "timestamptz": ValueType.TIMESTAMPTZ,
}
_INFINITIES = ("'infinity'", "'-infinity'")


def _generate_bytea(random: Random, byte_count: int) -> str:
    return f"\\x{random.randbytes(byte_count).hex()}"


def _generate_text_array(random: Random, byte_count: int) -> str:
    return f"{{first,NULL,{literals.generate_text(random, byte_count)}}}"


def _generate_integer_array(random: Random, byte_count: int) -> str:
    return f"{{{','.join(str(random.randrange(128)) for _ in range(byte_count // 4))}}}"


def _generate_uuid_array(random: Random, byte_count: int) -> str:
    uuids = (str(UUID(bytes=random.randbytes(16))) for _ in range(byte_count // 16))
    return f"{{{','.join(uuids)}}}"


def _generate_hstore(random: Random, byte_count: int) -> str:
    return f"absent=>NULL, text=>{literals.generate_text(random, byte_count)}"


class PostgresSource:
    schema_name = "public"
    large_columns = (
        Column("metadata", "jsonb", literals.mix_sizes(literals.generate_json)),
        Column("image", "bytea", literals.mix_sizes(_generate_bytea)),
        Column("tags", "text[]", literals.mix_sizes(_generate_text_array)),
        Column("scores", "int[]", literals.mix_sizes(_generate_integer_array)),
        Column("links", "uuid[]", literals.mix_sizes(_generate_uuid_array)),
        Column("attributes", "hstore", literals.mix_sizes(_generate_hstore)),
    )
    temporal_columns = tuple(
        Column(name, sql_type, literals.mix_constants(generate, "NULL", *_INFINITIES))
        for name, sql_type, generate in [
            ("due_on", "date", literals.generate_date),
            ("expires_at", "timestamp", literals.generate_timestamp),
            ("renewed_at", "timestamptz", literals.generate_timestamp),
        ]
    )
    volatile_default_columns = tuple(
        Column(name, definition, literals.generate_default, has_volatile_default=True)
        for name, definition in [
            ("created_at", "timestamptz DEFAULT now()"),
            ("token", "uuid DEFAULT gen_random_uuid()"),
            ("ticket", "serial"),
        ]
    )

    def __init__(self, database_url: str) -> None:
        self._url = database_url
        # Connectors that start together would race to create the publication.
        self.execute(
            ["CREATE EXTENSION hstore", "CREATE PUBLICATION dbz_publication FOR ALL TABLES"]
        )

    def create_table(self, table: Table) -> None:
        statements = [table.format_create_statement()]
        if not table.has_primary_key:
            statements.append(f"ALTER TABLE {table.name} REPLICA IDENTITY FULL")
        # With compression, a large value might still fit in its row.
        statements += [
            f"ALTER TABLE {table.name} ALTER COLUMN {column.name} SET STORAGE EXTERNAL"
            for column in table.columns
            if column in self.large_columns or column.definition == "text"
        ]
        self.execute(statements)

    def change_column_type(self, table_name: str, column_name: str, sql_type: str) -> None:
        self.execute([f"ALTER TABLE {table_name} ALTER COLUMN {column_name} TYPE {sql_type}"])

    def execute(self, statements: Sequence[str]) -> str:
        options = ["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1"]
        return run_command(
            [get_tool_path("postgres") / "psql", *options, self._url],
            environment={"PGTZ": "UTC", "PGCLIENTENCODING": "UTF8"},
            stdin=";\n".join(statements),
        )

    def read_table(self, table_name: str) -> TableContents:
        type_names, *rows = self.execute(
            [
                "SELECT jsonb_object_agg(column_name, udt_name) FROM information_schema.columns"
                f" WHERE table_schema = '{self.schema_name}' AND table_name = '{table_name}'",
                f"SELECT to_jsonb(t) FROM {table_name} t",
            ]
        ).splitlines()
        return TableContents(
            {
                name: _VALUE_TYPES.get(type_name, ValueType.OTHER)
                for name, type_name in json.loads(type_names).items()
            },
            [json.loads(row, parse_float=Decimal) for row in rows],
        )

    def get_log_position(self) -> LogPosition:
        return (int(self.execute(["SELECT pg_current_wal_insert_lsn() - '0/0'"])),)

    def parse_log_position(self, offset: SourceOffset) -> LogPosition:
        return (offset["lsn"],)

    def build_connector_properties(self, connector: Connector, directory: Path) -> Properties:
        url = urlsplit(self._url)
        return {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": str(url.hostname),
            "database.port": str(url.port),
            "database.user": str(url.username),
            "database.dbname": url.path.removeprefix("/"),
            "plugin.name": "pgoutput",
            "slot.name": connector.name,
            # The slot must retain the changes that ConnectWorker.crash_and_restart sends again.
            "lsn.flush.mode": "manual",
            "hstore.handling.mode": "map" if connector.has_schemas else "json",
        }

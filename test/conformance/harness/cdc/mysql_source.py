"""A MySQL database as the source of change events."""

import json
import zlib
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from harness.cdc import literals
from harness.cdc.source import LogPosition, TableContents, ValueType
from harness.cdc.workload import Column, Table
from harness.debezium import Connector, Properties, SourceOffset
from harness.process import LOOPBACK, run_command
from harness.tools import get_tool_path

_VALUE_TYPES = {
    "decimal": ValueType.DECIMAL,
    "blob": ValueType.BINARY,
    "json": ValueType.JSON,
    "date": ValueType.DATE,
    "datetime": ValueType.TIMESTAMP,
    "timestamp": ValueType.TIMESTAMPTZ,
}


class MySqlSource:
    schema_name = "shop"
    large_columns = (
        Column("metadata", "json", literals.mix_sizes(literals.generate_json)),
        Column("image", "blob", literals.mix_sizes(literals.generate_text)),
    )
    temporal_columns = tuple(
        Column(name, sql_type, literals.mix_constants(generate, "NULL"))
        for name, sql_type, generate in [
            ("due_on", "date", literals.generate_date),
            ("expires_at", "datetime(6)", literals.generate_timestamp),
            ("renewed_at", "timestamp(6)", literals.generate_timestamp),
        ]
    )
    volatile_default_columns = (
        Column(
            "created_at",
            "datetime(6) DEFAULT CURRENT_TIMESTAMP(6)",
            literals.generate_default,
            has_volatile_default=True,
        ),
    )

    def __init__(self, port: int) -> None:
        self._port = port
        self._run_script(f"CREATE DATABASE {self.schema_name}")

    def create_table(self, table: Table) -> None:
        self.execute([table.format_create_statement()])

    def change_column_type(self, table_name: str, column_name: str, sql_type: str) -> None:
        self.execute([f"ALTER TABLE {table_name} MODIFY COLUMN {column_name} {sql_type}"])

    def execute(self, statements: Sequence[str]) -> str:
        return self._run_script(";\n".join([f"USE {self.schema_name}", *statements]))

    def read_table(self, table_name: str) -> TableContents:
        type_query = (
            "SELECT JSON_OBJECTAGG(column_name, CAST(data_type AS CHAR))"
            " FROM information_schema.columns"
            f" WHERE table_schema = '{self.schema_name}' AND table_name = '{table_name}'"
        )
        column_types = {
            name: _VALUE_TYPES.get(type_name, ValueType.OTHER)
            for name, type_name in json.loads(self.execute([type_query])).items()
        }
        members = ", ".join(
            f"'{name}', "
            + (f"CONCAT('\\\\x', HEX({name}))" if value_type is ValueType.BINARY else name)
            for name, value_type in column_types.items()
        )
        rows = self.execute([f"SELECT JSON_OBJECT({members}) FROM {table_name}"]).splitlines()
        return TableContents(column_types, [json.loads(row, parse_float=Decimal) for row in rows])

    def get_log_position(self) -> LogPosition:
        """Also start a new log file, so that `pos` alone does not order the events."""
        file, position, *_ = self.execute(["FLUSH BINARY LOGS", "SHOW BINARY LOG STATUS"]).split()
        return self.parse_log_position({"file": file, "pos": int(position)})

    def parse_log_position(self, offset: SourceOffset) -> LogPosition:
        return int(offset["file"].rpartition(".")[2]), offset["pos"]

    def build_connector_properties(self, connector: Connector, directory: Path) -> Properties:
        return {
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.hostname": LOOPBACK,
            "database.port": str(self._port),
            "database.user": "root",
            "database.server.id": str(zlib.crc32(connector.name.encode())),
            "database.include.list": self.schema_name,
            "include.schema.changes": "false",
            "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
            "schema.history.internal.file.filename": str(directory / f"{connector.name}.history"),
        }

    def _run_script(self, script: str) -> str:
        connection = [f"--host={LOOPBACK}", f"--port={self._port}", "--user=root"]
        options = ["--batch", "--raw", "--skip-column-names", "--default-character-set=utf8mb4"]
        program = get_tool_path("mysql") / "bin" / "mysql"
        return run_command([program, "--no-defaults", *connection, *options], stdin=script)

"""ClickHouse, in this process, as chDB."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Self

import pyarrow as pa
from chdb.session import Session
from pyiceberg.schema import Schema
from pyiceberg.types import IcebergType, ListType, MapType, StringType, StructType, TimestampType

from harness.engines.base import Row, Version, convert_from_arrow, sort_by_position
from harness.engines.pyiceberg import PyIceberg, resolve_snapshot_id


class ClickHouse:
    def __init__(self, session: Session, catalog_url: str, credential: str = "") -> None:
        self._session = session
        self._schemas = PyIceberg(catalog_url, credential)
        self._database = f"frazil_{uuid.uuid4().hex}"
        self._session.query(f"""
            CREATE DATABASE {self._database} ENGINE = DataLakeCatalog('{catalog_url}/v1')
            SETTINGS catalog_type = 'rest', warehouse = 'frazil',
                catalog_credential = '{credential}'
        """)

    def read_rows(self, table: str, where: str = "true", columns: str = "*") -> list[Row]:
        rows = self.select_rows(columns, table, f"WHERE {where}")
        return _convert_rows(self._schemas.load_table(table).schema(), rows)

    def read_rows_as_of(self, table: str, version: Version) -> list[Row]:
        if isinstance(version, datetime):
            setting = f"iceberg_timestamp_ms = {round(version.timestamp() * 1000)}"
        else:
            setting = f"iceberg_snapshot_id = {version}"
        rows = self.select_rows("*", table, f"SETTINGS {setting}")
        loaded = self._schemas.load_table(table)
        scan = loaded.scan(snapshot_id=resolve_snapshot_id(loaded, version))
        return _convert_rows(scan.projection(), rows)

    def attach(self, catalog_url: str, credential: str = "") -> Self:
        return type(self)(self._session, catalog_url, credential)

    def count_rows(self, table: str) -> int:
        [row] = self.select_rows("count(*) AS total", table)
        return int(row["total"])

    def list_tables(self) -> list[str]:
        names = self._session.query(f"SHOW TABLES FROM {self._database}", "TSV").data().split()
        return [name.removeprefix("kafka.") for name in names if name.startswith("kafka.")]

    def select_rows(self, columns: str, table: str, clauses: str = "") -> list[Row]:
        """Return rows in ClickHouse's own types: text is bytes, and every time has a zone."""
        sql = f"SELECT {columns} FROM {self._database}.`{table}` {clauses}"
        stream = self._session.query(sql, "ArrowStream").bytes()
        return convert_from_arrow(pa.ipc.open_stream(stream).read_all()) if stream else []


@contextmanager
def run_clickhouse(catalog_url: str) -> Iterator[ClickHouse]:
    with Session() as session:
        session.query("""
            SET allow_database_iceberg = 1, session_timezone = 'UTC',
                output_format_arrow_string_as_string = 0
        """)
        try:
            yield ClickHouse(session, catalog_url)
        finally:
            # Closing lists each database's tables, and retries for a minute if its node is down.
            for name in session.query("SHOW DATABASES LIKE 'frazil%'", "TSV").data().split():
                session.query(f"DROP DATABASE {name}")


def normalize_empty_to_null(value: object) -> object:
    """ClickHouse reads a null list or map as an empty one, and a null struct as one of nulls."""
    match value:
        case dict():
            members = {key: normalize_empty_to_null(member) for key, member in value.items()}
            return members if any(member is not None for member in members.values()) else None
        case list():
            return [normalize_empty_to_null(element) for element in value] or None
    return value


def _convert_rows(schema: Schema, rows: list[Row]) -> list[Row]:
    convert = _build_converter(schema.as_struct())
    return sort_by_position([convert(row) for row in rows])


def _build_converter(iceberg_type: IcebergType) -> Callable[[Any], Any]:
    """ClickHouse has one type for text and bytes, and one for times with and without a zone."""
    match iceberg_type:
        case StructType():
            converters = {
                field.name: _build_converter(field.field_type) for field in iceberg_type.fields
            }
            return lambda struct: {name: converters[name](value) for name, value in struct.items()}
        case ListType():
            convert_element = _build_converter(iceberg_type.element_type)
            return lambda elements: list(map(convert_element, elements))
        case MapType():
            convert_key, convert_value = (
                _build_converter(iceberg_type.key_type),
                _build_converter(iceberg_type.value_type),
            )
            return lambda entries: {
                convert_key(name): convert_value(value) for name, value in entries.items()
            }
        case StringType():
            return lambda text: None if text is None else text.decode()
        case TimestampType():
            return lambda time: None if time is None else time.replace(tzinfo=None)
    return lambda value: value

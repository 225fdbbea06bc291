"""The interface of a source database."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Protocol

from harness.cdc.workload import Column, Table
from harness.debezium import Connector, Properties, SourceOffset
from harness.engines.base import Row

LogPosition = tuple[int, ...]


class ValueType(Enum):
    """The types whose representation differs between the source's JSON and an engine's rows."""

    OTHER = auto()
    DECIMAL = auto()
    BINARY = auto()
    JSON = auto()
    MAP = auto()
    DATE = auto()
    TIMESTAMP = auto()
    TIMESTAMPTZ = auto()


@dataclass(frozen=True)
class TableContents:
    """Rows as the database formats them in JSON. Binary is `\\x` and then hexadecimal digits."""

    column_types: dict[str, ValueType]
    rows: list[Row]


class SourceDatabase(Protocol):
    @property
    def schema_name(self) -> str:
        """The part of a topic's name between the connector's prefix and the table."""

    @property
    def large_columns(self) -> Sequence[Column]:
        """Columns for large values, of the types that only this database has."""

    @property
    def temporal_columns(self) -> Sequence[Column]:
        """One column of each date and timestamp type."""

    @property
    def volatile_default_columns(self) -> Sequence[Column]:
        """Columns whose default is an expression, for ADD COLUMN."""

    def create_table(self, table: Table) -> None: ...

    def change_column_type(self, table_name: str, column_name: str, sql_type: str) -> None: ...

    def execute(self, statements: Sequence[str]) -> str:
        """Return the rows of the queries among `statements`, one in each line."""

    def read_table(self, table_name: str) -> TableContents: ...

    def get_log_position(self) -> LogPosition:
        """Return a position that is after every change so far, and not after any later one."""

    def parse_log_position(self, offset: SourceOffset) -> LogPosition: ...

    def build_connector_properties(self, connector: Connector, directory: Path) -> Properties: ...

"""Polars, in this process. PyIceberg loads a table; Polars plans the scan and reads the files."""

from datetime import date
from typing import Self

import polars as pl

from harness.engines.base import Row, Version, convert_from_arrow, sort_by_position
from harness.engines.pyiceberg import PyIceberg, resolve_snapshot_id


class Polars:
    def __init__(self, catalog_url: str) -> None:
        self._client = PyIceberg(catalog_url)

    def read_rows(self, table: str, where: str | pl.Expr = "true", columns: str = "*") -> list[Row]:
        predicate = pl.sql_expr(where) if isinstance(where, str) else where
        return _collect_rows(self._scan_table(table).filter(predicate).select(columns.split(", ")))

    @staticmethod
    def build_range_filter(column: str, start: date | None, end: date | None) -> pl.Expr:
        """Polars SQL literals have no time zone, so SQL cannot compare them with a timestamptz."""
        lower = [] if start is None else [pl.sql_expr(column) >= start]
        upper = [] if end is None else [pl.sql_expr(column) < end]
        return pl.all_horizontal(*lower, *upper)

    def read_rows_as_of(self, table: str, version: Version) -> list[Row]:
        loaded = self._client.load_table(table)
        return _collect_rows(
            pl.scan_iceberg(loaded, snapshot_id=resolve_snapshot_id(loaded, version))
        )

    def attach(self, catalog_url: str) -> Self:
        return type(self)(catalog_url)

    def count_rows(self, table: str) -> int:
        return int(self._scan_table(table).select(pl.len()).collect().item())

    def _scan_table(self, table: str) -> pl.LazyFrame:
        return pl.scan_iceberg(self._client.load_table(table))


def _collect_rows(scan: pl.LazyFrame) -> list[Row]:
    return sort_by_position(convert_from_arrow(scan.collect().to_arrow()))

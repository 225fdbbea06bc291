"""Filters on dates and times, whose literals differ between engines."""

from datetime import date, datetime

from harness.engines.base import Engine, add_position_columns
from harness.engines.polars import Polars
from harness.engines.pyiceberg import PyIceberg


def query_ids_between(
    engine: Engine, table: str, column: str, start: date | None, end: date | None
) -> list[int]:
    """Return the sorted `id` of the rows with start <= column < end. None omits that bound."""
    columns = add_position_columns("id")
    if isinstance(engine, Polars):
        rows = engine.read_rows(table, Polars.build_range_filter(column, start, end), columns)
    else:
        comparisons = [
            f"{column} {operator} {_format_literal(engine, bound)}"
            for operator, bound in ((">=", start), ("<", end))
            if bound is not None
        ]
        rows = engine.read_rows(table, " AND ".join(comparisons), columns)
    return sorted(row["id"] for row in rows)


def _format_literal(engine: Engine, value: date) -> str:
    if isinstance(engine, PyIceberg):
        return f"'{value.isoformat()}'"
    if isinstance(value, datetime):
        return f"TIMESTAMP '{value:%Y-%m-%d %H:%M:%S}'"
    return f"DATE '{value.isoformat()}'"

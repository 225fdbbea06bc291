"""Compares the rows of `latest` with those of the source table.

The representation of each type in change events is that of Debezium's documentation.
"""

import base64
import json
import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from harness.cdc.source import TableContents, ValueType
from harness.cdc.workload import Table
from harness.engines.base import Row, repr_leaves

_TEMPORAL_TYPES = (ValueType.DATE, ValueType.TIMESTAMP, ValueType.TIMESTAMPTZ)
_INFINITY_SUBSTITUTES = {"infinity": "9999-12-31", "-infinity": "0001-01-01"}
_INFINITIES_BY_NUMBER = {
    2**63 - 1: "infinity",
    -(2**63): "-infinity",
    2146033979: "infinity",
    -2147472691: "-infinity",
}
_EPOCH = datetime.fromisoformat("1970-01-01")
_MAX_VALUE_LENGTH = 80


def find_differences(
    table: Table, source: TableContents, rows: list[Row], *, has_schemas: bool
) -> Iterator[str]:
    """Yield a description of each way in which `rows` differ from `source`."""
    column_names = {name for row in rows for name in row if not name.startswith("_kafka_")}
    if not has_schemas:  # an inferred column stays when the source drops or renames it
        column_names &= set(source.column_types)
    if rows and column_names != set(source.column_types):
        yield f"the columns are {sorted(column_names)}, expected {sorted(source.column_types)}"

    def get_key(row: Row) -> str:
        return ", ".join(f"{name}={row.get(name)}" for name in table.key_names)

    source_rows = {get_key(row): row for row in source.rows}
    key_counts = Counter(get_key(row) for row in rows)
    if missing_keys := Counter(source_rows.keys()) - key_counts:
        yield f"{missing_keys.total()} rows are missing: {list(missing_keys)[:5]}"
    if extra_keys := key_counts - Counter(source_rows.keys()):
        yield f"{extra_keys.total()} rows are unexpected: {list(extra_keys)[:5]}"
    for row in rows:
        if source_row := source_rows.get(get_key(row)):
            for difference in _compare_row(table, source, source_row, row, has_schemas):
                yield f"{get_key(row)}: {difference}"


def _compare_row(
    table: Table, source: TableContents, source_row: Row, row: Row, has_schemas: bool
) -> Iterator[str]:
    error = row["_kafka_error"]
    flagged_names = set(re.findall(r"\w+", error or ""))
    # Change events do not have the value that ADD COLUMN gave to a row, except as the constant
    # default in their schema.
    unknown_names = {
        column.name
        for column in table.columns
        if source_row["revision"] <= column.added_at_revision
        and (column.has_volatile_default or not has_schemas)
    }
    is_error_expected = False
    for name, value_type in source.column_types.items():
        if name not in row:
            continue
        expected, actual = _parse_source_value(value_type, source_row[name]), row[name]
        is_infinite = value_type in _TEMPORAL_TYPES and expected in _INFINITY_SUBSTITUTES
        if name in flagged_names and is_infinite:
            is_error_expected = True
            # Without a schema, nothing identifies the text as a timestamp.
            is_correct = str(actual).startswith(_INFINITY_SUBSTITUTES[expected]) or (
                actual is None and not has_schemas
            )
        elif name in flagged_names:
            is_error_expected = True
            is_correct = name in unknown_names and actual is None
        elif name in unknown_names and actual is None and not has_schemas:
            # Without a schema, ADD COLUMN with a default looks the same as one without.
            is_correct = True
        else:
            is_correct = _is_equal(value_type, expected, actual, has_schemas)
        if not is_correct:
            yield (
                f"{name} is {actual!r:.{_MAX_VALUE_LENGTH}}, "
                f"expected {expected!r:.{_MAX_VALUE_LENGTH}}; _kafka_error is {error!r}"
            )
    if error and not is_error_expected:
        yield f"_kafka_error is {error!r}, expected NULL"


def _is_equal(value_type: ValueType, expected: object, actual: Any, has_schemas: bool) -> bool:
    if actual is None or expected is None:
        return actual is expected
    try:
        if value_type is ValueType.JSON:
            actual = json.loads(actual)
        elif not has_schemas:
            actual = _parse_schemaless_value(value_type, actual)
    except ValueError, TypeError, ArithmeticError:
        return False
    if value_type is ValueType.DECIMAL and not has_schemas:
        # The text keeps the scale that the column had when the row last changed.
        return bool(actual == expected)
    if isinstance(expected, str) and isinstance(actual, int) and not has_schemas:
        # An inferred column of numbers stays one while its later strings are all numbers.
        return str(actual) == expected
    return repr_leaves(actual) == repr_leaves(expected)


def _parse_source_value(value_type: ValueType, value: Any) -> Any:
    match value_type, value:
        case _, None | "infinity" | "-infinity":
            return value
        case ValueType.BINARY, _:
            return bytes.fromhex(value.removeprefix("\\x"))
        case ValueType.DATE, _:
            return date.fromisoformat(value)
        case ValueType.TIMESTAMP, _:
            return datetime.fromisoformat(value)
        case ValueType.TIMESTAMPTZ, _:
            return datetime.fromisoformat(value).replace(tzinfo=UTC)
    return value


def _parse_schemaless_value(value_type: ValueType, value: Any) -> Any:
    match value_type, value:
        case ValueType.DECIMAL, _:
            return Decimal(value)
        case ValueType.BINARY, _:
            return base64.b64decode(value, validate=True)
        case ValueType.MAP, _:
            return json.loads(value)
        case ValueType.DATE | ValueType.TIMESTAMP, _ if value in _INFINITIES_BY_NUMBER:
            return _INFINITIES_BY_NUMBER[value]
        case ValueType.DATE, _:
            return _EPOCH.date() + timedelta(days=value)
        case ValueType.TIMESTAMP, _:
            return _EPOCH + timedelta(microseconds=value)
        case ValueType.TIMESTAMPTZ, str():
            return _parse_source_value(value_type, value)
    return value

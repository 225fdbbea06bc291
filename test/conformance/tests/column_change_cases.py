"""Columns that change type: the records written, and the rows that must come back."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from avro_cases import build_array, build_record
from harness.engines.base import Row
from harness.topics import Topic

OLD_IDS = range(12)
"""The records from before any change."""

_FIRST_TIMESTAMP_MS = 1_700_000_000_000
_HOUR_MS = 3_600_000


@dataclass(frozen=True)
class ColumnChange:
    column: str
    new_type: str
    convert_value: Callable[[Any], object]
    """Converts a record's value to the one that a column of `new_type` must have."""
    new_values: list[object]
    """The values that cause the change, one for each record."""


def get_integer(record_id: int) -> int:
    """Return the value in a record that causes no change: -12, -5, 2, 9, 16 and so on.

    Their texts sort differently, so a bound that is converted instead of recomputed is wrong.
    """
    return 7 * record_id - 12


def build_value(record_id: int, fields: Row) -> Row:
    """Return a record that has `fields` at the top level, in a struct and in lists."""
    lists = {f"{name}_list": [value, value] for name, value in fields.items()}
    return {"id": record_id, **fields, "detail": fields, "lines": [fields, fields], **lists}


@dataclass(frozen=True)
class Scenario:
    """The records of OLD_IDS, followed by those of each change in turn."""

    name: str
    changes: list[ColumnChange]
    create_encoder: Callable[[Topic, Row], Callable[[Row], bytes]]
    """Returns an encoder for the records whose fields have the Python types of the given ones."""

    def list_fields(self) -> list[Row]:
        """Return the values of the changing fields in each record, indexed by id."""
        overrides: list[Row] = [{} for _ in OLD_IDS]
        overrides += [{c.column: value} for c in self.changes for value in c.new_values]
        return [
            {change.column: get_integer(record_id) for change in self.changes} | override
            for record_id, override in enumerate(overrides)
        ]

    def list_new_ids(self, change: ColumnChange) -> range:
        earlier = self.changes[: self.changes.index(change)]
        first_id = len(OLD_IDS) + sum(len(c.new_values) for c in earlier)
        return range(first_id, first_id + len(change.new_values))

    def write_records(self, topic: Topic, ids: range) -> None:
        """Write one batch. Its timestamps are in an hourly bucket that is unique to ids.start."""
        fields, writer = self.list_fields(), topic.create_writer()
        encode = self.create_encoder(topic, fields[ids.start])
        for record_id in ids:
            value = encode(build_value(record_id, fields[record_id]))
            writer.send(value, timestamp_ms=_FIRST_TIMESTAMP_MS + ids.start * _HOUR_MS)
        writer.flush()

    def build_old_rows(self) -> list[Row]:
        return [build_value(record_id, self.list_fields()[record_id]) for record_id in OLD_IDS]

    def build_converted_rows(self) -> list[Row]:
        return [
            build_value(
                record_id, {c.column: c.convert_value(fields[c.column]) for c in self.changes}
            )
            for record_id, fields in enumerate(self.list_fields())
        ]

    def select_fields(self, rows: Iterable[Row]) -> list[Row]:
        """Return `rows` with only the columns that are named after a record's fields."""
        template = self.build_old_rows()[0]
        return [_select_members(row, template) for row in rows]


def _select_members(value: Any, template: object) -> Any:
    match value, template:
        case dict(), dict():
            return {name: _select_members(value[name], template[name]) for name in template}
        case list(), list():
            return [_select_members(element, template[0]) for element in value]
    return value


def _create_json_encoder(_topic: Topic, _fields: Row) -> Callable[[Row], bytes]:
    return lambda value: json.dumps(value).encode()


def _create_avro_encoder(topic: Topic, fields: Row) -> Callable[[Row], bytes]:
    types = {name: "string" if isinstance(value, str) else "int" for name, value in fields.items()}
    schema = build_record(
        "Parcel",
        id="long",
        **types,
        detail=build_record("Detail", **types),
        lines=build_array(build_record("Line", **types)),
        **{f"{name}_list": build_array(avro_type) for name, avro_type in types.items()},
    )
    return topic.create_avro_encoder(schema)


TO_DOUBLE = ColumnChange("price", "double", float, [10.5])
TO_DECIMAL = ColumnChange("balance", "decimal(38, 0)", Decimal, [2**65 + 1])
# An inferred column becomes string at the fifth mismatch.
TO_STRING = ColumnChange("age", "string", str, ["N/A"] * 5)
DECLARED_TO_STRING = ColumnChange("zip", "string", str, ["EC1A"])

INFERRED = Scenario("inferred", [TO_DOUBLE, TO_DECIMAL, TO_STRING], _create_json_encoder)
DECLARED = Scenario("declared", [DECLARED_TO_STRING], _create_avro_encoder)
WIDENED = Scenario("widened", [TO_DOUBLE], _create_json_encoder)

"""A topic in each format through five schema versions, and the table that it must become.

The versions add a field, drop one, rename one, promote some, and change one incompatibly.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from avro_cases import (
    FLOAT32_TENTH,
    build_array,
    build_logical_type,
    build_map,
    build_record,
    parse_local,
    parse_utc,
)
from harness.engines.base import Row
from harness.protos import build_message_classes
from harness.topics import Encoder, Topic

Fields = dict[str, Any]


@dataclass(frozen=True)
class EvolutionStep:
    changes: Fields
    """Fields to add or replace in the version before. None drops one."""
    input_fields: Fields
    expected_columns: Row
    """The columns that differ from the scenario's `default_row`."""


@dataclass(frozen=True)
class EvolutionScenario:
    name: str
    create_encoder: Callable[[Topic, Fields], Encoder]
    steps: list[EvolutionStep]
    types: dict[str, str]
    default_row: Row
    """The columns that are not null in a row whose step does not set them."""

    def build_versions(self) -> list[Fields]:
        versions: list[Fields] = [{}]
        for step in self.steps:
            merged = versions[-1] | step.changes
            versions.append({name: field for name, field in merged.items() if field is not None})
        return versions[1:]

    def build_expected_row(self, step: EvolutionStep) -> Row:
        return dict.fromkeys(self.types) | self.default_row | step.expected_columns


LARGE_INT = 2**40
INSTANT, LOCAL_TIME = (
    parse_utc("2024-02-29T12:34:56.789012"),
    parse_local("1969-12-31T23:59:59.999999"),
)
DAY = date(2024, 2, 29)


def _create_avro_encoder(topic: Topic, fields: Fields) -> Encoder:
    members = [
        {"name": name, "type": ["null", avro_type], "default": None}
        | ({"aliases": ["customer"]} if name == "buyer" else {})
        for name, avro_type in fields.items()
    ]
    return topic.create_avro_encoder(build_record("Order") | {"fields": members})


def _build_decimal_type(precision: int) -> object:
    return build_logical_type("bytes", "decimal", precision=precision, scale=2)


_AVRO_FIRST = {
    "id": 1,
    "quantity": -7,
    "price": Decimal("-19.99"),
    "tax": Decimal("1.28"),
    "paid": True,
    "ratio": 1.5,
    "day": DAY,
    "placed": INSTANT,
    "wall": LOCAL_TIME,
    "blob": b"\x00\xff",
    "sizes": [1, -2],
    "stock": {"a": 3},
    "note": "first",
}
_AVRO_WIDE = {
    "id": 4,
    "quantity": LARGE_INT,
    "weight": 0.1,
    "price": Decimal("12345678901234.56"),
    "tax": Decimal("1" + "0" * 25 + ".01"),
    "sizes": [LARGE_INT],
    "stock": {"b": -LARGE_INT},
    "box": {"width": LARGE_INT, "label": "wide"},
    "buyer": "Di",
}
AVRO = EvolutionScenario(
    "avro",
    _create_avro_encoder,
    [
        EvolutionStep(
            {
                "id": "long",
                "quantity": "int",
                "weight": "float",
                "price": _build_decimal_type(9),
                "tax": _build_decimal_type(9),
                "paid": "boolean",
                "ratio": "float",
                "day": build_logical_type("int", "date"),
                "placed": build_logical_type("long", "timestamp-micros"),
                "wall": build_logical_type("long", "local-timestamp-micros"),
                "blob": "bytes",
                "sizes": build_array("int"),
                "stock": build_map("int"),
                "box": build_record("Box", width="int"),
                "note": "string",
                "customer": "string",
                "code": "int",
            },
            _AVRO_FIRST | {"weight": 0.1, "box": {"width": 5}, "customer": "Al", "code": 404},
            _AVRO_FIRST
            | {"weight": FLOAT32_TENTH, "box": {"width": 5, "label": None}}
            | {"buyer": "Al", "code": "404", "code_int": 404},
        ),
        EvolutionStep(
            {"coupon": "string", "box": build_record("Box", width="int", label="string")},
            {"id": 2, "quantity": 8, "coupon": "ICE", "box": {"width": 6, "label": "new"}},
            {"id": 2, "quantity": 8, "coupon": "ICE", "box": {"width": 6, "label": "new"}},
        ),
        EvolutionStep(
            {"note": None, "customer": None, "buyer": "string"},
            {"id": 3, "buyer": "Cy", "weight": -2.5},
            {"id": 3, "buyer": "Cy", "weight": -2.5},
        ),
        EvolutionStep(
            {
                "quantity": "long",
                "weight": "double",
                "price": _build_decimal_type(18),
                "tax": _build_decimal_type(30),
                "sizes": build_array("long"),
                "stock": build_map("long"),
                "box": build_record("Box", width="long", label="string"),
            },
            _AVRO_WIDE,
            _AVRO_WIDE,
        ),
        EvolutionStep({"code": "string"}, {"id": 5, "code": "E410"}, {"id": 5, "code": "E410"}),
    ],
    {
        "id": "long",
        "quantity": "long",
        "weight": "double",
        "price": "decimal(18, 2)",
        "tax": "decimal(30, 2)",
        "paid": "boolean",
        "ratio": "float",
        "day": "date",
        "placed": "timestamptz",
        "wall": "timestamp",
        "blob": "binary",
        "sizes": "list<long>",
        "stock": "map<string, long>",
        "box": "struct<width: long, label: string>",
        "note": "string",
        "buyer": "string",
        "code_int": "int",
        "coupon": "string",
        "code": "string",
    },
    default_row={},
)


def _create_protobuf_encoder(topic: Topic, fields: Fields) -> Encoder:
    # The second message of the file, so that the frame contains a message index.
    messages = build_message_classes(
        Box=fields["Box"],
        Order=[line for line in fields.values() if isinstance(line, str)],
        Status=["PLACED", "PAID"],
    )
    return topic.create_protobuf_encoder(messages["Order"])


_PROTOBUF_FIRST = {
    "id": 1,
    "quantity": -7,
    "paid": True,
    "ratio": -math.inf,
    "visits": 2**32 - 1,
    "blob": b"\x00\xff",
    "status": "PAID",
    "placed": INSTANT,
    "sizes": [1, -2],
    "stock": {-3: "a"},
    "flags": {True: 1.5},
    "note": "first",
}
_PROTOBUF_WIDE = {
    "id": 4,
    "quantity": LARGE_INT,
    "weight": 0.1,
    "sizes": [LARGE_INT],
    "buyer": "Di",
}
PROTOBUF = EvolutionScenario(
    "protobuf",
    _create_protobuf_encoder,
    [
        EvolutionStep(
            {
                "Box": ["sint32 width = 1"],
                "id": "int64 id = 1",
                "quantity": "optional int32 quantity = 2",
                "weight": "optional float weight = 3",
                "paid": "bool paid = 4",
                "ratio": "float ratio = 5",
                "visits": "uint32 visits = 6",
                "serial": "uint64 serial = 7",
                "blob": "bytes blob = 8",
                "status": "Status status = 9",
                "placed": "google.protobuf.Timestamp placed = 10",
                "rating": "google.protobuf.Int32Value rating = 11",
                "details": "google.protobuf.Struct details = 12",
                "sizes": "repeated int32 sizes = 13",
                "stock": "map<int32, string> stock = 14",
                "flags": "map<bool, double> flags = 15",
                "box": "Box box = 16",
                "note": "optional string note = 17",
                "customer": "optional string customer = 18",
                "code": "optional int32 code = 19",
            },
            _PROTOBUF_FIRST
            | {"weight": 0.1, "serial": 2**64 - 1, "rating": {"value": 0}, "box": {"width": 5}}
            | {"details": {"b": [True, None], "a": "x"}, "customer": "Al", "code": 404},
            _PROTOBUF_FIRST
            | {"weight": FLOAT32_TENTH, "serial": Decimal(2**64 - 1), "rating": 0}
            | {"box": {"width": 5, "label": None}, "details": '{"a":"x","b":[true,null]}'}
            | {"buyer": "Al", "code": "404", "code_int": 404},
        ),
        EvolutionStep(
            {
                "coupon": "optional string coupon = 20",
                "Box": ["sint32 width = 1", "string label = 2"],
            },
            {"id": 2, "quantity": 8, "coupon": "ICE", "box": {}, "status": 9},
            {"id": 2, "quantity": 8, "coupon": "ICE", "box": {"width": 0, "label": ""}}
            | {"status": "9"},
        ),
        EvolutionStep(
            {"note": None, "customer": "optional string buyer = 18"},
            {"id": 3, "buyer": "Cy", "weight": -2.5},
            {"id": 3, "buyer": "Cy", "weight": -2.5},
        ),
        EvolutionStep(
            {
                "quantity": "optional int64 quantity = 2",
                "weight": "optional double weight = 3",
                "sizes": "repeated int64 sizes = 13",
                "Box": ["sint64 width = 1", "string label = 2"],
            },
            _PROTOBUF_WIDE | {"box": {"width": LARGE_INT, "label": "wide"}},
            _PROTOBUF_WIDE | {"box": {"width": LARGE_INT, "label": "wide"}},
        ),
        EvolutionStep(
            {"code": "optional string code = 19"},
            {"id": 5, "code": "E410"},
            {"id": 5, "code": "E410"},
        ),
    ],
    {
        "id": "long",
        "quantity": "long",
        "weight": "double",
        "paid": "boolean",
        "ratio": "float",
        "visits": "long",
        "serial": "decimal(20, 0)",
        "blob": "binary",
        "status": "string",
        "placed": "timestamptz",
        "rating": "int",
        "details": "string",
        "sizes": "list<long>",
        "stock": "map<int, string>",
        "flags": "map<boolean, double>",
        "box": "struct<width: long, label: string>",
        "note": "string",
        "buyer": "string",
        "code_int": "int",
        "coupon": "string",
        "code": "string",
    },
    default_row={"paid": False, "ratio": 0.0, "visits": 0, "serial": Decimal(0), "blob": b""}
    | {"status": "PLACED", "sizes": [], "stock": {}, "flags": {}},
)


def build_json_object(**properties: object) -> Fields:
    return {"type": "object", "properties": properties}


def _create_json_schema_encoder(topic: Topic, fields: Fields) -> Encoder:
    return topic.create_json_schema_encoder({"title": "Order"} | build_json_object(**fields))


# JSON Schema has no rename, and its numbers have a width only where Kafka Connect annotates one.
_INT32 = {"type": "integer", "connect.type": "int32"}
_INTEGER, _STRING = {"type": "integer"}, {"type": "string"}
_JSON_FIRST = {"id": 1, "paid": True, "sizes": [1, -2], "stock": {"a": 3}, "note": "first"}
_JSON_WIDE = {"id": 4, "quantity": LARGE_INT, "weight": 0.1, "sizes": [2**53 + 1], "buyer": "Di"}
JSON_SCHEMA = EvolutionScenario(
    "json_schema",
    _create_json_schema_encoder,
    [
        EvolutionStep(
            {
                "id": _INTEGER,
                "quantity": _INT32,
                "weight": {"type": "number", "connect.type": "float32"},
                "paid": {"oneOf": [{"type": "null"}, {"type": "boolean"}]},
                "ratio": {"type": "number"},
                "day": _STRING | {"format": "date"},
                "placed": _STRING | {"format": "date-time"},
                "either": {"oneOf": [_INTEGER, _STRING]},
                "sizes": {"type": "array", "items": _INT32},
                "stock": {"type": "object", "additionalProperties": _INTEGER},
                "box": build_json_object(width=_INT32),
                "note": _STRING,
                "buyer": _STRING,
                "code": _INT32,
            },
            _JSON_FIRST
            | {"quantity": -7, "weight": 0.1, "ratio": 3, "day": "2024-02-29", "either": "x"}
            | {"placed": "2024-02-29T13:34:56.789012+01:00", "box": {"width": 5}}
            | {"buyer": "Al", "code": 404, "undeclared": [1]},
            _JSON_FIRST
            | {"quantity": -7, "weight": FLOAT32_TENTH, "ratio": 3.0, "day": DAY, "either": '"x"'}
            | {"placed": INSTANT, "box": {"width": 5, "label": None}}
            | {"buyer": "Al", "code": "404", "code_int": 404, "_kafka_extra": '{"undeclared":[1]}'},
        ),
        EvolutionStep(
            {"coupon": _STRING, "box": build_json_object(width=_INT32, label=_STRING)},
            {"id": 2, "quantity": 8.0, "coupon": "ICE", "box": {"width": 6, "label": "new"}},
            {"id": 2, "quantity": 8, "coupon": "ICE", "box": {"width": 6, "label": "new"}},
        ),
        EvolutionStep(
            {"note": None},
            {"id": 3, "buyer": "Cy", "weight": -2.5, "paid": None},
            {"id": 3, "buyer": "Cy", "weight": -2.5},
        ),
        EvolutionStep(
            {
                "quantity": _INTEGER,
                "weight": {"type": "number"},
                "sizes": {"type": "array", "items": _INTEGER},
                "box": build_json_object(width=_INTEGER, label=_STRING),
            },
            _JSON_WIDE | {"box": {"width": LARGE_INT, "label": "wide"}},
            _JSON_WIDE | {"box": {"width": LARGE_INT, "label": "wide"}},
        ),
        EvolutionStep({"code": _STRING}, {"id": 5, "code": "E410"}, {"id": 5, "code": "E410"}),
    ],
    {
        "id": "long",
        "quantity": "long",
        "weight": "double",
        "paid": "boolean",
        "ratio": "double",
        "day": "date",
        "placed": "timestamptz",
        "either": "string",
        "sizes": "list<long>",
        "stock": "map<string, long>",
        "box": "struct<width: long, label: string>",
        "note": "string",
        "buyer": "string",
        "code_int": "int",
        "coupon": "string",
        "code": "string",
        "_kafka_extra": "string",
    },
    default_row={},
)

SCENARIOS = [AVRO, PROTOBUF, JSON_SCHEMA]

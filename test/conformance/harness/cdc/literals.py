"""Generators of random SQL literals."""

import json
from collections.abc import Callable
from datetime import date, timedelta
from random import Random

from harness.cdc.workload import LiteralGenerator

# Postgres moves values out of a row, into its TOAST table, while the row exceeds about 2,000 bytes.
_LARGE_VALUE_BYTES = 2400
_SMALL_VALUE_BYTES = 16


def generate_default(_: Random) -> str:
    return "DEFAULT"


def generate_integer(random: Random) -> str:
    return str(random.randint(-1000, 1000))


def generate_word(random: Random) -> str:
    return f"'{random.choice(['Graz', 'Zürich', 'Kraków', '東京', ''])}'"


def generate_decimal(random: Random) -> str:
    """Return four decimal places, which the database rounds to the column's scale."""
    return f"{random.uniform(-1000, 1000):.4f}"


def generate_date(random: Random) -> str:
    return f"'{_choose_date(random)}'"


def generate_timestamp(random: Random) -> str:
    return f"'{_choose_date(random)} 12:34:56.{random.randrange(1_000_000):06}'"


def generate_text(random: Random, byte_count: int) -> str:
    return random.randbytes(byte_count // 2).hex()


def generate_json(random: Random, byte_count: int) -> str:
    return json.dumps({"text": generate_text(random, byte_count), "list": [1, None]})


def mix_sizes(generate: Callable[[Random, int], str]) -> LiteralGenerator:
    """Return a generator of NULL and of the quoted results of `generate`, large or small."""
    byte_counts = [_LARGE_VALUE_BYTES, _LARGE_VALUE_BYTES, _SMALL_VALUE_BYTES]
    return mix_constants(lambda random: f"'{generate(random, random.choice(byte_counts))}'", "NULL")


def mix_constants(generate: LiteralGenerator, *constants: str) -> LiteralGenerator:
    """Return a generator that replaces a fifth of the results of `generate` by `constants`."""
    return lambda random: random.choice(constants) if random.random() < 0.2 else generate(random)


def _choose_date(random: Random) -> date:
    return date(2000, 1, 1) + timedelta(days=random.randrange(12_000))

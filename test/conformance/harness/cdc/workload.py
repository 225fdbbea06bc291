"""Seeded SQL statements that Postgres and MySQL both accept."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from random import Random

LiteralGenerator = Callable[[Random], str]

_KEY_COUNT = 120
"""The size of the key space, small enough that deleted keys are used again."""

_INITIAL_ROW_COUNT = 60
_METRIC_COUNT = 4


@dataclass(frozen=True)
class Column:
    name: str
    definition: str
    generate_literal: LiteralGenerator
    has_volatile_default: bool = False
    added_at_revision: int = 0


@dataclass
class Table:
    """A table and the keys that it has now.

    Besides its key and `columns`, it has the column `revision`, which each change of a row sets to
    a higher number. Without a primary key, (`sensor`, `metric`) identifies a row.
    """

    name: str
    columns: list[Column]
    has_primary_key: bool = True
    keys: list[int] = field(default_factory=list)

    @property
    def key_names(self) -> list[str]:
        return ["id"] if self.has_primary_key else ["sensor", "metric"]

    def format_create_statement(self) -> str:
        key = "id int PRIMARY KEY" if self.has_primary_key else "sensor int, metric varchar(20)"
        columns = ", ".join(f"{column.name} {column.definition}" for column in self.columns)
        return f"CREATE TABLE {self.name} ({key}, revision int, {columns})"

    def format_key_literals(self, key: int) -> dict[str, str]:
        if self.has_primary_key:
            return {"id": str(key)}
        return {"sensor": str(key // _METRIC_COUNT), "metric": f"'m{key % _METRIC_COUNT}'"}

    def format_condition(self, keys: Sequence[int]) -> str:
        return " OR ".join(
            _format_equalities(self.format_key_literals(key), " AND ") for key in keys
        )

    def remove_column(self, name: str) -> Column:
        [column] = [column for column in self.columns if column.name == name]
        self.columns.remove(column)
        return column


class Workload:
    """Each method returns statements, and updates its `Table` as if they had been executed."""

    def __init__(self, seed: int) -> None:
        self._random = Random(seed)
        self._revision = 0

    def insert_initial_rows(self, table: Table) -> list[str]:
        return [self._insert_rows(table, _INITIAL_ROW_COUNT)]

    def change_rows(self, table: Table, transaction_count: int) -> list[str]:
        """The first statement is an insert, so that a change event shows any earlier DDL."""
        statements = [self._insert_rows(table, 1)]
        for _ in range(transaction_count):
            changes = [self._change_row(table) for _ in range(self._random.randint(1, 3))]
            statements += ["BEGIN", *changes, "COMMIT"]
        return statements

    def truncate_table(self, table: Table) -> list[str]:
        table.keys.clear()
        return [f"TRUNCATE TABLE {table.name}"]

    def add_column(self, table: Table, column: Column) -> list[str]:
        table.columns.append(replace(column, added_at_revision=self._revision))
        return [f"ALTER TABLE {table.name} ADD COLUMN {column.name} {column.definition}"]

    def drop_column(self, table: Table, name: str) -> list[str]:
        table.remove_column(name)
        return [f"ALTER TABLE {table.name} DROP COLUMN {name}"]

    def rename_column(self, table: Table, old_name: str, new_name: str) -> list[str]:
        table.columns.append(replace(table.remove_column(old_name), name=new_name))
        return [f"ALTER TABLE {table.name} RENAME COLUMN {old_name} TO {new_name}"]

    def _change_row(self, table: Table) -> str:
        if len(table.keys) < 3:
            return self._insert_rows(table, 3)
        if len(table.keys) > _KEY_COUNT - 8:
            return self._delete_rows(table)
        insert_weight = 8 if len(table.keys) < _INITIAL_ROW_COUNT // 2 else 2
        weights = {"insert": insert_weight, "update": 4, "change_key": 2, "delete": 2}
        match self._random.choices(list(weights), list(weights.values()))[0]:
            case "insert":
                return self._insert_rows(table, self._random.randint(1, 3))
            case "update":
                return self._update_rows(table, self._choose_existing_keys(table), {})
            case "change_key":
                return self._change_key(table)
        return self._delete_rows(table)

    def _insert_rows(self, table: Table, row_count: int) -> str:
        keys = self._choose_unused_keys(table, row_count)
        table.keys += keys
        rows = [
            table.format_key_literals(key) | self._generate_literals(table.columns) for key in keys
        ]
        values = ", ".join(f"({', '.join(row.values())})" for row in rows)
        return f"INSERT INTO {table.name} ({', '.join(rows[0])}) VALUES {values}"

    def _update_rows(self, table: Table, keys: Sequence[int], new_key: dict[str, str]) -> str:
        """Set at most two columns, so that most large values are left unchanged."""
        columns = self._random.sample(table.columns, self._random.randint(0, 2))
        assignments = _format_equalities(new_key | self._generate_literals(columns), ", ")
        return f"UPDATE {table.name} SET {assignments} WHERE {table.format_condition(keys)}"

    def _change_key(self, table: Table) -> str:
        old_key = self._random.choice(table.keys)
        [new_key] = self._choose_unused_keys(table, 1)
        table.keys.remove(old_key)
        table.keys.append(new_key)
        return self._update_rows(table, [old_key], table.format_key_literals(new_key))

    def _delete_rows(self, table: Table) -> str:
        keys = self._choose_existing_keys(table)
        table.keys = [key for key in table.keys if key not in keys]
        return f"DELETE FROM {table.name} WHERE {table.format_condition(keys)}"

    def _choose_existing_keys(self, table: Table) -> list[int]:
        """Prefer the newest keys, so that some rows change often and others never."""
        candidates = self._random.choice([table.keys[-8:], table.keys])
        return self._random.sample(candidates, self._random.randint(1, 2))

    def _choose_unused_keys(self, table: Table, key_count: int) -> list[int]:
        return self._random.sample(sorted(set(range(_KEY_COUNT)) - set(table.keys)), key_count)

    def _generate_literals(self, columns: Sequence[Column]) -> dict[str, str]:
        self._revision += 1
        literals = {column.name: column.generate_literal(self._random) for column in columns}
        return {"revision": str(self._revision)} | literals


def _format_equalities(literals: dict[str, str], separator: str) -> str:
    return separator.join(f"{name} = {literal}" for name, literal in literals.items())

"""With real Debezium on Postgres, `latest` equals the source database.

One workload runs for the whole module. FRAZIL_TEST_SEED sets its statements.
"""

import os
from collections.abc import Iterator

import pytest

from harness.cdc.pipeline import Pipeline, run_pipeline
from harness.cdc.postgres_source import PostgresSource
from harness.debezium import CONNECTORS
from harness.engines.base import SqlEngine
from harness.engines.duckdb import DuckDB
from harness.postgres import run_postgres
from harness.registry import Registry

SEED = int(os.environ.get("FRAZIL_TEST_SEED", "1"))


def change_rows(pipeline: Pipeline) -> None:
    pipeline.change_rows()


def add_columns_and_truncate(pipeline: Pipeline) -> None:
    pipeline.truncate_tables()
    pipeline.add_columns()


def delete_records_and_kill_frazil(pipeline: Pipeline) -> None:
    """The later updates need large values from rows that only the warehouse has."""
    pipeline.flush_and_delete_records()
    pipeline.change_rows()
    pipeline.node.crash_and_restart()


def alter_columns_and_truncate(pipeline: Pipeline) -> None:
    pipeline.save_connect_offsets()
    pipeline.change_rows()
    pipeline.truncate_tables()
    pipeline.change_default()
    pipeline.drop_column()
    pipeline.change_column_types()
    pipeline.rename_columns()


def kill_connect(pipeline: Pipeline) -> None:
    """The events of the previous step are sent again, with their older schemas."""
    pipeline.change_rows()
    pipeline.worker.crash_and_restart()


def expire_records_and_kill_frazil(pipeline: Pipeline) -> None:
    pipeline.wait_for_retention()
    pipeline.node.crash_and_restart()
    pipeline.change_rows()


STEPS = (
    change_rows,
    add_columns_and_truncate,
    delete_records_and_kill_frazil,
    alter_columns_and_truncate,
    kill_connect,
    expire_records_and_kill_frazil,
)


@pytest.fixture(scope="module")
def pipeline(registry: Registry, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Pipeline]:
    directory = tmp_path_factory.mktemp("debezium")
    # On the shared server, the replication slots would retain the log of every later test.
    with run_postgres() as postgres:
        source = PostgresSource(postgres.create_database())
        with run_pipeline(source, CONNECTORS, SEED, registry.url, directory) as running:
            yield running


@pytest.fixture(scope="module", autouse=True)
def differences_by_step(pipeline: Pipeline, duckdb: DuckDB) -> dict[str, list[str]]:
    """Runs the steps in order, and compares the tables in DuckDB after each."""
    engine, differences = duckdb.attach(pipeline.node.url), {}
    for step in STEPS:
        step(pipeline)
        differences[step.__name__] = pipeline.compare_tables(engine)
    return differences


@pytest.mark.parametrize("step_name", [step.__name__ for step in STEPS])
def test_latest_equals_the_source_after_each_step(
    differences_by_step: dict[str, list[str]], step_name: str
) -> None:
    differences = differences_by_step[step_name]
    assert not differences, "\n".join(differences)


def test_verify_finds_no_difference(pipeline: Pipeline) -> None:
    failures = pipeline.verify_tables()
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("engine_name", ["spark", "trino"])
def test_latest_equals_the_source_in_other_engines(
    pipeline: Pipeline, request: pytest.FixtureRequest, engine_name: str
) -> None:
    engine = request.getfixturevalue(engine_name).attach(pipeline.node.url)
    differences = pipeline.compare_tables(engine)
    assert not differences, "\n".join(differences)


def test_filters_select_the_same_rows_as_in_the_source(
    pipeline: Pipeline, sql_engine: SqlEngine
) -> None:
    """Engines skip files by their bounds, which must cover infinities, defaults and renames."""
    engine = sql_engine.attach(pipeline.node.url)
    conditions = [
        "expires_at < TIMESTAMP '2000-01-01 00:00:00'",
        "renewed_at > TIMESTAMP '2040-01-01 00:00:00'",
        "due_on < DATE '2010-01-01'",
        "tier = 'basic' AND credit = 1.25",
        "city = 'Graz'",
    ]
    table_names = [
        captured.name
        for captured in pipeline.captured_tables
        if captured.table.name == "accounts" and captured.connector.has_schemas
    ]
    for condition in conditions:
        output = pipeline.source.execute([f"SELECT id FROM accounts WHERE {condition}"])
        expected_ids = sorted(map(int, output.split()))
        for name in table_names:
            rows = engine.query(f"SELECT id FROM {engine.catalog}.latest.{name} WHERE {condition}")
            assert sorted(row["id"] for row in rows) == expected_ids, f"{name}: {condition}"

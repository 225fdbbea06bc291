"""With real Debezium on Postgres, `latest` equals the source database in a long workload."""

from pathlib import Path

from harness.cdc.postgres_source import PostgresSource
from harness.postgres import run_postgres
from harness.registry import Registry
from soak.change_rounds import run_change_rounds


def test_latest_equals_postgres_after_each_round(registry: Registry, tmp_path: Path) -> None:
    with run_postgres() as postgres:
        run_change_rounds(PostgresSource(postgres.create_database()), registry.url, tmp_path)

"""With real Debezium on MySQL, `latest` equals the source database."""

from pathlib import Path

from harness.cdc.mysql_source import MySqlSource
from harness.mysql import run_mysql
from harness.registry import Registry
from soak.change_rounds import run_change_rounds


def test_latest_equals_mysql_after_each_round(registry: Registry, tmp_path: Path) -> None:
    with run_mysql() as port:
        run_change_rounds(MySqlSource(port), registry.url, tmp_path)

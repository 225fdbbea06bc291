"""Rounds of changes and faults in a seeded order, for any source database.

FRAZIL_TEST_ROUNDS sets how many, and FRAZIL_TEST_SEED the statements and the faults.
"""

import os
from pathlib import Path
from random import Random

from harness.cdc.pipeline import Pipeline, run_pipeline
from harness.cdc.source import SourceDatabase
from harness.debezium import CONNECTORS
from harness.engines.base import SqlEngine
from harness.engines.duckdb import DuckDB
from harness.engines.spark import run_spark
from harness.engines.trino import format_catalog_properties, run_trino

ROUND_COUNT = int(os.environ.get("FRAZIL_TEST_ROUNDS", "30"))
SEED = int(os.environ.get("FRAZIL_TEST_SEED", "1"))


def run_change_rounds(source: SourceDatabase, registry_url: str, directory: Path) -> None:
    """Assert that `latest` equals `source` in DuckDB after each round, then in Spark and Trino."""
    with run_pipeline(source, CONNECTORS, SEED, registry_url, directory) as pipeline:
        url, random = pipeline.node.url, Random(SEED)
        duckdb = DuckDB(url, directory)
        schema_changes = [
            pipeline.add_columns,
            pipeline.change_column_types,
            pipeline.rename_columns,
            pipeline.change_default,
            pipeline.drop_column,
        ]
        rounds = sorted(random.choices(range(ROUND_COUNT), k=len(schema_changes)))
        for round_index in range(ROUND_COUNT):
            operations = [
                operation
                for operation, probability in [
                    (pipeline.truncate_tables, 0.3),
                    (pipeline.save_connect_offsets, 0.3),
                    (pipeline.flush_and_delete_records, 0.2),
                    (pipeline.node.crash_and_restart, 0.3),
                    (pipeline.worker.crash_and_restart, 0.2),
                ]
                if random.random() < probability
            ]
            random.shuffle(operations)
            operations += [
                change
                for change, index in zip(schema_changes, rounds, strict=True)
                if index == round_index
            ]
            print(f"round {round_index}: {[operation.__qualname__ for operation in operations]}")
            pipeline.change_rows()
            for operation in operations:
                operation()
                pipeline.change_rows()
            _assert_equals_source(pipeline, duckdb)

        pipeline.wait_for_retention()
        pipeline.node.crash_and_restart()
        _assert_equals_source(pipeline, duckdb)
        failures = pipeline.verify_tables()
        assert not failures, "\n".join(failures)
        with run_spark(url, directory) as spark:
            _assert_equals_source(pipeline, spark)
        with run_trino(format_catalog_properties(url), directory) as trino:
            _assert_equals_source(pipeline, trino)


def _assert_equals_source(pipeline: Pipeline, engine: SqlEngine) -> None:
    differences = pipeline.compare_tables(engine)
    assert not differences, "\n".join(differences)

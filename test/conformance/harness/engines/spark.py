"""Spark in local mode, with Iceberg's runtime."""

import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Self
from unittest.mock import patch

from pyspark.sql import DataFrameReader, SparkSession
from pyspark.sql.streaming.query import StreamingQuery

from harness.engines.base import (
    Row,
    Version,
    convert_from_arrow,
    format_sql_literal,
    sort_by_position,
)
from harness.process import JVM_OPTIONS
from harness.tools import get_tool_path


class Stream:
    """A streaming query that writes Parquet files to `output_directory`."""

    def __init__(
        self, query: StreamingQuery, reader: DataFrameReader, output_directory: str
    ) -> None:
        self._query, self._reader, self._output_directory = query, reader, output_directory

    def process_available_rows(self) -> None:
        """Return once the query is idle. Raise StreamingQueryException if it has failed."""
        self._query.processAllAvailable()

    def read_output(self) -> list[Row]:
        """Return the rows of every committed batch, those of earlier runs included."""
        written = self._reader.parquet(self._output_directory)
        return sort_by_position(convert_from_arrow(written.toArrow()))


class Spark:
    def __init__(self, session: SparkSession, catalog_url: str) -> None:
        self._session = session
        self._catalog = f"frazil_{uuid.uuid4().hex}"
        prefix = f"spark.sql.catalog.{self._catalog}"
        session.conf.set(prefix, "org.apache.iceberg.spark.SparkCatalog")
        session.conf.set(f"{prefix}.type", "rest")
        session.conf.set(f"{prefix}.uri", catalog_url)
        # The catalog cache retains a table until 30 s after its last use, even if it changes.
        session.conf.set(f"{prefix}.cache-enabled", "false")

    @property
    def catalog(self) -> str:
        return self._catalog

    def read_rows(self, table: str, where: str = "true", columns: str = "*") -> list[Row]:
        return self._select_rows(f"{table} WHERE {where}", columns)

    def read_rows_as_of(self, table: str, version: Version) -> list[Row]:
        unit = "TIMESTAMP" if isinstance(version, datetime) else "VERSION"
        return self._select_rows(f"{table} {unit} AS OF {format_sql_literal(version)}")

    def attach(self, catalog_url: str) -> Self:
        return type(self)(self._session, catalog_url)

    def count_rows(self, table: str) -> int:
        [(count,)] = self._session.sql(f"SELECT count(*) FROM {self._catalog}.{table}").collect()
        return int(count)

    def run_stream(self, table: str, directory: Path) -> list[Row]:
        """Run the stream checkpointed in `directory` until it is idle. Return all its output."""
        with self.start_stream(table, directory) as stream:
            stream.process_available_rows()
        return stream.read_output()

    @contextmanager
    def start_stream(self, table: str, directory: Path, columns: str = "*") -> Iterator[Stream]:
        """Start or resume the stream checkpointed in `directory`, and stop it on exit."""
        output = str(directory / "output")
        # Snapshots of these two kinds remove the rows of records that Kafka has deleted.
        skip_options = {
            f"streaming-skip-{kind}-snapshots": "true" for kind in ("delete", "overwrite")
        }
        source = self._session.readStream.options(**skip_options).table(f"{self._catalog}.{table}")
        source = source.selectExpr(*columns.split(", "))
        sink = source.writeStream.option("checkpointLocation", str(directory / "checkpoint"))
        query = sink.start(output, format="parquet")
        try:
            yield Stream(query, self._session.read.schema(source.schema), output)
        finally:
            query.stop()

    def query(self, sql: str) -> list[Row]:
        return convert_from_arrow(self._session.sql(sql).toArrow())

    def _select_rows(self, source: str, columns: str = "*") -> list[Row]:
        return sort_by_position(self.query(f"SELECT {columns} FROM {self._catalog}.{source}"))


def get_spark_environment() -> dict[str, str]:
    """Return the variables that select Spark's own JDK, since Spark 4.1 fails on Java 25."""
    return {"JAVA_HOME": str(get_tool_path("spark-jdk") / "lib" / "jvm")}


@contextmanager
def run_spark(
    catalog_url: str, directory: Path, *, jars: Sequence[str] = ("spark",)
) -> Iterator[Spark]:
    settings: dict[str, bool | float | int | str | None] = {
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(directory / "warehouse"),
        "spark.driver.extraClassPath": ":".join(f"{get_tool_path(name)}/*" for name in jars),
        "spark.driver.extraJavaOptions": " ".join(JVM_OPTIONS),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with patch.dict(os.environ, get_spark_environment()):
        session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    try:
        yield Spark(session, catalog_url)
    finally:
        session.stop()

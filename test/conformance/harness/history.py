"""Moves a table's rows to the warehouse, and reads them there without Frazil."""

from pathlib import Path

from confluent_kafka import OFFSET_END
from pyiceberg.table import StaticTable

from harness.engines.base import Row, convert_from_arrow, sort_by_position
from harness.engines.duckdb import connect_duckdb
from harness.frazil import Frazil
from harness.seaweedfs import Bucket
from harness.topics import Topic


def flush_and_empty_kafka(node: Frazil, topic: Topic) -> None:
    """Leave the rows of a one-partition `topic` only in the warehouse: not in Kafka or a cache."""
    node.run_table_command("flush", topic.name)
    topic.delete_records(before_offset=OFFSET_END)
    assert topic.consume() == []
    node.crash_and_restart()


def scan_with_duckdb(table_directory: str, bucket: Bucket, extension_directory: Path) -> list[Row]:
    with connect_duckdb(extension_directory) as connection:
        result = connection.execute(f"""
            CREATE SECRET (
                TYPE s3, KEY_ID '{bucket.key_id}', SECRET '{bucket.secret}',
                ENDPOINT '{bucket.address}', URL_STYLE 'path', USE_SSL false
            );
            SELECT * FROM iceberg_scan('{table_directory}');
        """)
        return sort_by_position(convert_from_arrow(result.to_arrow_table()))


def scan_with_pyiceberg(table_directory: str, bucket: Bucket) -> list[Row]:
    properties = {
        "s3.endpoint": bucket.endpoint,
        "s3.region": bucket.region,
        "s3.access-key-id": bucket.key_id,
        "s3.secret-access-key": bucket.secret,
    }
    table = StaticTable.from_metadata(table_directory, properties)
    return sort_by_position(convert_from_arrow(table.scan().to_arrow()))

"""Services and engines start once, and only if a selected test needs them."""

import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from typing import cast

import pytest

from harness.demo import Demo
from harness.engines.base import Engine, Normalizer, SqlEngine
from harness.engines.clickhouse import ClickHouse, normalize_empty_to_null, run_clickhouse
from harness.engines.duckdb import DuckDB
from harness.engines.polars import Polars
from harness.engines.pyiceberg import PyIceberg
from harness.engines.spark import Spark, run_spark
from harness.engines.trino import Trino, format_catalog_properties, run_trino
from harness.environment import configure_process
from harness.frazil import Frazil, run_frazil
from harness.kafka import run_kafka
from harness.postgres import Postgres, run_postgres
from harness.registry import Registry, run_registry
from harness.seaweedfs import Bucket, run_seaweedfs
from harness.topics import Topic


def pytest_configure() -> None:
    configure_process()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items.sort(key=lambda item: item.get_closest_marker("late") is not None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Function,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Show the end of Frazil's log beside a failure."""
    report = yield
    if report.failed:
        for name, fixture in item.funcargs.items():
            if isinstance(fixture, Frazil | Demo):
                report.sections.append((f"log of {name}", fixture.process.read_log_tail()))
    return report


@pytest.fixture(scope="session")
def brokers() -> Iterator[str]:
    with run_kafka() as address:
        yield address


@pytest.fixture(scope="session")
def registry() -> Iterator[Registry]:
    with run_registry() as running:
        yield running


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    with run_postgres() as running:
        yield running


@pytest.fixture(scope="session")
def bucket(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Bucket]:
    with run_seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as running:
        yield running


@pytest.fixture(scope="session")
def frazil(
    brokers: str, registry: Registry, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Frazil]:
    """The node that the engines share. It serves the topics from create_shared_topic."""
    flags = [
        f"--brokers={brokers}",
        f"--registry={registry.url}",
        "--topics=shared*",
        "--snapshot-interval=1s",
    ]
    with run_frazil(tmp_path_factory.mktemp("frazil"), flags) as node:
        yield node


@pytest.fixture(scope="session")
def create_shared_topic(brokers: str, registry: Registry, frazil: Frazil) -> Callable[[int], Topic]:
    """Creates a topic with `partition_count` partitions, after the shared node has started."""

    def create_topic(partition_count: int) -> Topic:
        topic = Topic(brokers, registry.url, f"shared_{uuid.uuid4().hex[:12]}")
        topic.create(partition_count)
        return topic

    return create_topic


@pytest.fixture(scope="session")
def make_private_topic(brokers: str, registry: Registry) -> Callable[[], Topic]:
    """Returns a `Topic`, not yet created, that the shared node does not serve."""
    return lambda: Topic(brokers, registry.url, f"own_{uuid.uuid4().hex[:12]}")


@pytest.fixture
def topic(make_private_topic: Callable[[], Topic]) -> Iterator[Topic]:
    """A topic, not yet created, that only this test's own node serves."""
    with closing(make_private_topic()) as private_topic:
        yield private_topic


@pytest.fixture
def start_node(
    brokers: str, registry: Registry, topic: Topic, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[..., Frazil]]:
    """Starts a node for the test's own topic. Keywords add or replace flags."""
    with ExitStack() as nodes:

        def start(**overrides: str) -> Frazil:
            settings = {
                "brokers": brokers,
                "registry": registry.url,
                "topics": topic.name,
                "snapshot_interval": "1s",
            } | overrides
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
            node = nodes.enter_context(run_frazil(tmp_path_factory.mktemp("node"), flags))
            # pytest shows what a teardown prints only if the test failed.
            nodes.callback(lambda: print(node.process.read_log_tail()))
            return node

        yield start


@pytest.fixture
def node(start_node: Callable[..., Frazil]) -> Frazil:
    """A node of the test's own, which it may kill."""
    return start_node()


@pytest.fixture(scope="session")
def duckdb(frazil: Frazil, tmp_path_factory: pytest.TempPathFactory) -> DuckDB:
    return DuckDB(frazil.url, tmp_path_factory.mktemp("duckdb"))


@pytest.fixture(scope="session")
def pyiceberg(frazil: Frazil) -> PyIceberg:
    return PyIceberg(frazil.url)


@pytest.fixture(scope="session")
def polars(frazil: Frazil) -> Polars:
    return Polars(frazil.url)


@pytest.fixture(scope="session")
def clickhouse(frazil: Frazil) -> Iterator[ClickHouse]:
    with run_clickhouse(frazil.url) as running:
        yield running


@pytest.fixture(scope="session")
def spark(frazil: Frazil, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Spark]:
    with run_spark(frazil.url, tmp_path_factory.mktemp("spark")) as running:
        yield running


@pytest.fixture(scope="session")
def trino(frazil: Frazil, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Trino]:
    with run_trino(
        format_catalog_properties(frazil.url), tmp_path_factory.mktemp("trino")
    ) as running:
        yield running


@pytest.fixture(
    scope="module", params=["duckdb", "pyiceberg", "polars", "clickhouse", "spark", "trino"]
)
def engine(request: pytest.FixtureRequest, frazil: Frazil) -> Engine:
    """Runs a test once with each engine, against the shared node."""
    return cast(Engine, request.getfixturevalue(request.param))


@pytest.fixture
def normalize(engine: Engine) -> Normalizer:
    return normalize_empty_to_null if isinstance(engine, ClickHouse) else lambda value: value


@pytest.fixture(params=["duckdb", "spark", "trino"])
def sql_engine(request: pytest.FixtureRequest, frazil: Frazil) -> SqlEngine:
    return cast(SqlEngine, request.getfixturevalue(request.param))

"""A standalone Kafka Connect worker that runs Debezium's connectors."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

import requests

from harness.kafka import build_java_command
from harness.process import LOOPBACK, Process, reserve_port
from harness.registry import APICURIO_API_PATH

Properties = Mapping[str, str]
SourceOffset = dict[str, Any]

_TIMEOUT_SECONDS = 60


class Encoding(Enum):
    JSON_WITH_SCHEMAS = auto()
    JSON_WITHOUT_SCHEMAS = auto()
    AVRO = auto()


@dataclass(frozen=True)
class Connector:
    """`name` is also the prefix of the connector's topics."""

    name: str
    encoding: Encoding
    toast_placeholder: str | None = None

    @property
    def has_schemas(self) -> bool:
        return self.encoding is not Encoding.JSON_WITHOUT_SCHEMAS

    def build_properties(self, registry_url: str) -> Properties:
        """Return the properties that do not depend on the source database."""
        properties = {
            "name": self.name,
            "topic.prefix": self.name,
            # The default skips truncates.
            "skipped.operations": "none",
            "poll.interval.ms": "50",
            # Without a schema, a precise decimal is base64 text with no scale.
            "decimal.handling.mode": "precise" if self.has_schemas else "string",
        }
        if self.toast_placeholder:
            properties["unavailable.value.placeholder"] = self.toast_placeholder
        for suffix, value in self._build_converter_properties(registry_url).items():
            properties[f"key.converter{suffix}"] = value
            properties[f"value.converter{suffix}"] = value
        return properties

    def _build_converter_properties(self, registry_url: str) -> Properties:
        if self.encoding is Encoding.AVRO:
            # Confluent's converter is not on Maven Central. These settings give its wire format.
            return {
                "": "io.apicurio.registry.utils.converter.AvroConverter",
                ".apicurio.registry.url": registry_url + APICURIO_API_PATH,
                ".apicurio.registry.auto-register": "true",
                ".apicurio.registry.as-confluent": "true",
                ".apicurio.registry.use-id": "contentId",
                ".apicurio.registry.headers.enabled": "false",
            }
        return {
            "": "org.apache.kafka.connect.json.JsonConverter",
            ".schemas.enable": str(self.has_schemas).lower(),
            ".replace.null.with.default": "false",
        }


CONNECTORS = (
    Connector("json", Encoding.JSON_WITH_SCHEMAS),
    Connector("schemaless", Encoding.JSON_WITHOUT_SCHEMAS),
    Connector("avro", Encoding.AVRO, toast_placeholder="(unchanged)"),
)


class ConnectWorker:
    """A worker whose source offsets survive a crash only as of the last `save_offsets`.

    By default Connect commits offsets once a minute, so a crash makes it send recent events again.
    This worker commits often, so that tests can see its progress. `crash_and_restart` restores the
    saved offsets, which gives the same redelivery without depending on timing.
    """

    def __init__(self, directory: Path, brokers: str, connectors: Sequence[Properties]) -> None:
        self._url = f"http://{LOOPBACK}:{reserve_port()}"
        self._log = directory / "connect.log"
        self._offsets_file = directory / "connect.offsets"
        self._saved_offsets = b""
        worker_properties = {
            "bootstrap.servers": brokers,
            "listeners": self._url,
            "plugin.discovery": "service_load",
            "key.converter": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
            "offset.storage.file.filename": str(self._offsets_file),
            "offset.flush.interval.ms": "100",
            # Records with a null key change partition after each batch of this many bytes.
            "producer.batch.size": "1024",
        }
        self._properties_files = [
            _write_properties(directory / "worker.properties", worker_properties),
            *(_write_properties(directory / f"{c['name']}.properties", c) for c in connectors),
        ]
        self._start()

    def save_offsets(self) -> None:
        """The connectors must be idle, because Connect does not write the file atomically."""
        self._saved_offsets = self._offsets_file.read_bytes()

    def crash_and_restart(self) -> None:
        self.process.kill()
        self._offsets_file.write_bytes(self._saved_offsets)
        self._start()

    def get_offset(self, connector_name: str) -> SourceOffset | None:
        """Return the source position up to which Kafka has acknowledged every record.

        Return None if there is none yet. Raise RuntimeError if the worker or its task has failed.
        """
        if not self.process.is_running():
            raise RuntimeError(f"Connect has exited:\n{self.process.read_log_tail()}")
        for task in self._get_resource(connector_name, "status").get("tasks", []):
            if task["state"] == "FAILED":
                raise RuntimeError(f"connector {connector_name} has failed: {task['trace']}")
        offsets = self._get_resource(connector_name, "offsets").get("offsets")
        return dict(offsets[0]["offset"]) if offsets else None

    def _get_resource(self, connector_name: str, resource: str) -> dict[str, Any]:
        """Return an empty dict while the worker or the connector is starting."""
        url = f"{self._url}/connectors/{connector_name}/{resource}"
        try:
            response = requests.get(url, timeout=_TIMEOUT_SECONDS)
        except requests.ConnectionError:
            return {}
        return dict(response.json()) if response.ok else {}

    def _start(self) -> None:
        command: list[str | Path] = [
            *build_java_command("512m", "debezium"),
            "org.apache.kafka.connect.cli.ConnectStandalone",
            *self._properties_files,
        ]
        self.process = Process(command, self._log)


@contextmanager
def run_connect_worker(
    directory: Path, brokers: str, connectors: Sequence[Properties]
) -> Iterator[ConnectWorker]:
    """Yield a worker that is still starting."""
    worker = ConnectWorker(directory, brokers, connectors)
    try:
        yield worker
    finally:
        worker.process.kill()


def _write_properties(path: Path, properties: Properties) -> Path:
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    return path

"""An in-memory schema registry that implements Confluent's REST API.

It serves a Protobuf schema in the form in which it was registered. Confluent's registry turns the
base64 descriptor that its Python serializer sends into .proto text; this one does not.

It also has the one request of Apicurio's API that Apicurio's Avro converter sends.
"""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from harness.process import LOOPBACK, reserve_port
from harness.subjects import SCHEMA_TYPES, Document, RegistryError, Schema, Subjects

APICURIO_API_PATH = "/apis/registry/v2"
_APICURIO_ARTIFACTS_PATH = f"{APICURIO_API_PATH}/groups/default/artifacts"


class Registry:
    """Its port and its schemas persist across `stop` and `start`, which simulate an outage."""

    def __init__(self) -> None:
        self._port = reserve_port()
        self._subjects = Subjects()
        self._server: _Server | None = None
        self.url = f"http://{LOOPBACK}:{self._port}"

    def start(self) -> None:
        self._server = _Server(self._port, self._subjects)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None


@contextmanager
def run_registry() -> Iterator[Registry]:
    registry = Registry()
    registry.start()
    try:
        yield registry
    finally:
        registry.stop()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port: int, subjects: Subjects) -> None:
        super().__init__((LOOPBACK, port), _Handler)
        self.subjects = subjects
        self.lock = threading.Lock()


class _Handler(BaseHTTPRequestHandler):
    """Responds over HTTP/1.0, so that no connection outlives a stopped registry."""

    server: _Server

    def do_GET(self) -> None:
        self._handle_request()

    def do_POST(self) -> None:
        self._handle_request()

    def do_DELETE(self) -> None:
        self._handle_request()

    def log_message(self, format: str, *args: object) -> None:  # noqa: A002
        """Suppress the request log."""

    def _handle_request(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        try:
            with self.server.lock:
                status, response = 200, self._build_response(body)
        except RegistryError as error:
            status = int(str(error.code)[:3])
            response = {"error_code": error.code, "message": str(error)}
        content = json.dumps(response).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def _build_response(self, body: Document) -> object:
        if self.command == "POST" and urlsplit(self.path).path == _APICURIO_ARTIFACTS_PATH:
            subject = self.headers["X-Registry-ArtifactId"]
            return _register_artifact(self.server.subjects, subject, body)
        return _route_request(self.server.subjects, self.command, self.path, body)


def _register_artifact(subjects: Subjects, subject: str, avro_schema: Document) -> Document:
    """Register `avro_schema` under `subject`, and return Apicurio's artifact metadata."""
    version = subjects.register(subject, Schema.parse({"schema": json.dumps(avro_schema)}))
    return {
        "id": subject,
        "type": "AVRO",
        "version": str(version.number),
        "globalId": version.schema_id,
        "contentId": version.schema_id,
    }


def _route_request(subjects: Subjects, method: str, target: str, body: Document) -> object:
    url = urlsplit(target)
    # Splitting before unescaping lets a subject contain slashes, if the client escaped them.
    path = [unquote(part) for part in url.path.strip("/").split("/")]
    flags = {name for name, value in parse_qsl(url.query) if value.lower() == "true"}
    deleted, permanent = "deleted" in flags, "permanent" in flags

    match method, path:
        case "GET", ["schemas", "types"]:
            return SCHEMA_TYPES
        case "GET", ["schemas", "ids", schema_id]:
            return subjects.find_by_id(schema_id)[0].schema.to_document()
        case "GET", ["schemas", "guids", guid]:
            return subjects.find_by_guid(guid)[0].schema.to_document()
        case "GET", ["schemas", "ids", schema_id, "subjects"]:
            return [v.subject for v in subjects.find_by_id(schema_id) if deleted or not v.deleted]
        case "GET", ["schemas", "ids", schema_id, "versions"]:
            return [
                {"subject": version.subject, "version": version.number}
                for version in subjects.find_by_id(schema_id)
                if deleted or not version.deleted
            ]
        case "GET", ["subjects"]:
            return subjects.list_subjects(deleted)
        case "GET", ["subjects", subject, "versions"]:
            return [version.number for version in subjects.list_versions(subject, deleted)]
        case "GET", ["subjects", subject, "versions", number]:
            return subjects.get_version(subject, number, deleted).to_document()
        case "GET", ["subjects", subject, "versions", number, "referencedby"]:
            return [
                v.schema_id for v in subjects.list_referrers(subjects.get_version(subject, number))
            ]
        case "POST", ["subjects", subject]:
            return subjects.lookup(subject, Schema.parse(body), deleted).to_document()
        case "POST", ["subjects", subject, "versions"]:
            return subjects.register(subject, Schema.parse(body)).to_document()
        case "DELETE", ["subjects", subject]:
            return subjects.delete_subject(subject, permanent)
        case "DELETE", ["subjects", subject, "versions", number]:
            return subjects.delete_version(subject, number, permanent)
    raise RegistryError(404, "HTTP 404 Not Found")

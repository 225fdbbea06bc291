"""A real S3 server: SeaweedFS, with one bucket and one pair of keys."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyarrow.fs import FileSelector, S3FileSystem

from harness.process import LOOPBACK, Process, reserve_port
from harness.tools import get_tool_path


@dataclass(frozen=True)
class Bucket:
    address: str
    name: str = "lake"
    region: str = "us-east-1"
    key_id: str = "conformance"
    secret: str = "conformance-secret"

    @property
    def endpoint(self) -> str:
        return f"http://{self.address}"

    def format_warehouse_url(self, prefix: str) -> str:
        options = f"endpoint={self.endpoint}&use_path_style=true&region={self.region}"
        return f"s3://{self.name}/{prefix}?{options}"

    def get_environment(self) -> dict[str, str]:
        return {"AWS_ACCESS_KEY_ID": self.key_id, "AWS_SECRET_ACCESS_KEY": self.secret}

    def create_client(self) -> S3FileSystem:
        return S3FileSystem(
            endpoint_override=self.endpoint,
            region=self.region,
            access_key=self.key_id,
            secret_key=self.secret,
            allow_bucket_creation=True,
        )

    def list_objects(self, location: str) -> set[str]:
        """Return the names of the objects in the directory at the s3:// URL `location`."""
        selector = FileSelector(location.removeprefix("s3://"))
        return {info.base_name for info in self.create_client().get_file_info(selector)}


@contextmanager
def run_seaweedfs(directory: Path) -> Iterator[Bucket]:
    port = reserve_port()
    bucket = Bucket(f"{LOOPBACK}:{port}")
    identity = {
        "name": bucket.key_id,
        "credentials": [{"accessKey": bucket.key_id, "secretKey": bucket.secret}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = [
        f"-dir={directory}",
        f"-ip={LOOPBACK}",
        f"-ip.bind={LOOPBACK}",
        "-master.telemetry=false",
        "-master.peers=none",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=32",
        "-volume.minFreeSpace=0",
        "-filer.localSocket=filer.sock",
        "-s3",
        "-s3.config=s3.json",
        "-s3.localSocket=s3.sock",
        f"-s3.port={port}",
        "-s3.port.iceberg=0",
        *(f"-{part}.port={reserve_port()}" for part in ("master", "volume", "filer")),
        *(f"-{part}.port.grpc={reserve_port()}" for part in ("master", "volume", "filer", "s3")),
    ]
    server = Process(
        [get_tool_path("seaweedfs") / "bin" / "weed", "server", *flags], directory / "weed.log"
    )
    try:
        server.wait_until_ready(lambda: _is_writable(bucket))
        yield bucket
    finally:
        server.kill()


def _is_writable(bucket: Bucket) -> bool:
    client = bucket.create_client()
    try:
        client.create_dir(bucket.name)
        with client.open_output_stream(f"{bucket.name}/ready") as probe:
            probe.write(b"ready")
    except OSError:
        return False
    return True

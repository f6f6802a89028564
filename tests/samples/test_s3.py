"""Inputs in a real S3 server on loopback, behind a relay that can drop connections."""

import json
import shutil
import socket
import socketserver
import subprocess
import threading
from contextlib import suppress

import fsspec
import httpx
import pytest
from programs import free_ports, needed, running, until

from openset.modalities.registry import FileSelector
from openset.samples import remote
from openset.samples.inputs import find_inputs

PORTS = [
    f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
]


class Relay(socketserver.BaseRequestHandler):
    """Cuts off an answer midway if it holds ``mark``, as long as ``drops`` last."""

    def handle(self):
        server = self.server
        with socket.create_connection(server.target) as store, suppress(OSError):
            threading.Thread(target=self.forward, args=[store], daemon=True).start()
            while chunk := store.recv(2**16):
                if server.drops and server.mark in chunk:
                    server.drops -= 1
                    self.request.sendall(chunk[: chunk.index(server.mark) + 20])
                    break
                self.request.sendall(chunk)
            self.request.shutdown(socket.SHUT_RDWR)

    def forward(self, store):
        with suppress(OSError):
            while chunk := self.request.recv(2**16):
                store.sendall(chunk)


@pytest.fixture(scope="module")
def relay(tmp_path_factory, photos):
    folder, ports = tmp_path_factory.mktemp("s3"), free_ports(len(PORTS))
    user = {
        "name": "t",
        "credentials": [{"accessKey": "t", "secretKey": "t"}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = [needed(shutil.which("weed"), "SeaweedFS"), "server", "-s3", f"-dir={folder}"]
    command += [f"-{name}={port}" for name, port in zip(PORTS, ports, strict=True)]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.config=s3.json", "-s3.port.iceberg=0"]
    command += ["-master.volumeSizeLimitMB=16", "-volume.max=30", "-master.telemetry=false"]
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay)
    server.target, server.drops, server.daemon_threads = ("127.0.0.1", ports[0]), 0, True
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{ports[0]}/healthz", trust_env=False)

    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    with running(*command, cwd=folder, **quiet), pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_address[1]}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "t")
        until(answers)
        server.store = fsspec.filesystem("s3", use_listings_cache=False)
        server.store.mkdir("parts")
        server.store.put(str(photos), "parts/my photos", recursive=True)
        yield server
    server.shutdown()


def scores(result):
    return [(row["path"].split("test/")[1], row["label"], row["novelty"]) for row in result.rows]


def test_a_store_does_what_a_folder_does(relay, openset, model_file, photos, tiny, tmp_path):
    assert openset("fit", "s3://parts/my photos/train/", "-o", tmp_path / "m", *tiny).status == 0
    far = openset("predict", tmp_path / "m", "s3://parts/my photos/test")
    assert scores(far) == scores(openset("predict", model_file, photos / "test"))
    assert far.rows[0]["path"] == "s3://parts/my photos/test/blue/00.png"
    relay.store.pipe("parts/list.csv", b"path\nmy photos/test/red/00.png\ns3://parts/absent.png\n")
    rows = openset("predict", model_file, "s3://parts/list.csv").rows
    assert [row["error"] or row["label"] for row in rows] == [
        "no such object; check the path",
        "red",
    ]


def test_a_listing_of_several_pages_survives_a_dropped_connection(relay):
    names = [f"parts/many/{number:04}.png" for number in range(1100)]
    relay.store.pipe(dict.fromkeys([*names, "parts/many/.hidden/a.png", "parts/many2/b.png"], b""))
    relay.mark, relay.drops = b"many/1050.png", 1
    assert find_inputs(["s3://parts/many"], FileSelector()).sources == [
        f"s3://{name}" for name in names
    ]
    assert not relay.drops


def test_a_dropped_download_is_tried_again(relay, openset, model_file, photos):
    relay.mark, relay.drops = b"\x89PNG", 3
    far = openset("predict", model_file, "s3://parts/my photos/test")
    assert scores(far) == scores(openset("predict", model_file, photos / "test"))
    assert not relay.drops


def test_a_store_that_stays_away_stops_the_run(relay, openset, model_file, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_PAUSES", (0,))
    monkeypatch.setattr(relay.store, "retries", 1)
    arguments = ["predict", model_file, "s3://parts/my photos/test/red", "-o", tmp_path / "v.csv"]
    relay.mark, relay.drops = b"\x89PNG", -1
    openset(*arguments).refused("cannot reach s3://parts/")
    relay.drops = 0
    assert openset(*arguments, "--resume").status == 0
    openset("predict", model_file, "s3://no-bucket/x").refused("s3://no-bucket/x")
    openset("predict", model_file, "nonsense://x").refused("cannot open nonsense://")

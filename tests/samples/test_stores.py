"""Hosts, escapes and secrets in locations, with web and FTP servers on loopback."""

import socket
import socketserver
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest

from openset.base.errors import OpensetError, UnreadableError
from openset.modalities.graph.reading import read_graph
from openset.modalities.registry import FileSelector
from openset.samples import remote
from openset.samples.files import suffix_of
from openset.samples.folders import find_classes
from openset.samples.inputs import find_inputs

CLASSES = ["50% off", "C#", "a+b", "café", "good parts"]
SIGNED = "?sig=a%2Fb%3Ac%7E%2c+d/e.f%3D&to=%41"


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_PAUSES", ())
    for name in CLASSES:
        (tmp_path / "my set" / name).mkdir(parents=True)
        (tmp_path / "my set" / name / "1 #2.png").write_text(name, "utf-8")
    (tmp_path / "signed").mkdir()
    (tmp_path / "signed/a.jpg").write_text("picture")
    (tmp_path / "signed/calls.edges").write_text("a b\nb c\n")
    (tmp_path / "signed/my list.csv").write_text("path\nb.jpg\n")
    return tmp_path


class Web(SimpleHTTPRequestHandler):
    def send_head(self):
        if self.path == "/moved.jpg":
            self.send_response(302)
            self.send_header("Location", f"/signed/a.jpg{SIGNED}")
            return self.end_headers()
        if self.path.startswith("/busy"):
            return self.send_error(503)
        if self.path.startswith("/signed") and not self.path.endswith(SIGNED):
            return self.send_error(403)
        return super().send_head()

    def log_message(self, *_):
        pass


@pytest.fixture
def web(folder):
    with running(ThreadingHTTPServer(("127.0.0.1", 0), partial(Web, directory=folder))) as host:
        yield f"http://{host}"


class Ftp(socketserver.StreamRequestHandler):
    """As much of FTP as listing and downloading take. The password is 'p@ss'."""

    def handle(self):
        with socket.create_server(("127.0.0.1", 0)) as self.passive:
            self.say("220 ready")
            for line in self.rfile:
                verb, _, argument = line.decode().rstrip("\r\n").partition(" ")
                self.say(self.answer(verb, argument))

    def say(self, words):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.wfile.write(f"{words}\r\n".encode())

    def answer(self, verb, argument):
        if verb == "PASV":
            return "227 (127,0,0,1,{},{})".format(*divmod(self.passive.getsockname()[1], 256))
        if verb == "PASS":
            return "230 welcome" if argument == "p@ss" else "530 wrong"
        if verb not in ("MLSD", "RETR"):
            return "331 go on" if verb == "USER" else "200 done"
        path = self.server.folder / argument.lstrip("/")
        with self.passive.accept()[0] as data:
            if not path.exists():
                return "550 missing"
            self.say("150 sending")
            data.sendall(path.read_bytes() if verb == "RETR" else self.listing(path))
        return "226 sent"

    def listing(self, path):
        kinds = {each.name: "dir" if each.is_dir() else "file" for each in path.iterdir()}
        return "".join(f"type={kind};size=1; {name}\r\n" for name, kind in kinds.items()).encode()


@pytest.fixture
def ftp(folder):
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Ftp)
    server.folder, server.daemon_threads = folder, True
    with running(server) as host:
        yield f"ftp://me:p%40ss@{host}"


def check_classes(location):
    found = find_classes(location, FileSelector())
    assert sorted(found.classes) == CLASSES
    assert [remote.content_of(each).decode() for each in found.sources] == [*found.label_names]


@pytest.mark.parametrize("path", ["my set", "my%20set/"])
def test_a_web_servers_classes_have_their_own_names(path, web):
    check_classes(f"{web}/{path}")
    assert [*find_classes(f"{web}/my%20set/caf%C3%A9/", FileSelector()).classes] == ["café"]


def test_an_ftp_location_keeps_its_host_and_login(ftp):
    check_classes(f"{ftp}/my set")
    with pytest.raises(UnreadableError, match="no such object"):
        remote.content_of(f"{ftp}/none.png")
    with pytest.raises(OpensetError, match=r"list ftp://127.0.0.1:\d+/x: permission denied"):
        remote.objects_under(ftp.replace("p%40ss", "wrong") + "/x")


def test_stores_without_a_host(folder):
    check_classes(f"file://{folder.as_posix()}/my set")
    fsspec.filesystem("memory").pipe("/stores/why?.png", b"x")
    assert remote.objects_under("memory://stores") == ["memory://stores/why?.png"]
    assert remote.content_of("memory://stores/why?.png") == b"x"
    fsspec.filesystem("memory").rm("/stores", recursive=True)


def test_a_signed_address_is_sent_as_it_is_and_known_by_its_suffix(web):
    picture = f"{web}/signed/a.jpg{SIGNED}"
    assert suffix_of(picture) == ".jpg"
    assert [*find_inputs([picture], FileSelector()).ids] == [picture]
    assert remote.content_of(picture) == remote.content_of(f"{web}/moved.jpg") == b"picture"
    assert read_graph(f"{web}/signed/calls.edges{SIGNED}").size == 3
    listed = find_classes(f"{web}/signed/my list.csv{SIGNED}", FileSelector())
    assert [*listed.ids] == [f"{web}/signed/b.jpg"]
    assert [*listed.classes] == ["my list"]


@pytest.mark.parametrize("path", ["busy.jpg", "signed/a.jpg", "signed/"])
def test_no_message_holds_a_secret(path, web):
    with pytest.raises(OpensetError, match=f"{web}/{path}: ") as refusal:
        remote.objects_under(f"{web.replace('//', '//secret:secret@')}/{path}?sig=secret")
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("https://me:pw@host:8/a.jpg?sig=x/y@z&e=1#token=t", "https://host:8/a.jpg"),
        ("HTTP://token@[::1]:80/a@2x.png?token", "HTTP://[::1]:80/a@2x.png"),
        ("https://host/table.csv?sig=x#12", "https://host/table.csv#12"),
        ("ftp://me@mail.test:p@ss@host/a", "ftp://host/a"),
        ("ftp://me:p/a?s#s@host/a", "ftp://host/a"),
        ("abfs://box@account.test/a.png?sv=1&sig=x", "abfs://box@account.test/a.png"),
        ("zip://a.png::sftp://me:pw@host/b.zip", "zip://a.png::sftp://host/b.zip"),
        ("simplecache::https://host/a?sig=x::y", "simplecache::https://host/a"),
    ],
)
def test_secrets_are_removed(given, shown):
    assert remote.without_secrets(given) == shown


@pytest.mark.parametrize(
    "name",
    [
        *("", "#3", "photos/me:pw@a.png?x=1", r"C:\photos\a@b.png", "C://me@a.png"),
        *("s3://box/why?.png", "s3://box/a::b@2x.npz#7", "http://host:80/a@b", "file:///a:b@c"),
    ],
)
def test_other_names_stay_as_they_are(name):
    assert remote.without_secrets(name) == name

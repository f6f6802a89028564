"""The app, served from a thread of the test's own process, and asked as its page asks."""

import threading
from collections import Counter
from contextlib import contextmanager

import httpx
import numpy as np
from made_up import picture
from PIL import Image

from openset.base import progress
from openset.executors.executor import LocalExecutor
from openset.model.config import Config
from openset.web.app.places import Root
from openset.web.app.server import AppServer
from openset.web.app.workspace import Workspace


class App:
    def __init__(self, server, workspace, client):
        self.url = server.url
        self.root = workspace.root.path
        self.workspace = workspace
        self.client = client

    def status(self):
        return self.client.get("status").json()

    def own(self, route):
        return f"projects/{self.workspace.session.project.id}/{route}"

    def post(self, route, **body):
        """Send a request about the open project, and do not wait for its work."""
        return self.client.post(self.own(route), json=body)

    def settled(self):
        session = self.workspace.session
        with session.lock:
            assert session.lock.wait_for(lambda: not session.worker.is_busy, timeout=90)
        return self.status()

    def do(self, route, /, **body):
        """Send a request about the open project, and give the status once its work is done."""
        response = self.post(route, **body)
        assert response.status_code == 200, response.text
        return self.settled()

    def start(self, folder, way="kinds", **choices):
        body = {"way": way, "folder": folder, "choices": choices}
        self.client.post("start", json=body).raise_for_status()
        return self.settled()

    def answer(self, name, label, faulty=False):
        """Answer those photos of the last open batch whose names hold ``name``."""
        photos = [each["id"] for each in self.view()["photos"] if name in each["name"]]
        return self.do("act", do="answer", photos=photos, label=label, faulty=faulty)

    def view(self, batch=None):
        return self.client.get("overview" if batch is None else f"overview/{batch}").json()

    def labels(self, batch=None):
        """Give the label that the screen shows for each photo, by its name."""
        view = self.view(batch)

        def label_of(photo):
            flagged = "flaggedFrom" in photo and photo["flaggedFrom"] <= view["slider"]["step"]
            guess = "unknown" if flagged else photo.get("closest")
            return photo.get("answer") or photo.get("settled") or guess

        return {photo["name"]: label_of(photo) for photo in view["photos"]}

    def taught(self):
        return Counter(photo.get("answer") for photo in self.view(0)["photos"])

    def saved(self, kind, path, batch=0):
        response = self.post("save", kind=kind, batch=batch)
        assert response.status_code == 200, response.text
        path.write_bytes(response.content)
        return path

    def open_model(self, path):
        headers = {"Content-Type": "application/octet-stream"}
        self.client.post(f"model/{path.name}", content=path.read_bytes(), headers=headers)
        return self.settled()


@contextmanager
def served(root, tiny, cache=True):
    """``tiny`` has the flags that choose a backbone."""
    config = Config(backbone=str(tiny[1]), size=tiny[3])
    workspace = Workspace(Root(root), config, LocalExecutor.on("cpu", cache=cache))
    with workspace.running(), AppServer(workspace, 0) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client:
                app = App(server, workspace, client)
                app.settled()
                yield app
        finally:
            server.shutdown()


def shoot(folder, kinds, seed):
    """Save a photo of each kind, under the names that a camera gives each day anew."""
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    for number, kind in enumerate(kinds):
        Image.fromarray(picture(kind, rng)).save(folder / f"IMG_{number}.bmp")


def files_in(folder):
    """Name the visible files below a folder."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(path.as_posix() for path in paths if not path.name.startswith("."))


@contextmanager
def held(monkeypatch, target, name):
    """Keep a function waiting, where it can be cancelled. Yield an event for its first call."""
    waiting = threading.Event()
    released = threading.Event()
    function = getattr(target, name)

    def slow(*arguments, **options):
        with progress.task("Waiting") as advance:
            waiting.set()
            while not released.wait(0.01):
                advance()
        return function(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(target, name, slow)
        try:
            yield waiting
        finally:
            released.set()

"""watch on videos made from portraits: the enrolled person sits down, and then another.

faces.py orl-faces [PEOPLE]

Each photograph is held for a second, and sways a little. A person is enrolled from the five in
train/. The watched video has their five in test/, and then those of each other person in turn.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from PIL import Image
from tasks import show

from openset.executors.executor import LocalExecutor
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.monitoring.evidence import Evidence
from openset.samples.folders import find_classes
from openset.workflows.fit import fit
from openset.workflows.watch.events import PATIENCE, changes
from openset.workflows.watch.sources import Moment

FPS = 5
SWITCH = 5.0  # seconds of the owner, who is followed by as many of a stranger
SOON = 2.0
ROWS = (  # enrolled from, augment, and alarms an hour or else None to count frames
    ("video", False, 10),
    ("video", True, None),
    *(("video", True, rate) for rate in (60, 10, 1)),
    ("photographs", False, None),
    ("photographs", False, 10),
    ("photographs", True, 10),
)


def film(path, photos, rng):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", rate=FPS, width=184, height=224)
        for photo in photos:
            still = Image.open(photo).convert("RGB").resize((200, 240))
            for angle, *shift in rng.normal(0, 0.5, (FPS, 3)).cumsum(axis=0):
                moved = still.rotate(angle, Image.Resampling.BILINEAR, translate=shift)
                container.mux(stream.encode(av.VideoFrame.from_image(moved.crop((8, 8, 192, 232)))))
        container.mux(stream.encode())
    return find_classes(str(path), FileSelector())


def outcome(verdicts, evidence):
    """The owner's time under alarm and alarms; whether a stranger was caught soon, and at all."""
    stream = [(Moment(n, n / FPS, ""), verdict) for n, verdict in enumerate(verdicts)]
    alarm = np.zeros(len(stream), bool)
    for event in changes(stream, PATIENCE, evidence):
        alarm[event["frame"] :] = event["is_unknown"]
    own, other = np.split(alarm, [int(SWITCH * FPS)])
    alarms = (np.diff(own, prepend=0) > 0).sum()
    caught = other[PATIENCE - 1 : int(SOON * FPS)].any(), other[PATIENCE - 1 :].any()
    return own.mean(), alarms, *caught


def main(data, count=40):
    people = sorted(path.name for path in Path(data, "train").iterdir())[: int(count)]
    rng, executor = np.random.default_rng(0), LocalExecutor.on("cpu", cache=True)
    results = {row: [] for row in ROWS}
    with TemporaryDirectory() as scratch:
        videos = {
            (part, name): film(
                Path(scratch, f"{part}-{name}.mp4"), sorted(Path(data, part, name).iterdir()), rng
            )
            for name in people
            for part in ("train", "test")
        }
        watched = {}
        for owner in people:
            photographs = find_classes(str(Path(data, "train", owner)), FileSelector())
            given, judged = {"video": videos["train", owner], "photographs": photographs}, {}
            for row in ROWS:
                if row[:2] not in judged:
                    model = fit(given[row[0]], Config(settings={"augment": row[1]}), executor)
                    watched = watched or {
                        name: [*model.encoder.encode(videos["test", name].sources, executor)]
                        for name in people
                    }
                    verdicts = {
                        name: [each.verdict for each in model.predict(frames, 0.05)]
                        for name, frames in watched.items()
                    }
                    judged[row[:2]] = model.calibration, verdicts.pop(owner), verdicts
                calibration, own, others = judged[row[:2]]
                evidence = row[2] and Evidence.of(calibration, row[2], augmented=row[1])
                results[row] += [outcome(own + other, evidence) for other in others.values()]
    show("From", "augment", "Asked an hour", "Owner under alarm", "Alarms", "Caught in 2 s", "5 s")
    for row, found in results.items():
        share, alarms, *caught = np.mean(found, axis=0)
        count = f"{alarms * len(people):.0f} in {SWITCH * len(people):.0f} s"
        show(*map(str, row), f"{share:.1%}", count, *(f"{each:.1%}" for each in caught))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__)

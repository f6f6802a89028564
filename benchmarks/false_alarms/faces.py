"""The false alarms of 'watch' on videos of faces, and how soon it sees a stranger.

The videos are made from portraits. Each photograph is held for a second, and sways a little. A
person is enrolled from their five photographs in train/, or from a video of those. The watched
video shows their five in test/, and then the five of a stranger. Every other person is the stranger
in turn. A row whose rate is None counts frames in a row, as --patience does. The H.264 encoder does
not repeat itself exactly, so the figures vary a little between runs.

It needs av, from openset's video extra, and a set like orl-faces with five and five pictures each.
"""

from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import numpy as np
from PIL import Image
from typer import Argument

from benchmarks.helpers.command_line import OneSet, command, require
from benchmarks.helpers.markdown import print_row
from benchmarks.helpers.protocols import FALSE_ALARM
from openset.executors.executor import LocalExecutor
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.monitoring.evidence import Evidence
from openset.samples.folders import find_classes
from openset.workflows.fit import fit
from openset.workflows.watch.events import PATIENCE, announce_changes
from openset.workflows.watch.sources import Moment

FRAMES_A_SECOND = 5
OWNER_SECONDS = 5.0  # the stranger then stays for as long
SOON = 2.0  # seconds after the stranger appears


class Enrolment(NamedTuple):
    """What a person's model is fitted to, and whether the pictures are augmented."""

    source: str
    augment: bool


# The rates of false alarms an hour that are asked of each enrolment. None counts frames instead.
RATES = {
    Enrolment("video", augment=False): (10,),
    Enrolment("video", augment=True): (None, 60, 10, 1),
    Enrolment("photographs", augment=False): (None, 10),
    Enrolment("photographs", augment=True): (10,),
}


class Viewing(NamedTuple):
    """What 'watch' did during one video of the owner and a stranger."""

    owner_share_under_alarm: float
    false_alarms: float
    caught_soon: np.bool
    caught_at_all: np.bool


def film(path, photos, rng):
    """Write a video in which each photograph sways for a second, and return its frames."""
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", rate=FRAMES_A_SECOND, width=184, height=224)
        for photo in photos:
            still = Image.open(photo).convert("RGB").resize((200, 240))
            for angle, right, down in rng.normal(0, 0.5, (FRAMES_A_SECOND, 3)).cumsum(axis=0):
                moved = still.rotate(angle, Image.Resampling.BILINEAR, translate=(right, down))
                frame = av.VideoFrame.from_image(moved.crop((8, 8, 192, 232)))
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return find_classes(str(path), FileSelector())


def watch(verdicts, evidence):
    """Return the Viewing for the verdicts on the owner's frames, followed by a stranger's."""
    stream = [
        (Moment(frame, frame / FRAMES_A_SECOND, ""), verdict)
        for frame, verdict in enumerate(verdicts)
    ]
    is_alarm = np.zeros(len(stream), bool)
    for event in announce_changes(stream, PATIENCE, evidence):
        is_alarm[event["frame"] :] = event["is_unknown"]
    on_owner, on_stranger = np.split(is_alarm, [int(OWNER_SECONDS * FRAMES_A_SECOND)])
    return Viewing(
        owner_share_under_alarm=on_owner.mean(),
        false_alarms=(np.diff(on_owner, prepend=0) > 0).sum(),
        caught_soon=on_stranger[PATIENCE - 1 : int(SOON * FRAMES_A_SECOND)].any(),
        caught_at_all=on_stranger[PATIENCE - 1 :].any(),
    )


def watch_everyone(data, people, scratch):
    """Return the Viewings of every owner with every stranger, by enrolment and rate."""
    rng = np.random.default_rng(0)
    executor = LocalExecutor.on("cpu", cache=True)
    videos = {}
    for name in people:
        for part in ("train", "test"):
            photos = sorted((data / part / name).iterdir())
            videos[part, name] = film(scratch / f"{part}-{name}.mp4", photos, rng)

    test_frames: dict[str, list] = {}
    viewings = defaultdict(list)
    for owner in people:
        sources = {
            "video": videos["train", owner],
            "photographs": find_classes(str(data / "train" / owner), FileSelector()),
        }
        for enrolment, rates in RATES.items():
            config = Config(settings={"augment": enrolment.augment})
            model = fit(sources[enrolment.source], config, executor)
            if not test_frames:  # every model encodes a frame alike, so the first does it for all
                for name in people:
                    frames = videos["test", name].sources
                    test_frames[name] = list(model.encoder.encode(frames, executor))
            verdicts = {
                name: [prediction.verdict for prediction in model.predict(encoded, FALSE_ALARM)]
                for name, encoded in test_frames.items()
            }
            on_owner = verdicts.pop(owner)
            for rate in rates:
                evidence = None
                if rate is not None:
                    evidence = Evidence.of(model.calibration, rate, augmented=enrolment.augment)
                for on_stranger in verdicts.values():
                    viewings[enrolment, rate].append(watch(on_owner + on_stranger, evidence))
    return viewings


@command(__doc__)
def main(
    data: OneSet,
    count: Annotated[int, Argument(metavar="PEOPLE", min=2, help="How many people.")] = 40,
) -> None:
    require("av")
    people = sorted(path.name for path in (data / "train").iterdir())[:count]
    with TemporaryDirectory() as scratch:
        viewings = watch_everyone(data, people, Path(scratch))
    print_row(
        "From", "augment", "Asked an hour", "Owner under alarm", "Alarms", "Caught in 2 s", "5 s"
    )
    for (enrolment, rate), results in viewings.items():
        mean = Viewing(*np.mean(results, axis=0))
        print_row(
            enrolment.source,
            str(enrolment.augment),
            str(rate),
            f"{mean.owner_share_under_alarm:.1%}",
            f"{mean.false_alarms * len(people):.0f} in {OWNER_SECONDS * len(people):.0f} s",
            f"{mean.caught_soon:.1%}",
            f"{mean.caught_at_all:.1%}",
        )

"""watch on videos made from portraits: the enrolled person sits down, and then another.

faces.py orl-faces [PEOPLE]

Each photograph is held for a second, and sways a little. Enrolment is a video of the five in
train/; the watched video has the five in test/, then five of the next person.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from PIL import Image
from processes import OPENSET

FPS, SWITCH = 10, 5.0


def film(path, photos, rng):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", rate=FPS, width=184, height=224)
        for photo in photos:
            still = Image.open(photo).convert("RGB").resize((200, 240))
            for angle, *shift in rng.normal(0, 0.5, (FPS, 3)).cumsum(axis=0):
                moved = still.rotate(angle, Image.Resampling.BILINEAR, translate=shift)
                container.mux(stream.encode(av.VideoFrame.from_image(moved.crop((8, 8, 192, 232)))))
        container.mux(stream.encode())


def outcome(events):
    """The owner's seconds under alarm and count of alarms, and the delay for the stranger."""
    early = [event for event in events if event["time"] < SWITCH]
    ends = [event["time"] for event in early[1:]] + [SWITCH] * bool(early)
    spans = [end - e["time"] for e, end in zip(early, ends, strict=True) if e["is_unknown"]]
    late = [e["time"] - SWITCH for e in events if e["time"] >= SWITCH and e["is_unknown"]]
    already = bool(early) and early[-1]["is_unknown"]
    return sum(spans), len(spans), 0 if already else min(late, default=np.inf), already


def main(data, count=40):
    people = sorted(path.name for path in Path(data, "train").iterdir())
    rng, results = np.random.default_rng(0), {}
    with TemporaryDirectory() as scratch:
        enrol, watched, model = (Path(scratch, name) for name in ("me.mp4", "desk.mp4", "model"))
        for owner, other in [*zip(people, [*people[1:], people[0]], strict=True)][: int(count)]:
            film(enrol, sorted(Path(data, "train", owner).iterdir()), rng)
            film(
                watched,
                [p for each in (owner, other) for p in sorted(Path(data, "test", each).iterdir())],
                rng,
            )
            subprocess.run([*OPENSET, "fit", enrol, "-o", model], capture_output=True, check=True)
            lines = subprocess.check_output(
                [*OPENSET, "watch", model, watched], stderr=subprocess.DEVNULL
            )
            results[owner] = outcome([*map(json.loads, lines.splitlines())])
    seconds, alarms, delays, already = np.array([*results.values()]).T
    print(f"{np.isfinite(delays).sum()} of {len(delays)} strangers caught")
    fresh = delays[already == 0]
    print(
        f"delay where no alarm stood: median {np.median(fresh):.1f} s, at most {fresh.max():.1f} s"
    )
    print(f"{alarms.sum():.0f} false alarms, for {(alarms > 0).sum()} of the owners")
    print(f"the alarm stood for {seconds.mean() / SWITCH:.0%} of the owners' time")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__)

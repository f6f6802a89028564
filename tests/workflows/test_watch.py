"""watch, and enrolling from a video."""

import json
import os
import shutil
import signal
import socket
import threading
import time
from types import SimpleNamespace

import av
import numpy as np
import pytest
from made_up import picture
from programs import OPENSET, running

from openset.base.errors import OpensetError
from openset.modalities.registry import FileSelector
from openset.model.file.reading import load_model
from openset.model.verdict import Verdict
from openset.samples import video
from openset.samples.folders import find_classes
from openset.samples.video import read_frames
from openset.workflows.watch.events import announce_changes
from openset.workflows.watch.sources import Moment, newest_frames


def film(path, frames, rotation=0, **flips):
    """Lossless, at ten frames a second."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("png", rate=10)
        stream.height, stream.width, stream.pix_fmt = *frames[0].shape[:2], "rgb24"
        if rotation or flips:
            stream.set_display_rotation(rotation, **flips)
        for frame in [*map(av.VideoFrame.from_ndarray, frames), None]:
            container.mux(stream.encode(frame))
    return path


def scenes(**counts):
    rng = np.random.default_rng(2)
    return [picture(kind.strip("_"), rng) for kind, count in counts.items() for _ in range(count)]


def events(text):
    return [(event["event"], event["frame"]) for event in map(json.loads, text.splitlines())]


@pytest.mark.parametrize("patience", [1, 2, 4])
def test_a_change_is_announced_when_it_has_lasted(patience):
    flags = (np.random.default_rng(patience).random(300) < 0.5).tolist()
    expected = []
    for end in range(patience, len(flags) + 1):
        recent = set(flags[end - patience : end])
        if len(recent) == 1 and recent != {expected[-1][1] if expected else None}:
            expected.append((end - 1, *recent))
    judged = [(Moment(n, n, ""), Verdict(is_unknown=flag)) for n, flag in enumerate(flags)]
    found = list(announce_changes(judged, patience))
    assert [(event["frame"], event["event"] == "unknown") for event in found] == expected
    assert {event["time"] - event["since"] for event in found} == {patience - 1}


def test_a_video_gives_its_changes_but_not_its_odd_frame(openset, model_file, tmp_path):
    video = film(tmp_path / "v.mov", scenes(red=8, stripes=1, red_=7, stripes_=10, blue=10))
    flags = "--false-alarm", 0.02
    result = openset("watch", model_file, video, *flags)
    assert events(result.out) == [("known", 2), ("unknown", 20), ("known", 28)]
    assert json.loads(result.out.splitlines()[1])["since"] == 1.6
    slower = openset("watch", model_file, video, "--fps", 5, *flags)
    assert events(slower.out) == [("known", 4), ("unknown", 20), ("known", 30)]


def test_a_rate_an_hour_is_for_videos(openset, model_file, tmp_path):
    video = film(tmp_path / "v.mov", scenes(red=8, stripes=20))
    result = openset("watch", model_file, video, "--alarms-per-hour", 0.5, "--patience", 6)
    assert events(result.out) == [("known", 5), ("unknown", 15)]
    openset("watch", model_file, tmp_path, "--alarms-per-hour", 1).refused("a video or a camera")


def test_drift_is_one_warning_beside_the_events(openset, model_file, tmp_path):
    frames = np.random.default_rng(0).permutation(scenes(red=20, green=20, blue=20))
    clear = openset("watch", model_file, film(tmp_path / "clear.mov", frames))
    dim = openset("watch", model_file, film(tmp_path / "dim.mov", frames // 2))
    assert (clear.err.count("drifted"), dim.err.count("drifted")) == (0, 1)
    assert events(dim.out) == [("unknown", 3)]


def test_a_phone_held_upright_is_shown_upright(tmp_path):
    (frame,) = scenes(stripes=1)
    (read,) = read_frames(str(film(tmp_path / "v.mov", [frame], rotation=-90)))
    np.testing.assert_array_equal(read.pixels(), np.rot90(frame, -1))


def test_a_live_source_is_never_waited_for():
    ended = threading.Event()

    def camera():
        yield from range(1000)
        ended.set()
        raise OpensetError("unplugged")

    batches, seen = newest_frames(camera(), 2), []
    seen += next(batches)
    assert ended.wait(60)
    with pytest.raises(OpensetError, match="unplugged"):
        seen.extend(frame for batch in batches for frame in batch)
    assert len(seen) <= 4
    assert seen[-1] == 999


def test_a_pipe_is_a_live_source(openset, model_file, tmp_path):
    content = film(tmp_path / "v.avi", scenes(stripes=12)).read_bytes()
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert events(openset("watch", model_file, pipe, "--patience", 1).out)[0][0] == "unknown"


def test_a_growing_folder_waits_for_a_half_written_file(model_file, photos, tmp_path):
    shutil.copy(photos / "train/red/00.png", tmp_path / "a.png")
    content = (photos / "test/stripes/00.png").read_bytes()
    with running(*OPENSET, "watch", model_file, tmp_path, "--patience", 1) as process:
        assert events(process.stdout.readline()) == [("known", 0)]
        with (tmp_path / "b.png").open("wb", buffering=0) as file:
            file.write(content[:999])
            assert "truncated" in process.stderr.readline()
            time.sleep(0.2)
            file.write(content[999:])
        event = json.loads(process.stdout.readline())
        assert (event["event"], event["path"]) == ("unknown", str(tmp_path / "b.png"))
        process.send_signal(signal.SIGTERM)
        assert "Judged 2 files" in process.stderr.read()
        assert process.wait() == 0


def test_enrolment_keeps_scenes_together(openset, tiny, tmp_path):
    (tmp_path / "people/ann").mkdir(parents=True)
    lengths = {"red": 9, "blue": 12, "green": 8, "red_": 13, "blue_": 8}
    video = film(tmp_path / "people/ann/v.mov", scenes(**lengths))
    found = find_classes(str(tmp_path / "people"), FileSelector())
    assert set(found.label_names) == {"ann"}
    assert np.unique(found.groups, return_counts=True)[1].tolist() == [*lengths.values()]
    assert openset("fit", video, "-o", tmp_path / "m", *tiny).status == 0
    model = load_model(tmp_path / "m")
    assert (model.classes, len(set(model.calibration.groups))) == (["v"], 5)
    assert model.is_augmented
    assert (
        openset("fit", video, "-o", tmp_path / "plain", *tiny, "--set", "augment=false").status == 0
    )
    assert not load_model(tmp_path / "plain").is_augmented
    assert "a guess from 5" in openset("watch", tmp_path / "m", video, "--alarms-per-hour", 1).err


def test_what_is_no_video_is_refused(openset, model_file, tmp_path):
    (tmp_path / "v.mp4").write_text("not a film")
    openset("watch", model_file, tmp_path / "v.mp4").refused("as a video")
    openset("watch", model_file, tmp_path / "absent.mp4").refused("no such video")
    film(tmp_path / "other.avi", scenes(red=3))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.avi\n")
    openset("watch", model_file, tmp_path / "list.mp4").refused("as a video")
    video = film(tmp_path / "v.mov", scenes(red=1))
    assert "openset watch" in openset("predict", model_file, video).rows[0]["error"]


def test_a_videos_sidecar_files_are_not_graphs(tmp_path):
    for name in ("ann", "bo"):
        (tmp_path / name).mkdir()
        film(tmp_path / name / "clip.mov", scenes(red=3))
        for sidecar in ("clip.json", "clip.info.json", "clip.txt"):
            (tmp_path / name / sidecar).write_text('{"edges": [[1, 2]]}')
    for folder, frames in ((tmp_path, 6), (tmp_path / "ann", 3)):
        found = find_classes(str(folder), FileSelector())
        assert ["clip.mov#" in name for name in found.ids] == [True] * frames


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("flip", ["hflip", "vflip"])
def test_a_mirrored_video_is_shown_as_a_player_shows_it(rotation, flip, tmp_path):
    (frame,) = scenes(red=1)
    (found,) = read_frames(str(film(tmp_path / "a.mov", [frame], rotation, **{flip: True})))
    expected = np.flip(np.rot90(frame, rotation // 90), int(flip == "hflip"))
    np.testing.assert_array_equal(found.pixels(), expected)


def test_a_camera_with_no_frame_yet_is_waited_for():
    def demux(stream):
        yield next(packets)
        if next(turns) < 2:
            raise av.error.BlockingIOError(35, "Resource temporarily unavailable")

    packets, turns = iter("abc"), iter(range(3))
    camera = SimpleNamespace(demux=demux, streams=SimpleNamespace(video=[0]))
    assert [*video._packets(camera)] == [*"abc"]


@pytest.mark.filterwarnings("ignore::openset.OpensetWarning")
def test_a_dropped_stream_is_joined_again_and_its_password_is_not_shown(tmp_path, monkeypatch):
    def serve():
        with server:
            for _ in range(2):
                with server.accept()[0] as connection:
                    connection.sendall((tmp_path / "a.mjpeg").read_bytes())

    with av.open(str(tmp_path / "a.mjpeg"), "w") as container:
        stream = container.add_stream("mjpeg", rate=25, width=48, height=40, pix_fmt="yuvj420p")
        for frame in scenes(red=30):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
    for name, seconds in (("_AFTER_END", 0.5), ("_BETWEEN_TRIES", 0.05)):
        monkeypatch.setattr(video, name, seconds)
    port = (server := socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    threading.Thread(target=serve, daemon=True).start()
    frames = [*read_frames(f"tcp://127.0.0.1:{port}")]
    assert [frame.number for frame in frames] == [*range(60)]
    assert (np.diff([frame.seconds for frame in frames]) > 0).all()
    with pytest.raises(OpensetError, match=r"rtsp://me:\*\*\*@127") as refusal:
        next(read_frames(f"rtsp://me:se@cret@127.0.0.1:{port}/a?password=secret"))
    assert "cret" not in str(refusal.value)

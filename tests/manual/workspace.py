"""Small made-up data under the names that the manual's examples use."""

import json
import shutil
from pathlib import Path

import av
import numpy as np
import pandas as pd
import torch
from made_up import picture, write_weights
from PIL import Image

from openset.cli import run

# The made-up kind of picture that stands for each of the manual's classes.
CLOTHES = {"hat": "red", "shoes": "green", "dress": "blue"}
PEOPLE = {"ana": "red", "ben": "green"}
# The backbones that the manual names, and the tiny networks that stand in for them.
BACKBONES = {"dinov2-small": "test_vit", "resnet18": "test_resnet"}


def write_backbones(folder):
    """A folder of weights that is named like a backbone is used in place of a download."""
    for name, architecture in BACKBONES.items():
        (folder / name).mkdir()
        write_weights(folder / name, architecture).rename(folder / name / "model.safetensors")
        (folder / name / "config.json").write_text(json.dumps({"architecture": architecture}))


def write_pictures(folder, rng):
    def save(name, kind):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(kind, rng)).save(folder / name)

    def fill(name, kinds, count):
        for number in range(count):
            save(f"{name}/{number}.jpg", kinds[number % len(kinds)])

    for name, kind in CLOTHES.items():
        fill(f"photos/{name}", [kind], 12)
        for other in ("labelled", "fresh", "train", "test"):
            fill(f"{other}/{name}", [kind], 7)
    for name, kind in PEOPLE.items():
        fill(f"people/{name}", [kind], 10)
    for name in ("new", "pile", "archive", "visitors", "others", "incoming"):
        fill(name, ["red", "green", "blue", "stripes"], 12)
    for name in ("wrong", "new-bags", "new-starter", "faults/crack", "labelled/other"):
        fill(name, ["stripes"], 10)
    for name, count in {"good": 20, "batch": 12, "labelled/good": 4, "more-good": 2}.items():
        fill(name, ["red"], count)
    fill("new-hats", ["red"], 2)
    for name in ("a.jpg", "b.jpg", "fine.jpg", "new.jpg"):
        save(name, "red")
    for name in ("cat.jpg", "odd1.jpg", "odd2.jpg", "missed.jpg", "31.jpg"):
        save(name, "stripes")
    shutil.copy(folder / "train/hat/0.jpg", folder / "test/hat/leaked.jpg")
    shutil.copy(folder / "photos/hat/0.jpg", folder / "photos/hat/copied.jpg")
    mask = np.zeros((40, 48), np.uint8)
    mask[:8, :8] = 255
    Image.fromarray(mask).save(folder / "mask.png")


def write_videos(folder, rng):
    for name, kind in {"me.mp4": "red", "desk.mp4": "stripes"}.items():
        with av.open(str(folder / name), "w") as video:
            stream = video.add_stream("mpeg4", rate=5, width=48, height=40)
            for _ in range(15):
                video.mux(stream.encode(av.VideoFrame.from_ndarray(picture(kind, rng), "rgb24")))
            video.mux(stream.encode())


def write_graphs(folder, rng):
    """Families of random call graphs, which differ in their number of functions."""
    functions = {"train/a": 10, "train/b": 40, "test/a": 10, "test/c": 160}
    places = {f"graphs/{name}": count for name, count in functions.items()}
    for place, count in {**places, "new-graphs": 40, "confirmed": 160}.items():
        (folder / place).mkdir(parents=True)
        for number in range(10):
            np.savetxt(
                folder / place / f"{number}.edgelist", rng.integers(count, size=(80, 2)), "%d"
            )


def write_tables(folder, rng):
    def readings(count):
        return pd.DataFrame({"speed": rng.normal(900, 20, count), "heat": rng.normal(70, 2, count)})

    readings(60).to_csv(folder / "readings.csv", index=False)
    readings(9).to_csv(folder / "today.csv", index=False)
    readings(9).to_excel(folder / "today.xlsx", index=False)
    pd.DataFrame({"embedding": [*rng.normal(size=(40, 32))]}).to_parquet(folder / "known.parquet")
    np.save(folder / "new.npy", rng.normal(size=(5, 32)))


def write_classifier(folder):
    """A network that names a picture's class by its strongest colour."""
    colours = ["red", "green", "blue"]
    naming = torch.nn.Linear(3, 3, bias=False)
    naming.weight.data = torch.eye(3)[[colours.index(CLOTHES[name]) for name in sorted(CLOTHES)]]
    network = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), naming)
    torch.onnx.export(network.eval(), (torch.zeros(1, 3, 224, 224),), verbose=False).save(
        folder / "net.onnx"
    )


def write_workspace():
    """Fill the working folder with all that a page may take for granted."""
    folder = Path()
    rng = np.random.default_rng(0)
    write_backbones(folder)
    write_pictures(folder, rng)
    write_videos(folder, rng)
    write_graphs(folder, rng)
    write_tables(folder, rng)
    write_classifier(folder)
    assert run(["fit", "photos", "-o", "shop.openset"]) == 0
    assert run(["fit", "good", "-o", "part.openset", "--method", "patch"]) == 0
    assert run(["audit", "photos", "-o", "REVIEWED.csv"]) == 0

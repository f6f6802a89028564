"""What differs on other machines, with stand-ins for the parts that this one lacks."""

import os
import subprocess
import tomllib
from pathlib import Path

import pytest
import torch
from programs import OPENSET

from openset import OpensetError, OpensetWarning
from openset.base.streams import cpu_quota
from openset.cli import expand_wildcards
from openset.encoders.pytorch.exactness import repeatable_cudnn
from openset.encoders.pytorch.layers import _AtLeast
from openset.executors import executor

ROOT = Path(__file__).parents[1]


def test_the_light_install_lacks_only_what_training_needs():
    full, light = (
        tomllib.loads((ROOT / f"{d}/pyproject.toml").read_text())["project"] for d in (".", "lite")
    )
    lacked = {each.partition(">")[0] for each in {*full["dependencies"]} ^ {*light["dependencies"]}}
    assert lacked == {"imagecodecs", "matplotlib", "onnxscript", "timm", "torch", "torchvision"}
    del full["optional-dependencies"]["dev"]
    assert full["optional-dependencies"] == light["optional-dependencies"]


def test_predicting_leaves_nothing_in_the_home_folder(model_file, photos, tmp_path):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_", "CI"))}
    command = [*OPENSET, "predict", model_file, photos / "test/red/00.png"]
    subprocess.run(command, env=kept | {"HOME": str(tmp_path)}, check=True)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
    ],
)
def test_a_containers_quota_is_read(files, cores, tmp_path):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cores


def test_wildcards_are_expanded_and_other_words_stay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("[b] 2.jpg", "[b] 1.jpg", "b"):
        Path(name).touch()
    assert expand_wildcards(["[b]", "[b]*.jpg", "*.png"]) == [
        "[b]",
        "[b] 1.jpg",
        "[b] 2.jpg",
        "*.png",
    ]


def test_a_mac_takes_its_gpu_only_to_train(monkeypatch):
    for name, value in (("system", "Darwin"), ("machine", "arm64")):
        monkeypatch.setattr(executor.platform, name, lambda value=value: value)
    monkeypatch.setattr(executor, "_why_not", lambda device: None)
    free, told = (executor.LocalExecutor.on(each, cache=False) for each in ("auto", "cpu"))
    assert (free.device, free.for_training().device, told.for_training().device) == (
        "cpu",
        "mps",
        "cpu",
    )


def test_a_card_too_old_for_the_kernels_gives_way_to_the_cpu(monkeypatch):
    def ones(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(executor, "_likely_device", lambda: "cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)
    with pytest.warns(OpensetWarning, match="no kernel image"):
        assert executor.resolve_device("auto") == "cpu"
    with pytest.raises(OpensetError, match="--device cpu"):
        executor.resolve_device("cuda")


def test_a_callers_precision_is_no_obstacle_and_stays(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn.rnn, "fp32_precision", "ieee")
    before = torch.backends.cudnn.conv.fp32_precision
    with repeatable_cudnn(in_full=True):
        assert torch.backends.cudnn.conv.fp32_precision == "ieee" != before
    assert (torch.backends.cudnn.conv.fp32_precision, torch.backends.cudnn.deterministic) == (
        before,
        False,
    )


@pytest.mark.parametrize("length", [1, 2, 5])
def test_small_maps_are_spread_as_adaptive_pooling_does(length):
    maps = torch.rand(2, 3, length, length)
    torch.testing.assert_close(_AtLeast(7)(maps), torch.nn.functional.adaptive_avg_pool2d(maps, 7))

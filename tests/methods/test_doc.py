"""The methods doc and binary, from the command line and from Python."""

import json
import shutil

import numpy as np
import pytest
import timm
import torch
import torchvision
from made_up import check_trained
from safetensors.torch import save_file
from torch import nn

from openset import OneClassDetector, load
from openset.encoders.backbones.pretrained import build_backbone
from openset.encoders.backbones.weights import Weights, read_local
from openset.encoders.networks.specs import AdaptedSpec
from openset.encoders.pytorch.adapted import AdaptedTail
from openset.encoders.pytorch.embedder import Embedder
from openset.encoders.pytorch.layers import cut_off
from openset.methods.doc import objectives, training
from openset.methods.doc.generated import generated_image
from openset.methods.doc.reference import _subsample_evenly
from openset.samples.table import Samples

WORDNET = ["n01440764", "n01443537", "n03452741", "n09472597"]  # outputs 0, 1, 579 and 980


def write_reference(folder, names, each=4):
    for number, name in enumerate(np.repeat(names, each)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        generated_image(number).save(folder / name / f"{number}.png")
    return folder


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return write_reference(tmp_path_factory.mktemp("reference"), ["w", "x", "y", "z"])


@pytest.fixture
def fit(openset, photos, tiny, tmp_path):
    def call(*flags, method="doc", data=photos / "train" / "red"):
        flags = ["--method", method, "--steps", 8, "--set", "references=24", *tiny, *flags]
        return openset("fit", data, "-o", tmp_path / "model", *flags)

    return call


@pytest.mark.parametrize(
    ("method", "flags"),
    [
        ("doc", []),
        ("doc", ["--preset", "paper", "--set", "layer=fc8", "--set", "low_memory=true"]),
        ("binary", ["--set", "views=4", "--scorer", "svdd"]),
    ],
)
def test_a_trained_tail_is_saved_and_calibrated(method, flags, fit, photos, tmp_path):
    outcome = fit(*flags, method=method, data=photos / "train")
    assert outcome.status == 0, outcome
    assert "generated images" in outcome.out
    assert "measured on 19 samples held out" in outcome.out
    model = check_trained(tmp_path / "model", photos)
    assert model.width == (1000 if "paper" in flags else 96)


def test_the_last_blocks_of_a_transformer_train(fit, vit, photos, tmp_path):
    assert fit("--backbone", vit, "--set", "depth=2", data=photos / "train").status == 0
    assert check_trained(tmp_path / "model", photos).encoder.trunk.spec.cut == 1


def test_doc_draws_the_class_together_and_the_same_seed_gives_the_same_file(
    photos, resnet, reference, tmp_path
):
    def spread(name, **choices):
        detector = OneClassDetector(0.2, backbone=resnet, size=32, cache=False, **choices)
        detector.fit(photos / "train" / "red").save(tmp_path / name)
        features = detector._model.examples.embeddings
        return (features / np.linalg.norm(features, axis=1, keepdims=True)).var(axis=0).sum()

    doc = {"method": "doc", "reference": reference, "steps": 40}
    assert spread("first", **doc) == spread("second", **doc) < 0.7 * spread("frozen")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert load(tmp_path / "first")._model.config.resolved["lambda"] == 1


@pytest.mark.parametrize(
    ("names", "outputs", "answers"),
    [(WORDNET, 1000, [0, 1, 579, 980]), ("abc", 3, [0, 1, 2]), (["."], 1000, None)],
)
def test_the_reference_set_chooses_the_head(names, outputs, answers, fit, tmp_path, monkeypatch):
    seen, real = [], objectives.Doc
    monkeypatch.setattr(objectives, "Doc", lambda **given: seen.append(given) or real(**given))
    assert fit("--reference", write_reference(tmp_path / "others", list(names))).status == 0
    (given,) = seen
    assert given["head"].out_features == outputs
    if answers:
        assert given["answers"].tolist() == np.repeat(answers, 4).tolist()
    else:
        torch.testing.assert_close(given["answers"], given["head"](given["frozen"]).softmax(1))


def test_a_new_head_names_its_own_classes():
    labels = torch.arange(5).repeat(6)
    features = 100 + torch.eye(5, 9)[labels] + 0.1 * torch.randn(30, 9, generator=torch.Generator())
    with torch.no_grad():
        assert torch.equal(training._new_head(features, labels)(features).argmax(1), labels)


def test_overlaps_are_pointed_out_and_can_be_left_out(fit, photos, tmp_path):
    others = write_reference(tmp_path / "others", ["007.Reds", "x", "y"])
    shutil.copytree(photos / "train" / "red", others / "scarlet")
    assert "may overlap yours: 007.Reds, scarlet." in fit("--reference", others).out
    assert (
        "so left out: 007.Reds, scarlet." in fit("--reference", others, "--set", "exclude=auto").out
    )
    assert "may overlap" not in fit("--reference", others, "--set", "exclude=scarlet, 007.Reds").out
    fit("--reference", others, "--set", "exclude=pink").refused("no class 'pink'")
    fit("--reference", others, "--set", "exclude=x,y,scarlet").refused("fewer than 2 classes")


def test_imagenet_classes_go_by_their_words(fit, photos, tmp_path):
    flags = ["--reference", write_reference(tmp_path / "others", WORDNET)]
    pianos = shutil.copytree(photos / "train" / "red", tmp_path / "grand_pianos")
    assert "n03452741 (grand piano)" in fit(*flags, data=pianos).out
    assert "may overlap" not in fit(*flags, "--set", "exclude=grand piano", data=pianos).out


def test_a_large_reference_set_is_thinned_evenly():
    names = ["a"] * 50 + ["b"] * 50 + ["c"] * 2
    kept = _subsample_evenly(Samples.of(names, names), 12).label_names
    assert [kept.count(name) for name in "abc"] == [5, 5, 2]


def test_an_unreadable_reference_image_is_left_out(fit, tmp_path):
    others = write_reference(tmp_path / "others", ["x", "y"])
    (others / "x" / "cut.jpg").touch()
    outcome = fit("--reference", others)
    assert outcome.status == 0
    assert "left out 1 unreadable reference image" in outcome.err


def test_collapsed_features_are_not_saved(fit, reference, tmp_path):
    settings = ["--set", "lambda=1e6", "--set", "anchor=0", "--set", "depth=4", "--steps", 50]
    settings += ["--set", "rate=0.1"]
    fit("--reference", reference, *settings).refused("collapsed", "lambda")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--set", "adapter=0"], "only the head"),
        (["--set", "layer=fc6"], "depth=3"),
        (["--set", "layer=fc6", "--set", "depth=3"], "has no fc6"),
        (["--set", "depth=99"], "only 5 layers"),
        (["--set", "lambda=-1"], "lambda"),
        (["--set", "calibration=cross-fit"], "cannot be cross-fitted"),
        (["--reference", "nowhere"], "does not exist"),
        (["--pretext", "fd"], "use --method fd"),
        (["--preset", "best"], "default, fast, paper"),
    ],
)
def test_bad_settings_are_refused(flags, words, fit):
    fit(*flags).refused(words)


def test_the_paper_preset_is_as_printed(fit, openset, tmp_path):
    fit("--preset", "paper")
    summary = json.loads(openset("info", tmp_path / "model", "--json").out)
    printed = {"lambda": 0.1, "rate": 5e-5, "weight_decay": 5e-4, "depth": 4, "templates": 40}
    assert (printed | {"normalize": False, "layer": "fc7"}).items() <= summary["settings"].items()


def layers_of(weights, images, cut):
    """Each of fc6, fc7 and fc8, through a trunk and a tail."""
    whole = Embedder(*build_backbone("test", weights, None))
    spec = whole.spec
    head, (before, layers) = whole.backbone.get_classifier(), cut_off(whole.backbone, cut)
    shape = before(torch.zeros(1, 3, 224, 224)).shape[1:]
    rows = Embedder(whole.backbone, spec.model_copy(update={"cut": cut}))(images)
    for layer in ("fc6", "fc7", "fc8"):
        tail = AdaptedSpec(trunk=spec, shape=shape, width=4096, adapter=0, layer=layer)
        yield AdaptedTail(tail, layers, head=head)(rows)


@pytest.mark.parametrize(("name", "ends"), [("alexnet", (3, 6, 7)), ("vgg16", (2, 5, 7))])
@torch.no_grad()
def test_torchvisions_weights_give_its_fc6_fc7_and_fc8(name, ends, tmp_path):
    with torch.device("meta"):
        original = getattr(torchvision.models, name)().eval()
    generator = torch.Generator().manual_seed(0)
    for weight in original.to_empty(device="cpu").parameters():
        weight.uniform_(-1, 1, generator=generator).mul_((6 / weight[0].numel()) ** 0.5)
    weights = Weights(name, original.state_dict())
    if name == "alexnet":
        save_file(weights.tensors, tmp_path / "alexnet.safetensors")
        weights = read_local(tmp_path / "alexnet.safetensors", None)
    images = torch.randint(256, (1, 224, 224, 3), generator=generator, dtype=torch.uint8)
    mean, std = torch.tensor([timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD])
    maps = original.features(((images / 255 - mean) / std).permute(0, 3, 1, 2)).flatten(1)
    for features, end in zip(layers_of(weights, images, 3), ends, strict=True):
        expected = nn.Sequential(*list(original.classifier)[:end])(maps)
        assert (features - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.parametrize("backbone", ["resnet", "vit"])
@torch.no_grad()
def test_a_trunk_and_its_tail_are_the_whole_network(backbone, request):
    whole = Embedder(
        *build_backbone("test", read_local(request.getfixturevalue(backbone), None), 32)
    )
    images = torch.randint(256, (2, 32, 32, 3), generator=torch.Generator(), dtype=torch.uint8)
    expected = whole(images)
    before, layers = cut_off(whole.backbone, 2)
    pixels = (images.permute(0, 3, 1, 2) - whole.pixel_mean) / whole.pixel_std
    torch.testing.assert_close(layers(before(pixels)), expected)
    assert len(layers) == 2

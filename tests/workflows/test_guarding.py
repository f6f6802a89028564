"""A guard keeps a classifier's answers, and adds unknown at the rate that was asked for."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from torchvision import transforms

from openset import OpenSetClassifier, OpensetError, load
from openset.base.graph_builder import GraphBuilder
from openset.encoders.classifier.preprocessing import Preprocessing

pytestmark = pytest.mark.filterwarnings("ignore::openset.OpensetWarning")

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
STEPS = {"resize": 20, "crop": 16, "mean": MEAN, "std": STD}
FLAGS = ["resize=20", "crop=16", "mean=0.485,0.456,0.406", "std=0.229,0.224,0.225"]
AS_TRAINED = transforms.Compose(
    [
        transforms.Resize(20),
        transforms.CenterCrop(16),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
)
OUTPUTS = ["red", "green", "blue"]  # which is not the sorted order


def preprocess(*steps):
    return [word for step in (*FLAGS, *steps) for word in ("--preprocess", step)]


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    """A graph of an old version that names the brightest channel, and ends in a softmax."""
    g = GraphBuilder()
    means = g.Flatten(g.GlobalAveragePool("input"))
    hidden = np.hstack([np.eye(3), -np.eye(3), np.ones((3, 300)) / 100]).astype(np.float32)
    last = np.vstack([np.eye(3), -np.eye(3), np.zeros((300, 3))]).astype(np.float32)
    g.add_alias(g.Softmax(g.Gemm(g.Relu(g.MatMul(means, hidden)), 3 * last)), "scores")
    g.opsets = {"": 13}
    graph = g.model({"input": (np.float32, ["n", 3, 16, 16])}, {"scores": (np.float32, ["n", 3])})
    onnx.save(graph, path := tmp_path_factory.mktemp("net") / "net.onnx")
    return path


def pictures_in(folder):
    return [Image.open(path).convert("RGB") for path in sorted(folder.glob("*/*"))]


@pytest.mark.parametrize("held_out", [False, True])
def test_an_onnx_classifier_keeps_its_answers_in_a_model_and_an_export(
    openset, photos, tiny, net, tmp_path, held_out
):
    settings = "--set", f"outputs={','.join(OUTPUTS)}", "--set", f"held_out={held_out}"
    flags = "--classifier", net, *preprocess(), *settings, *tiny
    model = tmp_path / "m"
    assert "answers of net.onnx" in openset("fit", photos / "train", "-o", model, *flags).out
    assert openset("add", model, photos / "test/red/00.png", "--label", "red").status == 0
    pictures = pictures_in(photos / "test")
    batch = np.stack([AS_TRAINED(each) for each in pictures])
    (scores,) = onnxruntime.InferenceSession(net).run(None, {"input": batch})
    rows = openset("predict", model, photos / "test").rows
    assert [row["closest_class"] for row in rows] == [OUTPUTS[at] for at in scores.argmax(axis=1)]
    confidence = [float(row["confidence"]) for row in rows]
    np.testing.assert_allclose(confidence, scores.max(axis=1), atol=1e-4)
    assert {row["label"] for row in rows if "stripes" in row["path"]} == {"unknown"}
    if held_out:
        assert load(model)._model.samples.outputs["last_features"].array.shape[1] == 306

    assert openset("export", model, "-o", tmp_path / "m.onnx").status == 0
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    names = [*json.loads(session.get_modelmeta().custom_metadata_map["classes"]), "unknown"]
    indexes = [session.run(None, {"image": np.array([each])})[0].item() for each in pictures]
    assert [names[index] for index in indexes] == [row["label"] for row in rows]
    openset("add", model, photos / "test/stripes", "--label", "zebra").refused("just the classes")
    openset("remove", model, "--label", "red").refused("just the classes")
    openset("rename", model, "red", "pink").refused("classifier's classes")


def test_a_classifier_that_is_used_wrongly_is_refused(openset, photos, tiny, net, tmp_path):
    def fit(*flags):
        return openset("fit", photos / "train", "-o", tmp_path / "m", *tiny, *flags)

    own = "--classifier", net, "--set", "outputs=red,green,blue"
    fit("--classifier", net).refused("resize, mean, std must be stated")
    fit("--classifier", net, *preprocess()).refused("stand for red,green,blue")
    fit(*own, *preprocess("mean=0.1,0.9,0.9")).refused("with scale=", "check its preprocessing")
    fit(*own, *preprocess("crop=18")).refused("takes 3 x 16 x 16", "3 x 18 x 18")
    fit(*own, *preprocess("size=16")).refused("no step 'size'")
    fit(*own, *preprocess(), "--classes", "red,blue").refused("each class of net.onnx")
    fit("--classifier", net, *preprocess(), "--classes", "red,blue").refused("has 3 outputs")
    fit(*own, *preprocess(), "--clusters", 2).refused("--clusters")
    fit("--classifier", photos / "train/red/00.png", *preprocess()).refused("as ONNX")
    fit(*preprocess()).refused("--classifier")
    assert not (tmp_path / "m").exists()
    assert fit("--classifier", net, *preprocess(), "--set", "least_accuracy=0").status == 0


@pytest.mark.parametrize("size", [(37, 50), (131, 40), (9, 12), (21, 21), (52, 50), (53, 50)])
@pytest.mark.parametrize(
    ("steps", "theirs"),
    [
        (STEPS, AS_TRAINED),
        (
            {"resize": "12,30", "filter": "bicubic", "colours": "grey", "mean": 0.5, "std": 0.25},
            transforms.Compose(
                [
                    transforms.Grayscale(),
                    transforms.Resize((12, 30), transforms.InterpolationMode.BICUBIC),
                    transforms.ToTensor(),
                    transforms.Normalize(0.5, 0.25),
                ]
            ),
        ),
    ],
)
def test_preprocessing_is_torchvisions_also_in_a_graph(size, steps, theirs):
    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    ours = Preprocessing.from_user_values(steps)
    expected = theirs(Image.fromarray(pixels)).permute(1, 2, 0).numpy()
    np.testing.assert_array_equal(ours(Image.fromarray(pixels)), expected)
    g = GraphBuilder()
    g.add_alias(ours.to_onnx(g, "image"), "out")
    graph = g.model({"image": (np.uint8, ["h", "w", 3])}, {"out": (np.float32, None)})
    (written,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(
        None, {"image": pixels}
    )
    np.testing.assert_allclose(written, expected, atol=1e-5)


def drawn(rng, count, classes=3, width=6, apart=3):
    labels = np.arange(count) % classes
    return rng.normal(size=(count, width)) + apart * np.eye(width)[labels], labels


@pytest.mark.parametrize(
    ("classifier", "classes"),
    [
        (make_pipeline(StandardScaler(), LogisticRegression()), 3),
        (RandomForestClassifier(11, min_samples_leaf=3, random_state=0), 3),
        (LinearSVC(), 2),
    ],
)
def test_a_scikit_learn_classifier_is_kept_saved_and_exported(classifier, classes, tmp_path):
    rng = np.random.default_rng(0)
    names = [*"abcdef"]
    rows, labels = drawn(rng, 90, classes)
    classifier.fit(pd.DataFrame(rows, columns=names)[names[::-1]], 10 + labels)
    rows, labels = drawn(rng, 90, classes)
    guard = OpenSetClassifier(classifier=classifier, settings={"held_out": True})
    guard.fit(pd.DataFrame(rows, columns=names), 10 + labels).save(tmp_path / "m")
    new = pd.DataFrame(drawn(rng, 200, classes, apart=1)[0], columns=names)
    for each in (guard, load(tmp_path / "m")):
        answers = [verdict.closest_class for verdict in each.inspect(new)]
        assert answers == classifier.predict(new[names[::-1]]).tolist()
        assert set(each.predict(new + 30)) == {-1}
    guard.export(tmp_path / "m.onnx")
    indexes = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"rows": new.values})[0]
    assert np.where(indexes < 0, -1, 10 + indexes).tolist() == guard.predict(new).tolist()


def test_a_module_is_traced_or_refused_in_one_line(capfd):
    class Branching(torch.nn.Module):
        def forward(self, rows):
            return rows[:, :3] if rows.sum() > 0 else -rows[:, :3]

    rows, labels = drawn(np.random.default_rng(0), 60)
    module = torch.nn.Linear(6, 3)
    module.weight.data = torch.eye(3, 6)
    verdicts = OpenSetClassifier(classifier=module).fit(rows, labels).inspect(rows)
    expected = module(torch.tensor(rows).float()).argmax(dim=1).tolist()
    assert [each.closest_class for each in verdicts] == expected
    with pytest.raises(OpensetError, match="never branch") as refusal:
        OpenSetClassifier(classifier=Branching()).fit(rows, labels)
    assert "\n" not in str(refusal.value)
    assert refusal.value.__suppress_context__
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("held_out", [False, True])
def test_the_rate_holds_though_the_classifier_knows_its_samples_by_heart(held_out):
    flagged = []
    for rng in map(np.random.default_rng, range(8)):
        rows, labels = drawn(rng, 90, apart=2.5)
        forest = RandomForestClassifier(8, bootstrap=False, random_state=0).fit(rows, labels)
        if held_out:
            rows, labels = drawn(rng, 90, apart=2.5)
        settings = {"held_out": held_out, "least_accuracy": 0}
        guard = OpenSetClassifier(0.1, classifier=forest, scorer="knn", settings=settings)
        flagged.append(guard.fit(rows, labels).predict(drawn(rng, 300, apart=2.5)[0]) == -1)
    assert 0.05 < np.mean(flagged) < 0.125

"""The exported file, run by ONNX Runtime alone, against predict."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from made_up import blobs, rows_of
from PIL import Image

from openset import OpenSetClassifier, OpensetWarning
from openset.base.graph_builder import GraphBuilder
from openset.modalities.image.modality import Images
from openset.scorers.adjustments.wrappers import ByClass, Counterexamples
from openset.scorers.registry import SCORERS

FORMATS = Path(__file__).parents[1] / "formats"


def session_of(g, given, *results):
    for number, result in enumerate(results):
        g.add_alias(g.cast(result, np.float64), f"y{number}")
    outputs = {f"y{number}": (np.float64, None) for number in range(len(results))}
    return onnxruntime.InferenceSession(g.model({"x": given}, outputs).SerializeToString())


def written(scorer, g):
    return scorer.outputs_to_onnx(g, {"embedding": "x"})[:2]


@pytest.mark.parametrize("form", [{}, {"resize": "crop"}, {"resize": "pad"}, {"tiles": (3, 2)}])
def test_resizing_is_pillows_to_the_byte(form):
    rng, preprocessing, g = np.random.default_rng(0), Images(size=28, **form), GraphBuilder()
    session = session_of(g, (np.uint8, ["h", "w", 3]), preprocessing.to_onnx(g, "x"))
    for shape in [(1, 1), (28, 28), (28, 90), (900, 3), *rng.integers(2, 200, (30, 2))]:
        image = rng.integers(0, 256, (*shape, 3), np.uint8)
        expected = preprocessing.row(Image.fromarray(image))
        np.testing.assert_array_equal(session.run(None, {"x": image})[0], expected)


@pytest.mark.parametrize(("classes", "each"), [(1, 1), (1, 30), (3, 1), (3, 30)])
@pytest.mark.parametrize(
    "name", [name for name, each in SCORERS.items() if each.exports() and name != "defects"]
)
def test_a_scorer_in_a_graph_scores_alike(name, classes, each):
    rng, kind, g = np.random.default_rng(0), SCORERS[name], GraphBuilder()
    scorer = kind.fit(blobs(rng, classes, each), kind.settings(), rng)
    session = session_of(g, (np.float64, [8]), *written(scorer, g))
    rows = np.vstack([blobs(rng, 5, 3).embeddings, 1000 * np.eye(8)[:3]])
    novelty, labels = np.array([session.run(None, {"x": row}) for row in rows]).T
    expected = scorer.score(rows)
    np.testing.assert_allclose(novelty, expected.novelty, rtol=1e-4, atol=1e-6)
    np.testing.assert_array_equal(labels, expected.probabilities.argmax(axis=1))


def test_adjustments_in_a_graph_score_alike():
    rng, g = np.random.default_rng(0), GraphBuilder()
    rows, labels = rows_of(rng, [60, 25, 4, 6])
    known, estimator = labels < 3, OpenSetClassifier(per_class=True)
    with pytest.warns(OpensetWarning):
        scorer = estimator.fit(rows[known], labels[known], unknown=rows[~known])._model.scorer
    assert (type(scorer), type(scorer.inner.inner)) == (Counterexamples, ByClass)
    session = session_of(g, (np.float64, [16]), *written(scorer, g))
    rows = np.vstack([rows_of(rng, [5] * 5)[0], rows[~known]])
    novelty = [session.run(None, {"x": row})[0] for row in rows]
    np.testing.assert_allclose(novelty, scorer.score(rows).novelty, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "flags",
    [
        "--backbone VIT --size 32 --set precision=int8",
        "--backbone VIT+RESNET --size 32 --per-class",
        "--backbone VIT --size 32 --method patch --set tiles=2",
        "--backbone RESNET --size 32 --method patch",
        "--backbone RESNET --size 32 --method doc --steps 3 --set resize=pad",
        "--backbone RESNET --size 32 --method doc --set references=24",
        "--method fd --steps 3 --size 8",
    ],
)
def test_an_export_answers_as_predict_does(flags, openset, photos, vit, resnet, tmp_path):
    flags = [w.replace("VIT", str(vit)).replace("RESNET", str(resnet)) for w in flags.split()]
    model = tmp_path / "m"
    assert openset("fit", photos / "train", "-o", model, *flags).status == 0
    assert openset("export", model, "-o", tmp_path / "m.onnx", "--false-alarm", 0.2).status == 0
    rows = openset("predict", model, photos / "test", "--false-alarm", 0.2).rows
    session = onnxruntime.InferenceSession((tmp_path / "m.onnx").read_bytes())
    images = np.stack([Image.open(row["path"]) for row in rows])
    index, novelty, p_value = session.run(["class_index", "novelty", "p_value"], {"image": images})
    names = [*json.loads(session.get_modelmeta().custom_metadata_map["classes"]), "unknown"]
    assert [names[each] for each in index] == [row["label"] for row in rows]
    assert -1 in index
    for name, values in (("novelty", novelty), ("p_value", p_value)):
        np.testing.assert_allclose(values, [float(row[name]) for row in rows], 2e-3, 1e-4)


def test_a_mismatch_fails_and_saves_nothing(openset, model_file, tmp_path, monkeypatch):
    def doubled(scorer, g, outputs, right=SCORERS["support"].outputs_to_onnx):
        results = right(scorer, g, outputs)
        return results._replace(novelty=g.Add(results.novelty, results.novelty))

    monkeypatch.setattr(SCORERS["support"], "outputs_to_onnx", doubled)
    openset("export", model_file, "-o", tmp_path / "m.onnx").refused("disagrees with predict")
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_exported_is_refused_by_name(openset, photos, tiny, tmp_path):
    openset("fit", photos / "train", "-o", model := tmp_path / "m", "--scorer", "gmm", *tiny)
    openset("export", model, "-o", out := tmp_path / "m.onnx").refused("scorer gmm")
    openset("export", model, "-o", model).refused("one of the inputs")
    openset("export", FORMATS / "v1/graphs.openset", "-o", out, "--false-alarm", 0).refused(
        "only models of images and tables"
    )

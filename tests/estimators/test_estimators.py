import copy

import numpy as np
import pandas as pd
import pytest
from made_up import blobs
from PIL import Image
from sklearn.utils.estimator_checks import parametrize_with_checks

from openset import OneClassDetector, OpenSetClassifier, OpensetError, OpensetWarning, load


@pytest.fixture
def known():
    return blobs(np.random.default_rng(0))


@pytest.mark.filterwarnings("ignore::openset.OpensetWarning")
@parametrize_with_checks([OpenSetClassifier(false_alarm=0), OneClassDetector()])
def test_scikit_learns_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("names", "unknown"), [(["a", "b", "c"], "unknown"), ([5, 7, 9], -1), ([0.0, 1.0, 2.0], -1)]
)
def test_the_unknown_label_suits_the_labels(names, unknown, known, tmp_path):
    OpenSetClassifier().fit(known.embeddings, np.array(names)[known.labels]).save(tmp_path / "m")
    queries = np.vstack([known.centroids(), np.full(8, -30)])
    assert load(tmp_path / "m").predict(queries).tolist() == [*names, unknown]


@pytest.mark.parametrize("names", [["a", "b", "Unknown"], [-1, 0, 1]])
def test_a_class_that_looks_like_unknown_is_refused(names, known):
    with pytest.raises(OpensetError, match="a class is n"):
        OpenSetClassifier().fit(known.embeddings, np.array(names)[known.labels])


def test_the_detector_keeps_scikit_learns_signs(known, tmp_path):
    OneClassDetector().fit(known.embeddings[:30]).save(tmp_path / "m")
    detector = load(tmp_path / "m")
    answers, margins = (
        detector.predict(known.embeddings),
        detector.decision_function(known.embeddings),
    )
    assert (answers[:30] == -1).sum() <= 1
    assert answers[30:].tolist() == [-1] * 60
    np.testing.assert_array_equal(margins < 0, answers == -1)
    np.testing.assert_allclose(margins, detector.score_samples(known.embeddings) - detector.offset_)


def test_the_rate_changes_without_fitting_again(known):
    estimator = OpenSetClassifier().fit(known.embeddings, known.labels)
    fresh = blobs(np.random.default_rng(1), each=200).embeddings
    assert 0.35 < (estimator.set_params(false_alarm=0.5).predict(fresh) == -1).mean() < 0.65
    assert estimator.set_params(false_alarm=0).predict(np.full((1, 8), 1e6))[0] != -1
    with pytest.warns(OpensetWarning, match="takes 909 more training samples"):
        estimator.set_params(false_alarm=0.001).predict(fresh)


def test_column_names_are_saved_and_checked(known, tmp_path):
    frame = pd.DataFrame(known.embeddings, columns=list("abcdefgh"))
    OneClassDetector().fit(frame).save(tmp_path / "m")
    detector = load(tmp_path / "m")
    assert detector.feature_names_in_.tolist() == list("abcdefgh")
    reordered = frame.iloc[:, ::-1].rename(columns=str.upper)
    np.testing.assert_array_equal(detector.score_samples(reordered), detector.score_samples(frame))
    with pytest.raises(OpensetError, match="lacks the model's columns h"):
        detector.predict(frame.rename(columns={"h": "i"}))


def test_a_folder_paths_images_and_arrays_give_one_model(photos, resnet, model_file):
    paths = sorted(photos.glob("train/*/*"))
    labels, arrays = [p.parent.name for p in paths], [np.asarray(Image.open(p)) for p in paths]
    expected = [verdict.novelty for verdict in load(model_file).inspect(photos / "test")]
    for data in (
        [photos / "train"],
        [pd.Series(paths), pd.Series(labels)],
        [map(Image.fromarray, arrays), labels],
        [np.stack(arrays), labels],
    ):
        estimator = OpenSetClassifier(backbone=resnet, size=32).fit(*data)
        assert [verdict.novelty for verdict in estimator.inspect(photos / "test")] == expected
    assert copy.deepcopy(estimator).predict(arrays[0]).tolist() == ["blue"]


def test_an_unreadable_image_stops_predict_but_not_inspect(photos, model_file):
    estimator, inputs = load(model_file), ["gone.png", photos / "train/red/00.png"]
    lost, fine = estimator.inspect(inputs)
    assert (lost.path, lost.label, fine.label) == ("gone.png", None, "red")
    assert fine.closest_example == fine.path
    with pytest.raises(OpensetError, match=r"cannot read gone\.png: no such file"):
        estimator.predict(inputs)


def test_the_wrong_kind_of_input_is_refused(known, model_file, photos):
    with pytest.raises(OpensetError, match="fitted on images"):
        load(model_file).predict(known.embeddings)
    with pytest.raises(OpensetError, match="fitted on a table"):
        OneClassDetector().fit(known.embeddings).predict(photos / "test")


def test_clusters_need_no_labels(known):
    answers = OpenSetClassifier(0, clusters=3).fit(known.embeddings).predict(known.embeddings)
    assert set(answers) == {"cluster-1", "cluster-2", "cluster-3"}
    assert len(set(zip(answers, known.labels, strict=True))) == 3


@pytest.mark.parametrize(
    "given",
    [
        {},
        {
            "scorer": "templates",
            "settings": {"templates": 5},
            "random_state": 3,
            "clusters": "auto",
        },
    ],
)
def test_load_gives_back_the_parameters_that_were_given(given, known, tmp_path):
    estimator = OpenSetClassifier(**given).fit(known.embeddings, known.labels)
    estimator.save(tmp_path / "m")
    assert load(tmp_path / "m").get_params() == estimator.get_params()


def test_a_loaded_estimator_fits_again_with_another_scorer_or_method(model_file, photos, known):
    estimator = load(model_file).set_params(scorer="knn").fit(photos / "train")
    assert estimator.predict(photos / "train/red/00.png").tolist() == ["red"]
    estimator = load(model_file).set_params(method="patch", false_alarm=0.1)
    estimator.fit(photos / "train/red")
    assert len(estimator.heatmaps(photos / "train/red/00.png")) == 1

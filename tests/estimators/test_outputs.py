"""Python's side of the commands, and a caller's own network."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from made_up import rows_of
from PIL import Image

from openset import OneClassDetector, OpenSetClassifier, OpensetError, load


def colours(pictures):
    return [np.append(np.mean(each, (0, 1)), np.std(each, (0, 1))) for each in pictures]


def test_frames_keep_their_index_and_unseen_labels_count_as_unknown():
    rows, labels = rows_of(np.random.default_rng(0), [40, 40, 20], apart=20)
    frame = pd.DataFrame(rows, index=range(500, 400, -1))
    estimator = OpenSetClassifier().fit(frame[:80], labels[:80])
    found = estimator.inspect(frame, as_frame=True)
    assert found.index.equals(frame.index)
    assert len(frame[found.is_unknown]) >= 20
    np.testing.assert_allclose(estimator.score_samples(frame), -found.novelty)
    np.testing.assert_allclose(estimator.predict_proba(frame).max(axis=1), found.confidence)
    right = found.label == np.where(labels == 2, -1, labels)
    assert estimator.score(frame, labels) == right.mean() > 0.95
    assert estimator.score(frame, labels, sample_weight=labels == 2) == 1


def test_the_files_to_check_are_listed():
    rows, labels = rows_of(np.random.default_rng(0), [40, 40], apart=20)
    labels[3] = 1
    assert OpenSetClassifier().fit(rows, labels).suspects_[0]["path"] == "#3"


def test_a_report_of_pictures_in_memory_shows_in_a_notebook(model_file, photos, page, tmp_path):
    paths = sorted(photos.glob("test/*/0[01].png"))
    pictures, labels = [*map(Image.open, paths)], [path.parent.name for path in paths]
    report = load(model_file).report(pictures, tmp_path / "r.html", y=labels)
    assert (tmp_path / "r.html").read_text() == report.html
    page.set_content(report._repr_html_())
    assert "AUROC" in page.frame_locator("iframe").locator("#figures").inner_text()
    assert page.frame_locator("iframe").locator("#samples .enlarge").count() == 8


def test_a_function_is_a_backbone_that_cannot_be_saved(photos, tmp_path):
    estimator = OpenSetClassifier(backbone=colours).fit(photos / "train")
    assert estimator.evaluate(photos / "test")["auroc"] > 0.99
    expected = colours([picture := Image.open(photos / "test/red/00.png")])
    np.testing.assert_allclose(
        estimator.transform([picture]), expected / np.linalg.norm(expected), 1e-5
    )
    assert "stripes" in estimator.add(photos / "test/stripes", label="stripes").classes_
    for write in (estimator.save, estimator.export):
        with pytest.raises(OpensetError, match="cannot hold your own colours"):
            write(tmp_path / "m")
    assert not [*tmp_path.iterdir()]


def test_a_module_is_saved_and_exported_and_left_as_it_was(photos, tmp_path):
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool2d(1)
    module = torch.nn.Sequential(*layers, torch.nn.Dropout())
    OpenSetClassifier(backbone=module, size=16).fit(photos / "train").save(tmp_path / "m")
    assert module.training
    pixels = np.asarray(Image.open(photos / "test/red/00.png").resize((16, 16)))
    given = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = module.eval()(torch.tensor(given).float().permute(2, 0, 1)[None]).detach().ravel()
    (estimator := load(tmp_path / "m")).export(tmp_path / "m.onnx")
    np.testing.assert_allclose(
        estimator.transform([pixels])[0], expected / expected.norm(), atol=1e-5
    )
    (index,), *_ = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(
        None, {"image": pixels[None]}
    )
    assert [*estimator.classes_, "unknown"][index] == estimator.predict([pixels])[0]


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"backbone": 3}, "give a name"),
        ({"backbone": lambda pictures: [1.0]}, "one row of finite numbers"),
        ({"backbone": colours, "method": "patch"}, "auto or frozen"),
        ({"backbone": torch.nn.Linear(5, 2)}, r"\(n, 3, 224, 224\)"),
    ],
)
def test_a_backbone_that_cannot_serve_is_refused(parameters, words, photos):
    with pytest.raises(OpensetError, match=words):
        OneClassDetector(**parameters).fit(photos / "train/red")

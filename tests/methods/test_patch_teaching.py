"""Method patch with parts that are turned or relit, and with faults that it is taught."""

import io

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageDraw

from openset import OneClassDetector, audit, load
from openset.modalities.image.pose import allowed_turns
from openset.model.fault_names import FaultNames
from openset.samples.changed import with_copies_as_rows

pytestmark = pytest.mark.filterwarnings("ignore::openset.OpensetWarning")

SIDE = 64
MARKS = {"stain": (220, 30, 30), "mould": (30, 220, 30), "ink": (30, 30, 250)}


def part(rng, shape="disc", mark=None):
    """A grey part on a dark ground, with a faint glint on its left."""
    image = Image.new("RGB", (SIDE, SIDE), (40, 40, 40))
    draw = ImageDraw.Draw(image)
    if shape == "disc":
        draw.ellipse((6, 6, 57, 57), (150, 150, 150))
    else:
        draw.rectangle((6, 20, 57 if shape == "bar" else 36, 43), (150, 150, 150))
    draw.ellipse((12, 28, 19, 35), (185, 185, 185))
    if mark:
        left, top = rng.integers(22, 36, 2).tolist()
        draw.rectangle((left, top, left + 9, top + 9), MARKS[mark])
    return (np.asarray(image) + rng.normal(0, 3, (SIDE, SIDE, 3))).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def detector_for(resnet):
    def fitted(shape="disc", **settings):
        rng = np.random.default_rng(0)
        settings = {"layers": 2, **settings}
        detector = OneClassDetector(method="patch", backbone=resnet, size=SIDE, settings=settings)
        return detector.fit([part(rng, shape) for _ in range(32)])

    return fitted


@pytest.mark.parametrize(
    ("shape", "square", "turns"),
    [
        ("disc", True, [0, 1, 2, 3]),
        ("disc", False, [0, 2]),
        ("bar", True, [0, 2]),
        ("stub", True, [0]),
    ],
)
def test_the_pictures_show_which_turns_are_free(shape, square, turns):
    rng = np.random.default_rng(0)
    assert allowed_turns([part(rng, shape) for _ in range(6)], square=square) == turns


def test_stripes_show_a_pose_and_scattered_parts_do_not():
    rng = np.random.default_rng(0)
    stripes = [np.tile(np.resize([0, 200], (200, 1, 1)), (1, 200, 3)).astype(np.uint8)] * 4
    assert allowed_turns(stripes, square=True) == [0, 2]
    scattered = (200 * (rng.random((24, 8, 8, 1)) < 0.1)).repeat(8, 1).repeat(8, 2).repeat(3, 3)
    assert len(allowed_turns(list(scattered.astype(np.uint8)), square=True)) == 4


def test_good_parts_pass_when_turned_or_brighter_unless_their_pose_is_fixed(detector_for):
    rng = np.random.default_rng(1)

    def flagged(detector, shape, quarters, gain):
        parts = [np.rot90(gain * part(rng, shape), quarters).astype(np.uint8) for _ in range(12)]
        return np.mean(detector.predict(parts) == -1)

    free = detector_for()
    assert flagged(free, "disc", 1, 1.2) < 0.25
    assert flagged(detector_for(augment=False), "disc", 1, 1.2) > 0.75
    assert flagged(detector_for("stub"), "stub", 1, 1) == 1
    assert set(free.predict([part(rng, mark="stain") for _ in range(4)])) == {-1}


def test_named_faults_last_through_saving_corrections_and_export(detector_for, openset, tmp_path):
    rng = np.random.default_rng(1)
    detector_for().save(model := tmp_path / "m")
    for name in ("stain", "mould"):
        (tmp_path / "faults" / name).mkdir(parents=True)
        for number in range(5):
            Image.fromarray(part(rng, mark=name)).save(tmp_path / f"faults/{name}/{number}.png")
    assert openset("add", model, tmp_path / "faults", "--unknown").status == 0
    detector = load(model).add([part(rng)]).remove(file="#3")
    assert len(with_copies_as_rows(detector._model.known)) == 2 * 32 - 1

    new = [part(rng, mark=name) for name in MARKS for _ in range(4)]
    verdicts = detector.inspect(new)
    assert {each.label for each in verdicts} == {"unknown"}
    faults = [each.fault for each in verdicts]
    assert faults[:8] == ["stain"] * 4 + ["mould"] * 4
    assert faults[8:].count("unknown") >= 3  # a fifth of a new kind may be given a name
    assert all(each.reason.startswith(f"probably {each.fault}; ") for each in verdicts[:8])

    detector.export(tmp_path / "m.onnx", maps=True)
    novelty = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"image": np.array(new)})[
        1
    ]
    np.testing.assert_allclose(novelty, [each.novelty for each in verdicts], rtol=2e-3)


def test_a_taught_picture_is_flagged_in_another_file_too(detector_for):
    faint = part(np.random.default_rng(1)).astype(int)
    faint[30:38, 34:42, 0] += 9
    faint = faint.astype(np.uint8)
    detector = detector_for()
    Image.fromarray(faint).save(saved := io.BytesIO(), "JPEG", quality=98, subsampling=0)
    before = detector.score_samples([saved])
    detector.add([faint], unknown=True, label="blush")
    assert detector.score_samples([saved]) < before
    assert detector.inspect([saved])[0].fault == "blush"


def test_few_strangers_are_given_a_name():
    rng = np.random.default_rng(0)
    centres = 3 * np.eye(4, 20)

    def drawn(kind, count):
        return centres[kind] + rng.normal(0, 0.4, (count, 20))

    name = FaultNames.fit(np.vstack([drawn(0, 9), drawn(1, 9)]), [*"a" * 9, *"b" * 9], drawn(3, 30))
    assert name(drawn(1, 200)).count("b") > 190
    assert name(drawn(2, 200)).count("unknown") > 140


def test_an_audit_ranks_every_part_and_moves_only_outliers(resnet, tmp_path):
    rng = np.random.default_rng(0)
    for number in range(30):
        mark = "stain" if number < 3 else None
        Image.fromarray(part(rng, mark=mark)).save(tmp_path / f"{number:02}.png")
    rows = audit(tmp_path, method="patch", backbone=resnet, size=SIDE, settings={"layers": 2})
    ranking = [row for row in rows if row["issue"] in ("outlier", "none")]
    assert len(ranking) == 30
    assert sorted(row["path"][-6:-4] for row in ranking[:3]) == ["00", "01", "02"]
    moved = audit(tmp_path, apply=ranking)
    assert 3 <= len(moved) == sum(row["issue"] == "outlier" for row in rows) <= 5

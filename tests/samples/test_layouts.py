"""Folders as people have them: wrapped, split, with masks, or annotated."""

import json
import warnings
from pathlib import Path

import pytest

from openset.base.errors import OpensetError, OpensetWarning
from openset.modalities.registry import FileSelector
from openset.samples.folders import find_classes, find_inputs
from openset.workflows.benchmark.splits import Choice, read_protocols

pytestmark = pytest.mark.filterwarnings("ignore::openset.OpensetWarning")

MVTEC = "train/good/1.png test/good/2.png test/crack/3.png ground_truth/crack/3_mask.png"
TWO_SETS = " ".join(f"{kind}/{name}" for kind in ("nut", "pill") for name in MVTEC.split())


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(images, texts=None):
    for name, text in (dict.fromkeys(images.split(), "") | (texts or {})).items():
        Path("d", name).parent.mkdir(parents=True, exist_ok=True)
        Path("d", name).write_text(text or name)


def taken(*only, folder="d", **request):
    """Word what is found as 'NUMBER:CLASS ...'."""
    found = find_classes(folder, FileSelector(), only or None, **request)
    pairs = zip(found.ids, found.label_names, strict=True)
    return " ".join(sorted(f"{Path(path).stem}:{label}" for path, label in pairs))


def coco(**shown):
    names = ["things", "cat", "dog"]
    boxes = [(int(name[1:]), kind) for name, kinds in shown.items() for kind in kinds.split()]
    whole = {
        "categories": [{"id": at, "name": name} for at, name in enumerate(names)],
        "images": [{"id": int(name[1:]), "file_name": f"{name[1:]}.png"} for name in shown],
        "annotations": [{"image_id": at, "category_id": names.index(kind)} for at, kind in boxes],
    }
    return json.dumps(whole)


@pytest.mark.parametrize(
    ("images", "train", "test"),
    [
        ("w/a/1.png w/b/2.png", "1:a 2:b", "1:a 2:b"),
        ("w/w/a/1.png w/w/b/2.png", "1:a 2:b", "1:a 2:b"),
        ("w/good/1.png", "1:good", "1:good"),
        ("Train/a/1.png valid/a/2.png test/b/3.png", "1:a", "3:b"),
        ("w/train/a/1.png w/val/b/2.png w/docs/3.png", "1:a", "2:b"),
        ("train/a/1.png val/a/2.png test/3.png", "1:a", "2:a"),
        (
            "seg_train/seg_train/a/1.png seg_train/seg_train/b/2.png seg_test/a/3.png",
            "1:a 2:b",
            "3:a",
        ),
        ("train/1.png test/2.png", "1:d", "2:d"),
        ("train/a/x/1.png train/a/y/2.png test/b/x/3.png test/b/y/4.png", "1:a 2:a", "3:b 4:b"),
        (MVTEC, "1:good", "2:good 3:crack"),
        (TWO_SETS, "1:nut 1:pill", "2:nut 2:pill 3:nut/crack 3:pill/crack"),
        ("a/images/1.png a/masks/1.png b/images/2.png b/masks/2.png", "1:a 2:b", "1:a 2:b"),
    ],
)
def test_a_layout_gives_each_part_its_classes_and_says_so(images, train, test):
    make(images)
    with pytest.warns(OpensetWarning, match="^took d"):
        assert taken() == train
    assert taken(part="test") == test


@pytest.mark.parametrize(
    ("images", "classes"),
    [
        ("train/1.png car/2.png", "1:train 2:car"),
        ("freight_train/1.png blood_test/2.png", "1:freight_train 2:blood_test"),
        ("mask/1.png normal/2.png", "1:mask 2:normal"),
        ("good/monday/1.png good/tuesday/2.png", "1:good 2:good"),
        ("hat/1.png hat/a/2.png hat/b/3.png", "1:hat 2:hat 3:hat"),
        ("hat/trip/1.png", "1:hat"),
        ("images/1.png", "1:images"),
    ],
)
def test_class_folders_that_only_resemble_a_layout_are_taken_without_a_word(images, classes):
    make(images)
    with warnings.catch_warnings(action="error"):
        assert taken() == classes


def test_named_or_known_folders_are_classes():
    make("w/a/1.png w/b/2.png")
    assert taken("w") == taken(known=["w"]) == "1:w 2:w"
    assert taken("b") == "2:b"


def test_named_parts_are_classes():
    make(TWO_SETS)
    assert taken("nut") == "1:nut"
    assert taken("train", "test", folder="d/nut") == "1:train 2:test 3:test"
    assert taken("good", folder="d/nut") == "1:good"


def test_defects_and_masks_are_never_pooled_as_normal():
    make(TWO_SETS + " cover.png")
    assert taken(pooled=True) == "1:nut 1:pill cover:d"
    assert taken(folder="d/nut", pooled=True) == "1:good"


def test_predict_takes_every_part_but_no_masks():
    make(MVTEC)
    with pytest.warns(OpensetWarning, match="masks in d/ground_truth"):
        assert sorted(Path(p).stem for p in find_inputs(["d"], FileSelector()).ids) == [*"123"]
    assert len(find_inputs(["d/ground_truth"], FileSelector())) == 1


def test_a_benchmark_keeps_a_sets_own_split():
    make("w/train/a/1.png w/val/a/2.png w/val/b/3.png")
    (protocol,) = read_protocols("d", "one-class", Choice(), [0])
    assert (protocol.train.ids, protocol.test.label_names) == (["d/w/train/a/1.png"], ["a", "b"])


@pytest.mark.parametrize(
    ("images", "part", "cause"),
    [
        ("train/1.png test/2.png car/3.png", "train", "beside car, so its classes are unclear"),
        ("val/a/1.png test/a/2.png", "train", "no folder 'train'"),
        ("train1/a/1.png train2/a/2.png val/a/3.png", "train", "both train1 and train2"),
        ("train/a/1.png test/2.png", "test", "no classes to measure against"),
        ("x/train/a/1.png x/train/b/2.png x/test/a/3.png y/4.png", "train", "such as d/x"),
    ],
)
def test_an_ambiguous_layout_is_refused(images, part, cause):
    make(images)
    with pytest.raises(OpensetError, match=cause):
        taken(part=part)


BOX = " .5 .5 .1 .1\n"


@pytest.mark.parametrize(
    ("images", "texts"),
    [
        ("1.png 2.png", {"metadata.csv": "file_name,label\n1.png,cat\n2.png,dog"}),
        ("w/1.png w/2.png", {"w/labels.csv": "file,target\n1,cat\n2,dog"}),
        ("x/1.png x/2.png y/3.png", {"metadata.csv": "file_name,label\nx/1.png,cat\nx/2.png,dog"}),
        ("cat/1.png dog/2.png", {"metadata.csv": "file_name,label\ncat/1.png,0\ndog/2.png,1"}),
        ("cat/1.png dog/2.png", {"metadata.csv": "file_name,text\ncat/1.png,Hi\ndog/2.png,Ho"}),
        (
            "train/1.png train/2.png test/1.png",
            {
                "train/metadata.jsonl": '{"file_name": "1.png", "label": "cat"}\n'
                '{"label": ["dog"], "file_name": "2.png"}\n'
            },
        ),
        ("1.png 2.png", {"_classes.csv": "filename, cat, dog\n1.png, 1, 0\n2.png, 0, 1"}),
        (
            "train/1.png train/2.png train/3.png valid/4.png",
            {"train/_annotations.coco.json": coco(n1="cat cat", n2="dog", n3="cat dog")},
        ),
        (
            "train2017/1.png train2017/2.png val2017/1.png",
            {
                "annotations/instances_val2017.json": coco(n1="dog"),
                "annotations/instances_train2017.json": coco(n1="cat", n2="dog"),
            },
        ),
        ("images/1.png images/2.png", {"result.json": coco(n1="cat", n2="dog")}),
        (
            "images/train/1.png images/train/2.png images/train/3.png images/val/1.png runs/5.png",
            {
                "pets.yaml": "names:\n  0: cat\n  1: dog",
                "labels/train/1.txt": f"0{BOX}0{BOX}",
                "labels/train/2.txt": f"1{BOX}",
                "labels/train/3.txt": "\n",
                "labels/val/1.txt": f"1{BOX}",
            },
        ),
        (
            "train/images/1.png train/images/2.png valid/images/3.png",
            {
                "data.yaml": "nc: 2\nnames: ['cat', 'dog']",
                "train/labels/1.txt": f"0{BOX}",
                "train/labels/2.txt": f"1{BOX}",
            },
        ),
        ("1.png 2.png", {"classes.txt": "cat\ndog\n", "1.txt": f"0{BOX}", "2.txt": f"1{BOX}"}),
    ],
)
def test_annotations_give_the_classes(images, texts):
    make(images, texts)
    assert taken() == "1:cat 2:dog"


def test_one_part_of_a_yolo_set_finds_the_names_above_it():
    make("train/images/1.png", {"data.yaml": "names: [no]", "train/labels/1.txt": f"0{BOX}"})
    assert taken(folder="d/train") == "1:no"
    make("", {"train/labels/1.txt": f"7{BOX}"})
    with pytest.raises(OpensetError, match=r"1\.txt .* names no class 7"):
        taken(folder="d/train")


def test_scenes_of_several_classes_are_refused_with_a_remedy_that_works():
    make("1.png 2.png", {"_annotations.coco.json": coco(n1="cat dog", n2="dog")})
    with pytest.raises(OpensetError, match=r"several to 1 of 2 images.* --classes d$"):
        taken()
    assert taken("d") == "1:d 2:d"
    assert taken(pooled=True) == "1:d 2:dog"


def test_metadata_without_a_label_column_is_pointed_out():
    make("1.png 2.png", {"metadata.csv": "file_name,breed\n1.png,pug\n2.png,collie", "1.txt": "Hi"})
    with pytest.warns(OpensetWarning, match="'breed'"):
        assert taken() == "1:d 2:d"


def test_metadata_that_cannot_be_used_is_pointed_out():
    make("1.png 2.png", {"metadata.csv": "Bild,Sorte\n1.png,pug\n2.png,collie"})
    with pytest.warns(OpensetWarning, match="ignored d/metadata.csv"):
        assert taken() == "1:d 2:d"


def test_the_sentence_names_what_was_taken_and_left(recwarn):
    make(MVTEC)
    taken()
    assert [str(each.message) for each in recwarn] == [
        "took d/train (classes: good), and left out test and the masks in ground_truth"
    ]

"""Folders as people have them: wrapped, split, with masks, or annotated."""

import json
import os
import warnings
from pathlib import Path

import openpyxl
import pytest
from made_up import native

from openset.base.errors import OpensetError, OpensetWarning
from openset.modalities.registry import FileSelector
from openset.samples.folders import find_classes
from openset.samples.inputs import find_inputs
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
        ("train/a/1.png dev/b/2.png", "1:a", "2:b"),
        ("train/a/1.png dev/a/2.png eval/b/3.png", "1:a", "3:b"),
        ("train/a/1.png eval/a/2.png test/b/3.png", "1:a", "3:b"),
        ("train/a/1.png eval/a/2.png test/3.png", "1:a", "2:a"),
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
    assert protocol.train.ids == native("d/w/train/a/1.png")
    assert protocol.test.label_names == ["a", "b"]


@pytest.mark.parametrize(
    ("images", "part", "cause"),
    [
        ("train/1.png test/2.png car/3.png", "train", "beside car, so its classes are unclear"),
        ("val/a/1.png test/a/2.png", "train", "no folder 'train'"),
        ("train1/a/1.png train2/a/2.png val/a/3.png", "train", "both train1 and train2"),
        ("train/a/1.png query/a/2.png", "train", "rename query to test"),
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
                "labels/train/3.txt": f"0{BOX}1{BOX}",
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
    assert taken(pooled=True) == "1: 2:dog"


def test_the_sentence_names_what_was_taken_and_left(recwarn):
    make(MVTEC)
    taken()
    assert [str(each.message) for each in recwarn] == [
        "took d/train (classes: good), and left out test and the masks in ground_truth"
    ]


VISA = "Data/Images/Normal/1.JPG Data/Images/Anomaly/2.JPG Data/Masks/Anomaly/2.png"
VISA_TABLE = (
    "image,label,mask\nd/Data/Images/Normal/1.JPG,normal,\nd/Data/Images/Anomaly/2.JPG,bent,"
)


def test_visa_learns_normal_and_tests_on_both():
    make(VISA, {"image_anno.csv": VISA_TABLE})
    classes = '"Anomaly,Normal"' if os.name == "nt" else "Anomaly,Normal"
    with pytest.warns(OpensetWarning, match=rf"1 faulty image \(Anomaly\).* {classes}$"):
        assert taken() == "1:Normal"
    assert taken(pooled=True) == "1:Normal"
    assert taken(part="test", known=["Normal"]) == "1:Normal 2:Anomaly"
    assert taken("Anomaly", "Normal") == "1:Normal 2:Anomaly"


def test_faults_inside_a_class_are_not_of_that_class():
    make(" ".join(f"{kind}/{name}" for kind in ("nut", "pill") for name in VISA.split()))
    assert taken() == taken(pooled=True) == "1:nut 1:pill"
    assert taken(part="test") == "1:nut 1:pill 2:nut/Anomaly 2:pill/Anomaly"


@pytest.mark.parametrize(
    ("sound", "faulty"), [("good", "bad"), ("OK", "NG"), ("0_ok", "1_not_ok"), ("pass", "Defects")]
)
def test_faulty_folders_are_learned_only_on_request(sound, faulty):
    make(f"{sound}/1.png {faulty}/2.png")
    assert taken() == f"1:{sound}"
    both = f"1:{sound} 2:{faulty}"
    assert taken(sound, faulty) == taken(known=[faulty]) == taken(keep_faulty=True) == both
    assert taken(folder=f"d/{faulty}") == f"2:{faulty}"


def test_a_benchmark_keeps_the_faulty_test_images():
    make("train/good/1.png test/good/2.png test/defect/3.png")
    (protocol,) = read_protocols("d", "one-class", Choice(), [0])
    assert protocol.test.label_names == ["defect", "good"]


def voc(*classes):
    objects = (f"<object><part><name>paw</name></part><name>{c}</name></object>" for c in classes)
    return f"<annotation><filename>old.png</filename>{''.join(objects)}</annotation>"


def coco_at(*paths):
    whole = json.loads(coco(n1="cat", n2="dog"))
    for image, path in zip(whole["images"], paths, strict=True):
        image["file_name"] = path
    return json.dumps(whole)


def fiftyone(first, second, classes=None):
    return {"labels.json": json.dumps({"classes": classes, "labels": {"1": first, "2": second}})}


def task(image, *results, skipped=False):
    results = [{"type": kind, "value": {kind: [name]}} for kind, name in results]
    return {
        "data": {"image": image},
        "annotations": [{"result": results, "was_cancelled": skipped}],
    }


TASKS = [
    task("/data/upload/1/0a1b2c3d-1.png", ("choices", "cat"), ("rectanglelabels", "paw")),
    task("/data/local-files/?d=pets%5C2.png", ("polygonlabels", "dog")),
    task("https://example.com/3.png?signed=1", skipped=True),
]


@pytest.mark.parametrize(
    ("images", "texts"),
    [
        ("data/1.png data/2.png", {"labels.json": coco(n1="cat", n2="dog")}),
        ("data/1.png data/2.png", fiftyone(0, 1, ["cat", "dog"])),
        ("data/1.png data/2.png", fiftyone("cat", {"label": "dog", "confidence": 1})),
        ("data/1.png data/2.png", fiftyone([{"label": 1}] * 2, [{"label": 0}], ["dog", "cat"])),
        ("images/1.png images/2.png", {"result.json": coco_at("..\\up\\1.png", "images\\1/2.PNG")}),
        ("x/1.png x/2.png", {"any name.json": coco_at("C:\\x\\1.png", "/home/x/2.png")}),
        ("1.png 2.png", {"monday.json": coco(n1="cat"), "tuesday.json": coco(n2="dog")}),
        ("1.png 2.png 3.png", {"project-1-at-2024.json": json.dumps(TASKS)}),
        ("1.png 2.png", {"1.xml": voc("cat", "cat"), "2.xml": voc("dog")}),
        ("data/1.png data/2.png", {"labels/1.xml": voc("cat"), "labels/2.xml": voc("dog")}),
        ("pics/1.png pics/2.png", {"boxes/1.xml": voc("cat"), "boxes/2.xml": voc("dog")}),
        (
            "v/JPEGImages/1.jpg v/JPEGImages/2.jpg v/SegmentationClass/1.png v/Annotations/1.png",
            {"v/Annotations/1.xml": voc("cat"), "v/Annotations/2.xml": voc("dog")},
        ),
        (
            "images/cat/1.png images/dog/2.png",
            {"annotations/1.xml": voc("cat", "dog"), "annotations/2.xml": voc("dog")},
        ),
        ("1.png 2.png", {"pet_labels.csv": "path,label\nC:\\pets\\1.png,cat\nC:\\pets\\2.png,dog"}),
    ],
)
def test_other_tools_exports_give_the_classes(images, texts):
    make(images, texts)
    assert taken() == "1:cat 2:dog"


@pytest.mark.parametrize(
    "texts",
    [
        {"classes.txt": "scratch", "labels/1.txt": "\n", "labels/2.txt": f"0{BOX}"},
        {"Annotations/1.xml": voc(), "Annotations/2.xml": voc("scratch")},
        {"result.json": coco(n1="", n2="cat").replace('"cat"', '"scratch"')},
        fiftyone([], [{"label": "scratch"}]),
        {"tasks.json": json.dumps([task("1.png"), task("2.png", ("brushlabels", "scratch"))])},
    ],
)
def test_pictures_with_nothing_marked_are_the_background(texts):
    make("images/1.png images/2.png", texts)
    with pytest.warns(OpensetWarning, match="1 image with nothing marked.* --classes background"):
        assert taken() == "1:background 2:scratch"
    assert taken("background") == "1:background"


def test_a_folder_of_good_parts_stays_one_class_whatever_is_marked():
    make("good/1.png good/2.png", {"good/1.xml": voc("cap"), "good/2.xml": voc("neck")})
    assert taken() == "1:good 2:good"


def test_marks_that_are_called_defects_are_not_learned():
    make("1.png 2.png", {"1.xml": voc(), "2.xml": voc("defect")})
    assert taken() == "1:background"
    assert taken(part="test") == "1:background 2:defect"


@pytest.mark.parametrize(
    "texts",
    [
        {"train.json": coco(n1="cat"), "test.json": coco(n2="dog")},
        {
            "Annotations/1.xml": voc("cat"),
            "ImageSets/Main/trainval.txt": "1\n2\n",
            "Annotations/2.xml": voc("dog"),
            "ImageSets/Main/val.txt": "2\r\n",
        },
    ],
)
def test_annotations_may_split_one_folder(texts):
    make("images/1.png images/2.png", texts)
    assert taken() == "1:cat"
    assert taken(part="test") == "2:dog"


def test_another_parts_labels_are_not_taken_for_images_of_the_same_name():
    table = "path,label\n/old/train/1.png,cat\n/old/val/1.png,dog"
    make("train/1.png val/1.png test/1.png", {"labels.csv": table})
    assert taken() == "1:cat"
    assert taken(part="test") == "1:dog"


FOUR = "a1.png a2.png a3.png a4.png"
PETS = dict(zip(FOUR.split(), ["cat", "dog", "cat", "dog"], strict=True))


def rows(form, header=""):
    return header + "".join(form.format(name, pet) + "\n" for name, pet in PETS.items())


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("metadata.csv", "file_name,breed\na1.png,pug\na2.png,collie"),
        ("metadata.csv", "Bild;Sorte\na1.png;pug\na2.png;collie"),
        ("metadata.jsonl", '{"file_name": "a1.png", "objects": {"bbox": [[1, 2, 3, 4]]}}'),
        ("inspection.csv", rows("{},{}", "path,label\n")),
        ("meta/list.txt", rows("{} {}")),
        ("labels.csv", "path,label\nrenamed.png,cat"),
        ("labels.txt", "cat\ndog\ncat\ndog\n"),
        ("imagelabels.mat", "MATLAB"),
        ("pets.json", json.dumps(PETS)),
        ("pets.json", json.dumps({"cat": ["a1.png", "a3.png"], "dog": ["a2.png", "a4.png"]})),
        ("pets.yaml", rows("{}: {}")),
        ("short.json", json.dumps([{"image": "/data/upload/0a1b2c3d-a1.png", "choice": "cat"}])),
        ("result.json", coco(n1="cat")[:-9]),
        ("result.json", coco(n1="cat")),
        ("labels.json", '{"classes": ["cat"], "labels": {"a1": 4}}'),
        ("job.xml", '<annotations><image name="a1.png"><box label="cat"/></image></annotations>'),
        ("a1.json", '{"imagePath": "a1.png", "shapes": [{"label": "cat"}]}'),
        ("ann/a1.png.json", '{"objects": [{"classTitle": "cat"}]}'),
        ("a1.txt", "Car 0.00 0 -1.58 587.01 173.33 614.12 200.12"),
        ("a1.xml", voc("cat")[:-5]),
        ("a1.xml", '<!DOCTYPE annotation [<!ENTITY e "cat">]>' + voc("&e;")),
    ],
)
def test_labels_that_are_not_understood_stop_the_fit_and_the_remedy_works(file, text):
    make(FOUR, {file: text})
    with pytest.raises(OpensetError, match=rf"{Path(file).name}.* --classes d$"):
        taken()
    assert taken("d") == taken(pooled=True) == taken(known=["d"]) == "a1:d a2:d a3:d a4:d"


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_labels_in_another_encoding_stop_the_fit(encoding):
    make(FOUR)
    Path("d/Prüfung.csv").write_bytes(rows("{};{}", "Bild;Güte\n").encode(encoding))
    with pytest.raises(OpensetError, match=r"fung\.csv seems to hold labels"):
        taken()


def test_a_workbook_that_names_the_images_stops_the_fit():
    make(FOUR)
    book = openpyxl.Workbook()
    for row in [("Bild", "Sorte"), *PETS.items()]:
        book.active.append(row)
    book.save("d/Mappe1.xlsx")
    with pytest.raises(OpensetError, match=r"Mappe1\.xlsx seems to hold labels"):
        taken()


def test_harmless_files_beside_one_class_are_passed_over_without_a_word():
    texts = {
        "README.txt": "a1.png, blurred",
        "splits.json": '{"train": ["a1.png", "a2.png"], "test": ["a3.png", "a4.png"]}',
        "files.json": '{"train": ["a1.png", "a2.png"], "test": ["a3.png", "a4.png"]}',
        "metadata.csv": rows("{},A {}", "file_name,text\n"),
        "metadata.json": '{"title": "Holiday", "access": "protected"}',
        "exif.csv": rows("./{},{},Red", "SourceFile,Flash,Label\n"),
        "bursts.csv": rows("{},{}", "path,group\n"),
        "log.csv": rows("{0},2024-01-01,0.5,sum{0}", "file,taken,gain,md5\n"),
        "words.json": json.dumps({name: f"a {pet} on the mat" for name, pet in PETS.items()}),
        "config.yaml": "labels: true",
        "suspects.csv": rows("{},{},,", "path,label,reason,set_aside\n"),
    }
    for name, pet in PETS.items():
        texts[name.replace("png", "txt")] = f"2 of the {pet}s on a mat"
        texts[f"{name}.json"] = json.dumps({"title": name, "people": [{"name": pet}]})
        texts[f"{name}.xmp"] = '<x:xmpmeta xmp:Label="Red"/>'
        texts[name.replace("png", "xml")] = f"<camera><mode>{pet}</mode></camera>"
    make(FOUR, texts)
    with warnings.catch_warnings(action="error"):
        assert taken() == "a1:d a2:d a3:d a4:d"

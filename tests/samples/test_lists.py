"""Tables of paths as DATA and INPUT."""

from pathlib import Path

import pandas as pd
import pytest
from openpyxl import Workbook

from openset.base.errors import OpensetError, OpensetWarning
from openset.modalities.graph.modality import Graphs
from openset.modalities.image.modality import Images
from openset.modalities.registry import FileSelector
from openset.model.file import load_model
from openset.samples import sheets
from openset.samples.folders import find_classes, find_inputs
from openset.samples.table import group_keys


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("set/é").mkdir(parents=True)
    for name in ("é/a, 1.png", "é/b.png"):
        Path("set", name).touch()

    def write(content):
        Path("set/list.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return "set/list.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        'path,label,group\n"é/a, 1.png",007,g\né/b.png,NA,\n',
        "\ufeffPath;Label;Group\r\né/a, 1.png;007;g\r\né/b.png;NA;\r\n;;\r\n",
        "sep=;\nfile;class;group;\né\\b.png;NA\n\né\\a, 1.png;007;g;",
        'Shift 2,,\r,group , label,path\r0, g, 007, "é/a, 1.png"\r1,,NA,é/b.png\r',
        "label\tpath\tgroup\n007\tset/é/a, 1.png\tg\nNA\tset/é/b.png\t\nNA\té/b.png\t\n",
        'path,category,group\n"é/a, 1.png",007,g\npath,category,group\né/b.png,NA,\n',
        'File name,class_id,class_name,group\n"é/a, 1.png",1,007,g\né/b.png,2,NA,\n',
        'id,image,target,group\n1,"é/a, 1.png",007,g\n2,é/b.png,NA,\n',
        "File,inventory March\n\npath;label;group\né/a, 1.png;007;g\né/b.png;NA;\n",
    ],
)
def test_a_list_reads_alike_however_it_was_saved(table, text):
    found = find_classes(table(text), FileSelector())
    assert (
        found.sources
        == ["set/é/a, 1.png", "set/é/b.png"]
        == find_inputs([table(text)], FileSelector()).sources
    )
    assert found.label_names == ["007", "NA"]
    assert found.group_keys.tolist() == group_keys(["g", None]).tolist()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("é/b.png\n", "no header with the column 'path'"),
        ("path\n", "lists no files"),
        ("path,label\na,x\nb,\n", "line 3: b has no label"),
        ("path,label\n,x\n", "line 2 has no path"),
        ("path,label\na,x\na,y\n", "line 3: a is in both 'x' and 'y'"),
        ("path,label\na, 1.png,x\n", "line 2 has more cells"),
        ("path,target,category\na,x,y\n", "'target' and 'category', so its classes are unclear"),
        ('path,label\n"a,x\nb,y\n', "quote"),
        ("path,label,Label\na,x,y\n", "two columns named 'label'"),
        ("path\né/b.png\n".encode("cp1252"), "not in UTF-8"),
        ("path\nb.png\n".encode("utf-16"), "not in UTF-8"),
    ],
)
def test_an_ambiguous_list_names_the_cause(table, content, cause):
    with pytest.raises(OpensetError, match=cause):
        find_classes(table(content), FileSelector())


def test_a_label_like_a_column_name_is_no_header(table):
    found = find_classes(table("image,class\na.png,photo\nb.png,file\n"), FileSelector())
    assert found.label_names == ["photo", "file"]


def test_a_column_that_may_hold_the_labels_is_pointed_out(table):
    with pytest.warns(OpensetWarning, match=r"classes \('Sorte'\), name it 'label'"):
        found = find_classes(table(",path,Sorte,year\n0,a,x,1\n1,b,y,1\n"), FileSelector())
    assert found.classes == ["list"]


def test_a_workbook_is_a_list(table, monkeypatch):
    book = Workbook()
    book.active.append(["Notes"])
    rows = [["File", "inventory March"], [], [None, "Image", "Target"], [None, "é/b.png", 7.0]]
    book.create_sheet("March")
    for row in rows:
        book["March"].append(row)
    book.save("set/a.xlsx")
    found = find_classes("set/a.xlsx", FileSelector())
    assert (found.ids, found.label_names) == (["set/é/b.png"], ["7"])
    book.copy_worksheet(book["March"])
    book.save("set/a.xlsx")
    with pytest.raises(OpensetError, match="several sheets"):
        find_classes("set/a.xlsx", FileSelector())
    monkeypatch.setattr(sheets, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(OpensetError, match="unpacks to over"):
        find_classes("set/a.xlsx", FileSelector())


def test_a_table_of_calls_is_a_graph_and_no_list(table):
    assert find_inputs([table("caller,callee\na,image\nb,c\n")], FileSelector(Graphs)).sources == [
        "set/list.csv"
    ]
    assert (
        find_inputs([table("a note"), "set/é/b.png"], FileSelector(Images)).sources[0]
        == "set/list.csv"
    )
    assert find_inputs([table("path\nx.gml\n")], FileSelector(Graphs)).sources == ["set/x.gml"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_list_does_what_its_folder_does(suffix, openset, model_file, photos, tiny, tmp_path):
    paths = sorted(photos.glob("train/*/*"), reverse=True)
    frame = pd.DataFrame({"path": map(str, paths), "label": [path.parent.name for path in paths]})
    getattr(frame, f"to_{suffix}")(table := tmp_path / f"list.{suffix}")
    openset("fit", table, "-o", model := tmp_path / "m", *tiny)
    assert model.read_bytes() == model_file.read_bytes()
    assert openset("predict", model, table).out == openset("predict", model, photos / "train").out
    getattr(frame.assign(group=frame.index // 4), f"to_{suffix}")(table)
    openset("fit", table, "-o", model, *tiny)
    assert len(set(load_model(model).examples.groups)) == 15
    openset("predict", model, table, "-o", table).refused(table.name, "another name")

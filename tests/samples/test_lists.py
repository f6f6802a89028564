"""Tables of paths as DATA and INPUT."""

import io
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from made_up import native
from openpyxl import Workbook

from openset.base.errors import OpensetError, OpensetWarning
from openset.base.table_files import write_csv
from openset.modalities.graph.modality import Graphs
from openset.modalities.image.modality import Images
from openset.modalities.registry import FileSelector
from openset.model.file.reading import load_model
from openset.samples.folders import find_classes
from openset.samples.inputs import find_inputs
from openset.samples.table import NO_LABEL, group_keys
from openset.samples.tabular import workbooks
from openset.samples.tabular.schema import ColumnChoices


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
        == native("set/é/a, 1.png", "set/é/b.png")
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
        ("path,label\né/b.png,x\né\\b.png,y\n", "is in both 'x' and 'y'"),
        ("path,label\na, 1.png,x\n", "line 2 has more cells"),
        ("path,target,category\na,x,y\n", "could be in 'target' or 'category'"),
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
    with pytest.warns(OpensetWarning, match="if one of 'Sorte' holds their classes"):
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
    assert (found.ids, found.label_names) == (native("set/é/b.png"), ["7"])
    book.copy_worksheet(book["March"])
    book.save("set/a.xlsx")
    with pytest.raises(OpensetError, match="several sheets"):
        find_classes("set/a.xlsx", FileSelector())
    monkeypatch.setattr(workbooks, "MAX_WORKBOOK_BYTES", 1000)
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
    assert find_inputs([table("path\nx.gml\n")], FileSelector(Graphs)).sources == native(
        "set/x.gml"
    )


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


def test_labels_under_another_name_stop_the_fit_until_the_user_decides(table):
    rows = [f"{n}.png;{kind};{640 + n % 2}" for n, kind in enumerate(["dent", "crack"] * 3)]
    path = table("\n".join(["Image Path;Defect Type;Width", *rows]))
    with pytest.raises(OpensetError, match="could be in 'Defect Type'; name the column"):
        find_classes(path, FileSelector())
    named = FileSelector(choices=ColumnChoices(label="defect type"))
    assert find_classes(path, named).classes == ["crack", "dent"]
    dropped = FileSelector(choices=ColumnChoices(drop=["Defect Type", "Width"]))
    assert find_classes(path, dropped).classes == ["list"]
    with pytest.raises(OpensetError, match="no column 'kind'; choose among Image Path"):
        find_classes(path, FileSelector(choices=ColumnChoices(label="kind")))


def test_a_split_column_chooses_the_rows_and_faults_are_not_learned(table):
    rows = ["a.png,normal,train", "b.png,anomaly,train", "c.png,normal,test", "d.png,anomaly,test"]
    path = table("\n".join(["image,label,split", *rows]))
    with pytest.warns(OpensetWarning) as said:
        assert find_classes(path, FileSelector()).ids == native("set/a.png")
    assert "1 faulty sample" in str(said[1].message)
    with pytest.warns(OpensetWarning, match="split is test, and left out 2"):
        assert find_classes(path, FileSelector(), part="test").ids == native(
            "set/c.png", "set/d.png"
        )
    assert len(find_inputs([path], FileSelector())) == 4


@pytest.mark.filterwarnings("ignore:took the rows")
@pytest.mark.parametrize(
    ("column", "values"), [("path", ["a.png", "b.png", "c.png"]), ("weight", [1.5, 2.5, 3.5])]
)
def test_the_part_to_test_on_has_labels(column, values, table):
    def read(*labels):
        rows = zip(values, labels, ("train", "val", "test"), strict=True)
        lines = [f"{column},label,split", *(",".join(map(str, row)) for row in rows)]
        return find_classes(table("\n".join(lines)), FileSelector(), part="test").label_names

    assert read("ant", "bee", "cat") == ["cat"]
    assert read("ant", "bee", "") == ["bee"]
    with pytest.raises(OpensetError, match=r"test rows .* have no labels"):
        read("ant", "", "")


@pytest.mark.parametrize("slash", ["/", "\\"])
def test_a_path_is_found_in_the_folder_of_images_with_either_slash(slash, table):
    Path("set/images/deep").mkdir(parents=True)
    Path("set/images/deep/x.png").touch()
    found = find_classes(table(f"path\ndeep{slash}x.png\n"), FileSelector())
    assert found.ids == native("set/images/deep/x.png")


def test_a_table_that_openset_wrote_reads_back_as_it_was_meant(table):
    names = ["-a.png", "'=b.png", "'c.png", "+d.png"]
    content = io.BytesIO()
    write_csv(content, {"path": str, "label": str}, [{"path": n, "label": "@x"} for n in names])
    assert b"\n-" not in content.getvalue()
    found = find_classes(table(content.getvalue()), FileSelector())
    assert found.ids == native(*sorted(f"set/{name}" for name in names))
    assert found.classes == ["@x"]


def test_a_workbooks_merged_labels_are_read_and_uncalculated_ones_refused(table):
    book = Workbook()
    for row in [["path", "label", "link"], ["a", "cat", "=A2"], ["b"], ["c", "dog"], ["d"]]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.active.merge_cells("B4:B5")
    book.save("set/a.xlsx")
    assert find_classes("set/a.xlsx", FileSelector()).label_names == ["cat", "cat", "dog", "dog"]
    book.active["B4"] = '=IF(1,"dog")'
    book.save("set/a.xlsx")
    with pytest.raises(OpensetError, match="label on line 4 is a formula that was never calc"):
        find_classes("set/a.xlsx", FileSelector())


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_pictures_without_a_label_form_a_class_only_if_none_has_one(suffix, photos, tmp_path):
    paths = sorted(photos.glob("train/*/*"))[:3]
    file = tmp_path / f"pets{suffix}"

    def read(labels):
        if suffix == ".csv":
            pd.DataFrame({"path": paths, "label": labels}).to_csv(file, index=False)
        else:
            pictures = [{"bytes": path.read_bytes()} for path in paths]
            pq.write_table(pa.table({"image": pictures, "label": labels}), file)
        return find_classes(str(file), FileSelector(), pooled=True).label_names

    assert read(["cat", "", "dog"]) == ["cat", NO_LABEL, "dog"]
    assert read(["", "", ""]) == ["pets"] * 3


def test_pictures_in_parquet_do_what_their_folder_does(openset, model_file, photos, tiny, tmp_path):
    (tmp_path / "hub/data").mkdir(parents=True)
    for part in ("train", "test"):
        paths = sorted(photos.glob(f"{part}/*/*"))
        names = sorted({path.parent.name for path in paths}, reverse=True)
        columns = {
            "image": [{"bytes": path.read_bytes(), "path": path.name} for path in paths],
            "kind": [names.index(path.parent.name) for path in paths],
        }
        features = {"image": {"_type": "Image"}, "kind": {"names": names, "_type": "ClassLabel"}}
        notes = {"huggingface": json.dumps({"info": {"features": features}})}
        file = tmp_path / f"hub/data/{part}-00000-of-00001.parquet"
        pq.write_table(pa.table(columns, metadata=notes), file)
    model = tmp_path / "m"
    assert openset("fit", tmp_path / "hub", "-o", model, *tiny).status == 0
    expected = openset("evaluate", model_file, photos / "test", "--json").out
    assert openset("evaluate", model, tmp_path / "hub", "--json").out == expected
    rows = openset("predict", model, file).rows
    alike = openset("predict", model, photos / "test").rows
    assert [row["novelty"] for row in rows] == [row["novelty"] for row in alike]
    assert openset("add", model, rows[0]["path"], "--label", "other").status == 0

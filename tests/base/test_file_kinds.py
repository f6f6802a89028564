"""An output replaces only an empty file, or an earlier output of its own kind."""

import io
import json
import zipfile
from importlib.resources import files
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import get_type_hints

import numpy as np
import onnx
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from openset.base.archive import read_archive, write_archive
from openset.base.atomic import check_outputs, replacing
from openset.base.errors import OpensetError
from openset.base.file_kinds import Kind, kind_of
from openset.base.forcing import forced, protect
from openset.base.table_files import write_table
from openset.model.verdict import COLUMNS
from openset.screening.suspects import Suspect
from openset.workflows import audit
from openset.workflows.batch import Judged
from openset.workflows.drawing import Drawings

FORMATS = Path(__file__).parents[1] / "formats"
PICTURE = Image.linear_gradient("L").convert("RGB")
VERDICTS = (
    b"path,label,is_unknown,novelty,p_value,closest_class,confidence,closest_example,error,"
    b"region_count,largest_area"
)


def saved(form, **options):
    PICTURE.save(buffer := io.BytesIO(), form, **options)
    return buffer.getvalue()


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def exported(producer):
    model = onnx.ModelProto(ir_version=10, producer_name=producer, producer_version="0.1.0")
    return model.SerializeToString()


def marked(software):
    notes = PngInfo()
    notes.add_text("Software", software)
    return saved("PNG", pnginfo=notes)


OWN = {
    Kind.MODEL: (FORMATS / "v1/knn.openset").read_bytes(),
    Kind.EXPORT: exported("openset"),
    Kind.REPORT: (files("openset.web") / "page/frame.html").read_bytes(),
    Kind.AUDIT_REPORT: "<!doctype html><title>Audit of photos · openset</title>".encode(),
    Kind.VERDICTS: VERDICTS + b"\r\n",
    Kind.FINDINGS: b"path,label,issue,score,related\r\n",
    Kind.SUSPECTS: b"path,label,reason,set_aside\r\n",
    Kind.HEATMAP: marked("openset heatmap"),
    Kind.MASK: marked("openset mask"),
    Kind.FIGURE: marked("openset figure"),
}
USERS = [
    *(saved(form) for form in ("JPEG", "PNG")),
    saved("PNG", compress_level=1),
    marked("Matplotlib version3.10.0"),
    b"path,label,reason\r\na.jpg,hat,blurred\r\n",
    exported("pytorch"),
    zipped({"manifest.json": "{}"}),
    *(b"<!doctype html><title>Mine</title>", b"path,label\r\na.jpg,hat\r\n", b'{"path": "a"}\n'),
    *(b"{", b"\n", b"PAR1", b"PK", b"\xff\xfe"),
]


def write(path, content):
    with replacing(path) as file:
        file.write(content)


@pytest.mark.parametrize("kind", OWN)
def test_only_the_same_kind_is_replaced(kind, tmp_path):
    path = tmp_path / "out"
    for old in [*USERS, *(OWN[other] for other in OWN if other is not kind)]:
        path.write_bytes(old)
        with pytest.raises(OpensetError, match="is not replaced"):
            check_outputs({kind: path}, [])
        with pytest.raises(OpensetError, match="is not replaced"):
            write(path, OWN[kind])
        assert [each.read_bytes() for each in tmp_path.iterdir()] == [old]
    for old in (b"", OWN[kind] + b" "):
        path.write_bytes(old)
        check_outputs({kind: path}, [])
        write(path, OWN[kind])
        assert path.read_bytes() == OWN[kind]


def test_a_users_file_is_refused_early_even_through_a_link(tmp_path):
    (tmp_path / "a.jpg").write_bytes(saved("JPEG"))
    (link := tmp_path / "report.html").symlink_to("a.jpg")
    with pytest.raises(OpensetError, match=r"report\.html exists and is not one of openset's"):
        check_outputs({Kind.MODEL: None, Kind.REPORT: link}, [])


def test_a_model_that_is_cut_short_or_zipped_again_is_still_a_model(tmp_path):
    members, path = read_archive(FORMATS / "v2/knn.openset"), tmp_path / "m"
    for old in (OWN[Kind.MODEL][:900], zipped(members)):
        path.write_bytes(old)
        write_archive(path, members)
        assert path.read_bytes() == (FORMATS / "v2/knn.openset").read_bytes()
    path.write_text("mine")
    with pytest.raises(OpensetError, match="is not replaced"):
        write_archive(path, members)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_table_replaces_only_one_with_its_own_columns(suffix, tmp_path):
    path = tmp_path / f"t.{suffix}"
    longer = COLUMNS | {"reason": str}
    tables = [COLUMNS, longer, get_type_hints(Suspect), audit.COLUMNS]
    for old, new in product(tables, repeat=2):
        with forced(True):
            write_table(path, old, [dict.fromkeys(old)])
        before = path.read_bytes()
        if old is new or (old, new) == (COLUMNS, longer):
            write_table(path, new, [])
            assert path.read_bytes() != before
        else:
            with pytest.raises(OpensetError, match=r"is not replaced.*--force"):
                write_table(path, new, [])
            assert path.read_bytes() == before


def test_a_note_on_a_later_row_or_added_during_the_run_is_kept(tmp_path):
    path = tmp_path / "t.jsonl"
    row = dict.fromkeys(COLUMNS)
    edited = f"{json.dumps(row)}\n{json.dumps(row | {'checked': True})}\n"

    def rows():
        yield row
        path.write_text(edited)

    with pytest.raises(OpensetError, match=r"other columns \(checked\)"):
        write_table(path, COLUMNS, rows())
    assert path.read_text() == edited


def test_figures_are_marked_and_a_users_picture_stops_them(tmp_path):
    from openset.workflows.figures import pictures  # the light install has no Matplotlib
    from openset.workflows.figures.stages import make_figures_folder

    with pictures._picture(tmp_path / "maps.png", "", side=1) as (axes,):
        axes.set_axis_off()
    (tmp_path / "01-a-knn-scores.png").write_bytes(saved("PNG"))
    make_figures_folder(tmp_path)
    assert kind_of(tmp_path / "maps.png") is Kind.FIGURE
    with pytest.raises(OpensetError, match=r"scores\.png exists"):
        make_figures_folder(tmp_path, benchmark=True)


def test_heatmaps_are_marked_and_a_users_picture_stops_them(tmp_path):

    model = SimpleNamespace(
        check_has_maps=lambda: None,
        map_threshold=lambda rate, closest: 1,
        regions=list,
        modality=SimpleNamespace(picture=lambda *_: PICTURE.copy()),
    )
    paths = [str(tmp_path / "in/a.jpg")]
    verdict = SimpleNamespace(path=paths[0], closest_class="good")
    prediction = SimpleNamespace(anomaly_map=np.eye(2), verdict=verdict)
    for _ in range(2):
        drawings = Drawings(model, paths, heatmaps=tmp_path / "out")
        list(drawings.of(Judged(model, 0.05, [prediction])).predictions)
    assert b"openset heatmap" in (tmp_path / "out/a.jpg.png").read_bytes()
    (tmp_path / "out/a.jpg.png").write_bytes(saved("PNG"))
    with pytest.raises(OpensetError, match=r"a\.jpg\.png exists"):
        Drawings(model, paths, heatmaps=tmp_path / "out")
    with forced(True):
        drawings = Drawings(model, paths, heatmaps=tmp_path / "out")
        list(drawings.of(Judged(model, 0.05, [prediction])).predictions)
    assert kind_of(tmp_path / "out/a.jpg.png") is Kind.HEATMAP

    (tmp_path / "out/a.jpg.png").write_bytes(saved("PNG"))
    with forced(True):
        protect([tmp_path / "out/a.jpg.png"])
        with pytest.raises(OpensetError, match="one of the inputs"):
            Drawings(model, paths, heatmaps=tmp_path / "out")

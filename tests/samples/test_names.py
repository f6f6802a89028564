"""Class names that are one, or may be."""

import shlex
from pathlib import Path

import pytest

from openset.base.errors import OpensetWarning
from openset.modalities.registry import FileSelector
from openset.samples.faults import classes_option
from openset.samples.folders import find_classes
from openset.samples.names import unify_spellings, warn_of_near_misses

COMPOSED, DECOMPOSED = "b\u00e9ret", "be\u0301ret"


def test_only_a_name_with_two_spellings_is_respelled():
    assert unify_spellings([DECOMPOSED, "hat", COMPOSED]) == [COMPOSED, "hat", COMPOSED]
    assert unify_spellings([DECOMPOSED, "hat"]) == [DECOMPOSED, "hat"]
    assert unify_spellings([2, 1]) == [2, 1]


@pytest.mark.parametrize("source", ["d", "list.csv"])
def test_two_spellings_are_one_class_and_capitals_are_pointed_out(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ["path,label"]
    for name in (COMPOSED, DECOMPOSED, "Hat", "hat"):
        Path("d", name).mkdir(parents=True)
        Path("d", name, "1.png").touch()
        rows.append(f"d/{name}/1.png,{name}")
    Path("list.csv").write_text("\n".join(rows))
    with pytest.warns(OpensetWarning, match="^'Hat' and 'hat' count as different classes"):
        assert find_classes(source, FileSelector()).classes == ["Hat", COMPOSED, "hat"]


@pytest.mark.parametrize(
    ("name", "meant"),
    [("Hat", "hat"), ("hats", "hat"), ("hta", "hat"), ("beret", COMPOSED), ("T shirt", "t-shirt")],
)
def test_a_near_miss_names_the_class(name, meant, recwarn):
    classes = ["hat", COMPOSED, "t-shirt", "shirt", "person1"]
    warn_of_near_misses(["cat", "person2", DECOMPOSED, "shirt", "skirt"], classes)
    assert not recwarn
    with pytest.warns(OpensetWarning, match=f"'{name}' is not the model's class '{meant}'"):
        warn_of_near_misses([name], classes)


def test_a_suggested_list_of_classes_is_one_word_to_the_shell():
    assert shlex.split(classes_option(["men's", "a&b"])) == ["men's,a&b"]
    assert classes_option(["a&b"]) in ("'a&b'", '"a&b"')

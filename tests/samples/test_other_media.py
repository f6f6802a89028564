"""Text and sound are refused by name, with the way to use them."""

import wave

import pytest

from openset import OneClassDetector, OpensetError, load
from openset.samples.other_media import is_prose, medium_of_folder

GUIDE = "docs/guides/embeddings.md"
SENTENCES = [f"The parcel number {number} came late, and it was broken." for number in range(30)]


@pytest.fixture
def media(tmp_path):
    for name in ("texts", "plain", "sounds"):
        (tmp_path / name).mkdir()
    for number in range(4):
        (tmp_path / f"texts/{number}.txt").write_text(
            f"I am not happy at all.\n{SENTENCES[number]}"
        )
        (tmp_path / f"plain/{number}.txt").write_text("the parcel came very late")
        with wave.open(str(tmp_path / f"sounds/{number}.wav"), "wb") as sound:
            sound.setparams((1, 2, 8000, 0, "NONE", ""))
            sound.writeframes(bytes(800))
    rows = "".join(f'"{sentence}",{"ab"[row % 2]}\n' for row, sentence in enumerate(SENTENCES))
    (tmp_path / "reviews.csv").write_text("text,label\n" + rows)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "medium"),
    [
        ("texts", "text"),
        ("plain", "text"),
        ("reviews.csv", "text"),
        ("sounds", "sound"),
        ("sounds/0.wav", "sound"),
    ],
)
def test_fit_says_what_it_was_given(name, medium, media, openset):
    openset("fit", media / name, "-o", media / "m").refused(f"seems to be {medium}", GUIDE)


def test_predict_says_what_it_was_given(media, model_file, openset):
    openset("predict", model_file, media / "texts").refused("seems to be text", GUIDE)
    openset("predict", model_file, media / "texts/0.txt").refused("seems to be text", GUIDE)
    (row,) = openset("predict", model_file, media / "sounds/0.wav").rows
    assert "seems to be sound" in row["error"]
    sentence, text_file = load(model_file).inspect([SENTENCES[0], SENTENCES[1].encode()])
    assert "seems to be text" in sentence.error
    assert "seems to be text" in text_file.error


def test_sentences_are_not_called_missing_files(tiny):
    with pytest.raises(OpensetError, match=f"seems to be text.*{GUIDE}"):
        OneClassDetector(backbone=tiny[1], size=32).fit(SENTENCES)


@pytest.mark.parametrize(
    "text", ["my photos/day one/a b.jpg", "C:\\My old Photos\\a.png", "int main b", "0 1 0 0 1"]
)
def test_paths_and_data_are_not_taken_for_text(text):
    assert not is_prose(text)


def test_what_only_resembles_text_keeps_its_own_remedy(model_file, openset, tmp_path):
    (missing,) = load(model_file).inspect(["Copy of the front left door.jpg"])
    assert "check the path" in missing.error
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("main,init,parse,render\ninit,alloc\n")
    openset("fit", tmp_path, "-o", tmp_path / "m").refused("header caller,callee")
    (table := tmp_path / "a.csv").write_text("where,notes\na.png,scratch on the left side\n")
    openset("predict", model_file, table).refused("if it lists files, add one")
    rows = [f"2026-01-{day:02},crack on the left side\n" for day in range(1, 29)]
    table.write_text("".join(["timestamp,label\n", *rows]))
    openset("fit", table, "-o", tmp_path / "m").refused("--keep-columns")


def test_a_few_notes_do_not_make_a_folder_one_of_texts():
    assert medium_of_folder(["README.md", "LICENSE.txt"]) is None
    assert medium_of_folder(["a.txt", "b.txt", "c.txt", *(f"{n}.bin" for n in range(9))]) is None

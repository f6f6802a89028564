"""Tables of features as people save them: what is read, and which columns are used."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from openset import OpenSetClassifier, OpensetError, OpensetWarning
from openset.estimators.tables import frame_in
from openset.samples.features.rows import TableRequest, read_table, samples_in_memory
from openset.samples.tabular.numerals import NumberReader
from openset.samples.tabular.schema import ColumnChoices

COUNT = 60
RNG = np.random.default_rng(0)
PARTS = pd.DataFrame(
    {
        "length": RNG.normal(4000, 300, COUNT).round(2),
        "mass": RNG.normal(3, 1, COUNT).round(2),
        "site": np.resize(["east", "east", "west"], COUNT),
        "label": np.resize(["bolt", "nut"], COUNT),
    }
)
CELLS = np.column_stack([PARTS.length, PARTS.mass, PARTS.site == "west"])
CLEAN = PARTS.to_csv(index=False)
HEADER, _, BODY = CLEAN.partition("\n")
SUMS = f"{PARTS.length.sum():.2f},{PARTS.mass.sum():.1f}"
HALF = COUNT // 2


@pytest.fixture
def read(tmp_path):
    def call(text, **request):
        (tmp_path / "t.csv").write_text(text, "utf-8", newline="")
        return read_table(str(tmp_path / "t.csv"), TableRequest(**request))

    return call


def check_same(samples):
    np.testing.assert_allclose(samples.embeddings, CELLS)
    assert samples.label_names == PARTS.label.tolist()
    assert samples.schema.used == ["length", "mass", "site"]
    assert samples.schema.categories == {"site": ("east", "west")}


def grouped(marks):
    lengths = [f"{each:,.2f}".translate(str.maketrans(",.", marks)) for each in PARTS.length]
    return PARTS.assign(length=lengths).to_csv(index=False, sep=";", decimal=marks[1])


FORMS = {
    "clean": CLEAN,
    "title": f"Report of line 2,,,\nExported,2024-01-31,,\n\n{CLEAN}",
    "bare title": f"Parts, March\n{CLEAN}",
    "comments": f"# made by hand\n# {CLEAN}",
    "excel": "\ufeffsep=;\r\n" + PARTS.to_csv(index=False, sep=";", decimal=",") + ";;;\r\n",
    "thousands": grouped(",."),
    "german thousands": grouped(".,"),
    "french thousands": grouped("\u202f,"),
    "indexed": PARTS.to_csv(sep="|"),
    "spaces": CLEAN.replace(",", " , "),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "joined": PARTS[:HALF].to_csv(index=False) + PARTS[HALF:].to_csv(index=False),
    "spelling": CLEAN.replace("east", "East", 1),
    "long header": PARTS.assign(**{"x" * 70_000: ""}).to_csv(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_reads_alike_however_it_was_saved(form, read):
    check_same(read(FORMS[form]))


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "jsonl"])
def test_typed_formats_read_as_text_does(suffix, tmp_path):
    path = tmp_path / f"t.{suffix}"
    frame = PARTS.assign(seen=pd.date_range("2024-01-01", periods=COUNT))
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        frame = frame.set_index(
            pd.Index(RNG.normal(size=COUNT), name="" if suffix == "xlsx" else "k")
        )
        getattr(frame, "to_excel" if suffix == "xlsx" else "to_parquet")(path)
    check_same(read_table(str(path), TableRequest()))


@pytest.mark.parametrize(
    "text",
    [
        f"{CLEAN}{SUMS},,Total\n",
        f"{CLEAN}{SUMS},,\n",
        f"{CLEAN}{SUMS},Σύνολο,\n",
        f"{CLEAN}Total,5,,\n",
        f"{CLEAN}{PARTS.length.mean()},{PARTS.mass.mean()},Average,\n{SUMS},Total,\n",
        f"{CLEAN}\nSource: the night shift,,,\n",
        f"{PARTS[:HALF].to_csv(index=False)}{PARTS.length[:HALF].sum()},,Subtotal,\n"
        + PARTS[HALF:].to_csv(index=False, header=False),
    ],
)
def test_totals_and_notes_are_no_samples(text, read):
    with pytest.warns(OpensetWarning, match="left out totals"):
        check_same(read(text))


def test_a_category_named_total_or_average_stays(read):
    assert len(read(CLEAN.replace("west", "total loss").replace("nut", "average"))) == COUNT


def test_a_table_with_no_header_keeps_its_first_row(read):
    found = read(BODY, choices=ColumnChoices(label="column 4"))
    np.testing.assert_allclose(found.embeddings, CELLS)
    assert found.classes == ["bolt", "nut"]


def test_a_bad_row_spoils_only_itself(read):
    rows = read(f"{CLEAN}1,heavy,east,nut\n1,2,east,nut,3\n1,inf,east,nut\n,,,nut\n").sources
    assert not any(row.error for row in rows[:COUNT])
    causes = ["'mass' holds 'heavy'", "line 63 has more cells", "'mass' is infinite", "no values"]
    assert all(cause in row.error for cause, row in zip(causes, rows[COUNT:], strict=True))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("heat\n1,5\n2,5\n3,5\n", "two columns, or one with decimal commas"),
        ('a,b\n"1,200",2\n"3,400",5\n', "'1,200' in the column 'a'"),
        ("a,b\n" + "".join(f"{n % 17}.5 kg,1\n" for n in range(40)), "numbers with units"),
        ("note\nfine day\nrain again\nsnow\n", "no column can be learned from"),
        ("a,label\n1,x\n2,\n", "#1 has no label"),
        ("a,category,labels\n1,x,y\n2,x,y\n", "choose with --label-column"),
    ],
)
def test_an_ambiguous_table_names_the_cause(text, cause, read):
    with pytest.raises(OpensetError, match=cause):
        read(text, needs_labels=True)


def test_numbers_in_every_style_read_as_they_were_written():
    rng = np.random.default_rng(1)
    for _ in range(200):
        values = (rng.normal(size=8) * 10.0 ** rng.integers(0, 8)).round(2)
        marks = str.maketrans(",.", rng.choice([",.", ".,", " ,", "'."]))
        style = rng.choice(["{:,.2f}", "{:.2f}", "${:,.2f}", "{:,.2f} €"])
        texts = [style.format(value).translate(marks) for value in values]
        numbers = NumberReader([texts], ";").numbers(texts)
        assert (numbers.values.tolist(), numbers.ambiguous) == (values.tolist(), None)
    odd = ["12.5%", "(3)", "\N{MINUS SIGN}4", "TRUE", "\uff11\uff0e\uff15", "2024_01", "1.2.3"]
    expected = [0.125, -3, -4, 1, 1.5, np.nan, np.nan]
    np.testing.assert_array_equal(NumberReader([odd], ",").numbers(odd).values, expected)


def fate_of(name, values, **choices):
    frame = frame_in(pd.DataFrame({"mass": PARTS.mass, name: values}))
    request = TableRequest(choices=ColumnChoices(**choices), needs_labels=True)
    schema = samples_in_memory(frame, request, labelled=True).schema
    return schema.left_out.get(name, "category" if name in schema.categories else "number")


RISING = np.arange(COUNT)
SHUFFLED = RNG.permutation(COUNT)
DAYS = pd.date_range("2024-01-01", periods=6).repeat(10)


@pytest.mark.parametrize(
    ("name", "values", "fate"),
    [
        ("timestamp", SHUFFLED / 7, "a time"),
        ("zeit", 1_700_000_000 + 977 * SHUFFLED, "a time"),
        ("tag", DAYS.strftime("%Y%m%d").astype(int), "a time"),
        ("tag", DAYS, "a time"),
        ("tag", DAYS.strftime("%d.%m.%Y"), "a time"),
        ("tag", DAYS.strftime("%b %d, %Y"), "a time"),
        ("elapsed", RNG.exponential(size=COUNT).cumsum(), "a time"),
        ("year", [2024] * COUNT, "a time"),
        ("sample_id", 1000 + 37 * SHUFFLED, "an identifier"),
        ("Patient ID", SHUFFLED // 3, "an identifier"),
        ("batch", RISING // 20, "an identifier"),
        ("charge", [f"B{n // 4}" for n in RISING], "an identifier"),
        ("k", RISING % 30, "a counter"),
        ("k", RISING / 10 + RNG.normal(0, 0.003, COUNT), "a counter"),
        ("k", SHUFFLED, "a counter"),
        ("index", 5 * SHUFFLED, "a counter"),
        ("note", [f"seen by {n}" for n in SHUFFLED], "text that seldom repeats"),
        ("spare", [None] * COUNT, "empty"),
        ("target", RNG.normal(size=COUNT), "a target that holds no classes"),
        ("target", RNG.integers(20, 300, COUNT), "a target that holds no classes"),
        ("target", RISING % 3, "the classes"),
        ("y", RISING % 2, "the classes"),
        ("# label", RISING % 2, "the classes"),
        ("index", RNG.normal(1.5, 0.01, COUNT), "number"),
        ("cycle_time", RNG.normal(12, 1, COUNT), "number"),
        ("wait", pd.to_timedelta(RNG.exponential(size=COUNT), unit="s"), "number"),
        ("price", np.sort(RNG.normal(50, 9, COUNT)), "number"),
        ("income", RNG.integers(20_000, 90_000, COUNT), "number"),
        ("age", np.sort(RNG.integers(20, 50, COUNT)), "number"),
        ("alarm", [False] * COUNT, "number"),
        ("machine_id", SHUFFLED % 3, "category"),
        ("doors", np.resize(["2", "3", "4", "5+"], COUNT), "category"),
        ("gear", pd.Categorical(SHUFFLED % 4), "category"),
        ("host", np.resize(["10.0.10.1", "10.0.10.2"], COUNT), "category"),
    ],
)
def test_what_becomes_of_a_column(name, values, fate):
    assert fate_of(name, values) == fate


def test_the_user_overrules_the_choice():
    assert fate_of("k", RISING, keep=["K"]) == "number"
    assert fate_of("k", PARTS.length, drop=["k"]) == "as asked"
    assert fate_of("k", PARTS.site, label="k") == "the classes"
    with pytest.raises(OpensetError, match="no column 'z' for --drop-columns; choose among mass"):
        fate_of("k", RISING, drop=["z"])


def test_y_beside_x_is_a_coordinate(read):
    assert read("x,y\n" + "3,1\n5,2\n" * 9).schema.used == ["x", "y"]


def test_measurements_are_never_taken_for_counters():
    rng = np.random.default_rng(0)
    for rows in (10, 12, 30, 300):
        kinds = [rng.normal(size=(rows, 300)), rng.integers(0, 10 * rows, (rows, 300))]
        frame = frame_in(np.hstack([*kinds, rng.poisson(2, (rows, 300))]))
        assert not samples_in_memory(frame, TableRequest(), labelled=False).schema.left_out


def test_sparse_matrices_are_read_within_a_limit(tmp_path):
    matrix = scipy.sparse.random_array((20, 40), density=0.3, rng=0)
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix.tocsr())
    found = read_table(str(tmp_path / "a.npz"), TableRequest())
    np.testing.assert_array_equal(found.embeddings, matrix.toarray())
    with pytest.raises(OpensetError, match="reduce its columns"):
        frame_in(scipy.sparse.csr_array((2**15, 2**15)))


def test_a_data_frame_reads_as_its_file_does():
    frame = pd.read_csv(io.StringIO(CLEAN)).convert_dtypes()
    for table in (frame, frame.to_dict("records")):
        request = TableRequest(needs_labels=True)
        check_same(samples_in_memory(frame_in(table), request, labelled=True))


@pytest.mark.parametrize("dtype", [object, "str", "string", "category"])
def test_a_missing_label_or_group_in_memory_is_not_a_name(dtype):
    names = pd.Series([*PARTS["label"][:-2], np.nan, np.nan], dtype=dtype)
    with pytest.raises(OpensetError, match="#58 has no label"):
        OpenSetClassifier().fit(PARTS.assign(label=names))
    for y in (names, list(names)):
        with pytest.raises(OpensetError, match=r"y\[58\] is empty"):
            OpenSetClassifier().fit(PARTS[["length", "mass"]], y)
    frame = frame_in(PARTS.assign(group=names))
    groups = samples_in_memory(frame, TableRequest(), labelled=True).groups
    assert groups[-4:].tolist() == [0, 1, 58, 59]

"""Feature tables as they come: repeated rows, columns in other units, and wild cells."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from made_up import rows_of

from openset import OneClassDetector, OpenSetClassifier, OpensetError, OpensetWarning, load
from openset.samples.table import Samples
from openset.scorers.combined.standardized import fit_standardizer

pytestmark = pytest.mark.filterwarnings("ignore::openset.OpensetWarning")


def test_a_row_that_keeps_coming_counts_each_time():
    rates = []
    for rng in map(np.random.default_rng, range(10)):
        rows = rows_of(rng, [800])[0]
        rows[rng.random(800) < 0.3] = 2
        rates.append(np.mean(OneClassDetector().fit(rows[:300]).predict(rows[300:]) == -1))
    assert np.mean(rates) < 0.065


def test_a_table_given_twice_is_the_same_table():
    rows = rows_of(np.random.default_rng(0), [60])[0]
    once, twice = (OneClassDetector().fit(np.tile(rows, (n, 1))) for n in (1, 2))
    np.testing.assert_allclose(once.score_samples(rows + 1), twice.score_samples(rows + 1))


@pytest.mark.parametrize("classes", [1, 3])
@pytest.mark.parametrize("fault", ["column", "cell"])
def test_one_column_or_cell_does_not_hide_the_unknowns(fault, classes, tmp_path):
    rng, units = np.random.default_rng(0), np.ones(16)
    rows, labels = rows_of(rng, [200] * classes)
    new, kinds = rows_of(rng, [200] * (classes + 1))
    if fault == "column":
        units[-1] = 1000
    else:
        rows[5, -1] = 999_999
    OpenSetClassifier().fit(rows * units, labels).save(tmp_path / "model")
    flagged = load(tmp_path / "model").predict(new * units) == -1
    assert flagged[kinds == classes].mean() > 0.9
    assert flagged[kinds < classes].mean() < 0.09


def test_embeddings_are_left_as_they_are():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 64)) * rng.uniform(0.5, 3, 64)
    auto, plain = (OneClassDetector(settings={"rescale": v}).fit(rows) for v in ("auto", False))
    np.testing.assert_array_equal(auto.score_samples(rows + 1), plain.score_samples(rows + 1))


def readings(rng, count, **fixed):
    table = pd.DataFrame(rng.normal(50, 10, (count, 4)), columns=["speed", "heat", "load", "flow"])
    table["gap"] = rng.normal(5, 0.2, count)
    table["oil"] = np.where(rng.random(count) < 0.2, np.nan, rng.normal(3, 1, count))
    table["alarm"] = 0
    table["site"] = rng.choice(["east", "west", "south"], count)
    return table.assign(**fixed)


FAULTS = {
    "gap is 6.2 (similar rows: ": {"gap": 6.2},
    "alarm is 1 (similar rows: 0)": {"alarm": 1},
    "site is a new or rare category": {"site": "north"},
}


@pytest.mark.parametrize("classes", [1, 2])
def test_a_fault_in_any_one_column_is_caught_and_named(classes, tmp_path):
    rng = np.random.default_rng(0)
    training = readings(rng, 500)
    labels = (training.speed > 50) * (classes - 1)
    OpenSetClassifier().fit(training, labels).save(tmp_path / "m")
    model = load(tmp_path / "m")
    fine = model.inspect(readings(rng, 400), as_frame=True)
    assert fine.is_unknown.mean() < 0.08
    assert (fine.reason.notna() == fine.is_unknown).all()
    for words, fault in FAULTS.items():
        found = model.inspect(readings(rng, 100, **fault), as_frame=True)
        assert found.reason.fillna("").str.startswith(words).mean() > 0.85, words


def test_the_rate_holds_among_rare_categories_flags_and_gaps():
    def draw(rng, count):
        table = readings(rng, count, alarm=rng.random(count) < 0.01)
        return table.assign(site=[f"s{n}" for n in rng.zipf(1.7, count)])

    rates = []
    for rng in map(np.random.default_rng, range(40)):
        detector = OneClassDetector().fit(draw(rng, 120))
        rates.append(np.mean(detector.predict(draw(rng, 100)) == -1))
    assert 0.02 < np.mean(rates) < 0.06


def test_no_unit_changes_a_score():
    rng = np.random.default_rng(0)
    training = readings(rng, 200, alarm=7)
    new = readings(rng, 20, alarm=[7, 8] * 10)

    def scores(factor):
        first, second = (
            t.assign(gap=t.gap * factor, alarm=t.alarm * factor) for t in (training, new)
        )
        return OneClassDetector().fit(first).score_samples(second)

    np.testing.assert_allclose(scores(1e-9), scores(1e6), rtol=1e-5)


def test_the_weights_follow_their_formula():
    numbers = [[1.0], [3], [11], [15], [13]]
    flags = np.eye(4)[[0, 0, 0, 1, 2]]
    samples = Samples.of(np.hstack([numbers, flags]), [0, 0, 1, 1, 1])
    spreads = fit_standardizer(samples, np.array([-1, 1, 1, 1, 1])).scale.spreads
    variance = (2 + 8 + np.var(numbers)) / (5 - 2 + 1)
    np.testing.assert_allclose(spreads**2, [variance, 6 / 6, 3 / 6, 3 / 6, 3 / 6])


def test_a_bad_row_gets_an_error_row_and_is_left_out_of_a_fit():
    table = readings(np.random.default_rng(0), 60)
    detector = OneClassDetector().fit(table)
    table = table.astype({"heat": object}).set_index(table.index + 100)
    table.loc[103, "heat"] = "hot"
    table.loc[105, "load"] = np.nan
    errors = detector.inspect(table, as_frame=True).error.dropna()
    assert errors.index.tolist() == [103, 105]
    assert "'load' is empty" in errors[105]
    with pytest.raises(OpensetError, match="sample 3: 'heat' holds 'hot'"):
        detector.predict(table)
    with pytest.warns(OpensetWarning, match="left out #3: 'heat' holds 'hot'"):
        detector.fit(table, groups=range(60))
    usual = table[5:6].assign(load=table.load.drop(103).median())
    assert detector.score_samples(table[5:6]) == pytest.approx(detector.score_samples(usual))


def test_a_new_category_can_be_taught_whatever_came_between(tmp_path):
    rng = np.random.default_rng(0)
    model = OneClassDetector().fit(readings(rng, 200))
    model.calibrate(pd.concat([readings(rng, 200), readings(rng, 1, site="north")]))
    model.save(tmp_path / "m")
    model = load(tmp_path / "m").add(readings(rng, 60, site="pole"))
    assert (model.predict(readings(rng, 50, site="Pole")) == -1).mean() < 0.2
    assert (model.predict(readings(rng, 50, site="moon")) == -1).mean() > 0.8
    assert model._model.schema.categories["site"][3:] == ("north", "pole")


@pytest.mark.parametrize("kind", ["one class", "classes", "embeddings"])
def test_an_export_answers_as_the_model_does(kind, tmp_path):
    rng = np.random.default_rng(0)
    training = readings(rng, 120)
    new = pd.concat([readings(rng, 30), readings(rng, 3, site="north"), readings(rng, 3, gap=9)])
    training.loc[::9, "site"] = new.loc[4, "site"] = None
    labels = (training.speed > 50) * (kind == "classes")
    if kind == "embeddings":
        training, new = (pd.DataFrame(rng.normal(size=(n, 40)).astype("f4")) for n in (120, 36))
    model = OpenSetClassifier().fit(training, labels)
    model.export(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    notes = session.get_modelmeta().custom_metadata_map
    coded = new.copy()
    for name, values in json.loads(notes["categories"]).items():
        coded[name] = np.where(new[name].isna(), np.nan, pd.Index(values).get_indexer(new[name]))
    rows = coded.to_numpy(float, copy=True)
    assert rows.shape[1] == len(json.loads(notes["columns"]))
    classes, novelty, _ = session.run(None, {"rows": rows})
    assert classes.tolist() == model.predict(new).tolist()
    np.testing.assert_allclose(novelty, -model.score_samples(new), rtol=1e-4, atol=1e-4)
    rows[:, 0] = np.nan
    assert set(session.run(None, {"rows": rows})[0]) == {-1}


def test_the_commands_say_which_columns_they_use_and_keep_to_them(openset, tmp_path):
    table = readings(np.random.default_rng(0), 90, sample_id=range(90), kind=["a", "b"] * 45)
    table.to_csv(data := tmp_path / "t.csv", index=False)
    flags = ["--label-column", "Kind", "--drop-columns", "flow"]
    said = openset("fit", data, "-o", model := tmp_path / "m", *flags).out
    assert "gap, oil (may be empty), alarm, site (3 categories)." in said
    assert "flow (as asked), sample_id (an identifier);" in said
    assert "It takes the classes from the column kind." in said
    figures = json.loads(openset("evaluate", model, data, "--json").out)
    assert figures["closed_set_accuracy"] is not None
    new = table.drop(columns=["flow", "kind", "sample_id"]).assign(alarm=1)
    new.rename(columns=str.title).to_excel(tmp_path / "new.xlsx", index=False)
    rows = openset("predict", model, tmp_path / "new.xlsx", "--false-discovery", 0.1).rows
    assert {row["reason"] for row in rows} == {"alarm is 1 (similar rows: 0)"}
    assert openset("audit", data, *flags).status == 0

"""Every task of a protocol under each recipe, through the same fit and evaluation as a user's."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from openset.base import progress
from openset.base.errors import OpensetError
from openset.benchmark.entries import Entry
from openset.benchmark.ledger import Ledger
from openset.benchmark.results import IIR_BEFORE, Results, Row, Run, variation_of
from openset.benchmark.splits import Protocol, Task
from openset.encoding.encoder import Encoded, Encoder, Runtime
from openset.methods.fitting import Fitted, finish_fit
from openset.methods.plan import Plan, plan_of
from openset.methods.preparing import prepare
from openset.model.evaluation import FIGURES, evaluate_encoded
from openset.report.training import draw_fit
from openset.scoring.geometry import unit_length
from openset.scoring.metrics import intra_inter_ratio


@dataclass(frozen=True)
class _Job:
    row: int
    entry: Entry
    plan: Plan
    key: bytes

    @property
    def name(self) -> str:
        recipe = self.entry.recipe
        clusters = f"clusters={recipe.clusters}" * (recipe.clusters is not None)
        words = recipe.method, variation_of(recipe.preset, self.entry.varied), clusters
        return " ".join(filter(None, words))


def run_benchmark(
    protocols: Sequence[Protocol],
    entries: Sequence[Entry],
    runtime: Runtime,
    figures: Path | None = None,
) -> Results:
    """One protocol a repeat. Pictures of the first task go to ``figures``."""
    tasks = [(protocol, known) for protocol in protocols for known in protocol.tasks]
    runs: list[list[Run]] = [[] for _ in entries]
    with ExitStack() as stack:
        if runtime.cache is None:  # the tasks still share features with each other
            runtime = replace(runtime, cache=Path(stack.enter_context(TemporaryDirectory())))
        assert runtime.cache
        ledger = stack.enter_context(closing(Ledger(runtime.cache, runtime.device)))
        advance = stack.enter_context(progress.task("Runs", len(entries) * len(tasks)))
        for number, (protocol, known) in enumerate(tasks):
            task = protocol.task(known)
            for row, run in _runs(task, entries, ledger, runtime, None if number else figures):
                runs[row].append(run)
                advance()
    results = Results([Row.of(entry, each) for entry, each in zip(entries, runs, strict=True)])
    results.unreadable = {k: v for each in runs for run in each for k, v in run.unreadable.items()}
    if figures:
        _draw_summary(results.rows, figures)
    return results


def _runs(
    task: Task, entries: Sequence[Entry], ledger: Ledger, runtime: Runtime, figures: Path | None
) -> Iterator[tuple[int, Run]]:
    """Recipes that differ only in their scorer share one encoder."""
    recipes = (replace(entry.recipe, seed=task.seed, thumbnails=False) for entry in entries)
    plans = [plan_of(recipe, len(task.known)) for recipe in recipes]
    sharing = defaultdict(list)
    for row, key in enumerate(ledger.keys(plans, task.train, task.test)):
        if not figures and (run := ledger.get(key)):
            yield row, run
            continue
        recipe = replace(plans[row].recipe, scorer=None, settings={})
        settings = plans[row].settings.model_dump(exclude={"normalize"})
        sharing[repr((recipe, settings))].append(_Job(row, entries[row], plans[row], key))
    for jobs in sharing.values():
        try:
            for job, run in zip(jobs, _run_together(task, jobs, runtime, figures), strict=True):
                ledger.put(job.key, run)
                yield job.row, run
        except OpensetError as error:
            if len(entries) == 1:
                raise
            raise OpensetError(f"with {jobs[0].name}: {error}") from error


def _run_together(
    task: Task, jobs: Sequence[_Job], runtime: Runtime, figures: Path | None
) -> Iterator[Run]:
    prepared = prepare(task.train.paths, task.train.labels, jobs[0].plan, runtime)
    assert prepared.encoder
    encoded, before = _encoded(prepared.encoder, task.test.paths, runtime), {}
    if prepared.trained and len(task.known) > 1:
        known = [path for path, own in zip(task.test.paths, task.is_known, strict=True) if own]
        for earlier in prepared.trained.earlier.values():
            before = dict(zip(known, _encoded(earlier, known, runtime), strict=True))
    for job in jobs:
        model = (fitted := finish_fit(prepared, job.plan)).model
        result = evaluate_encoded(model, task.test, encoded)
        iir = _iir(before, task, normalize=model.description.normalize)
        if figures:
            _draw(job, fitted, task, encoded, runtime, figures, job is jobs[0])
        yield Run(
            task.known,
            task.seed,
            model.description.scorer,
            result.known_samples,
            job.plan.false_alarm,
            model.calibration.expected_rate(job.plan.false_alarm),
            {name: getattr(result, name) for name in FIGURES} | {IIR_BEFORE: iir},
            prepared.read.unreadable | result.unreadable,
        )


def _encoded(encoder: Encoder, paths: Sequence[str], runtime: Runtime) -> list[Encoded]:
    return list(progress.track(encoder.encode(paths, runtime), "Encoding", len(paths)))


def _iir(encoded: Mapping[str, Encoded], task: Task, *, normalize: bool) -> float | None:
    read = {path: each.features for path, each in encoded.items() if each.features is not None}
    if not read:
        return None
    features, labels = (
        np.stack([*read.values()]),
        dict(zip(task.test.paths, task.test.labels, strict=True)),
    )
    features = unit_length(features) if normalize else features
    return intra_inter_ratio(features, np.array([labels[path] for path in read]))


def _draw(
    job: _Job,
    fitted: Fitted,
    task: Task,
    encoded: Sequence[Encoded],
    runtime: Runtime,
    folder: Path,
    first: bool,
) -> None:
    from openset.report.pictures import draw_scores

    stem = f"{folder / f'{job.row + 1:02}'}-{re.sub(r'[^A-Za-z0-9]+', '-', job.name)[:60]}-"
    if first:
        classes = (
            n if own else None for n, own in zip(task.test.labels, task.is_known, strict=True)
        )
        samples = list(zip(task.test.paths, classes, strict=True))
        draw_fit(stem, job.name, fitted, samples, "unknown", runtime)
    judged = fitted.model.judge(encoded, task.test.paths)
    novelty = np.array([each.verdict.novelty for each in judged], float)
    read, scorer = np.isfinite(novelty), job.plan.scorer_name
    draw_scores(
        Path(f"{stem}{scorer}-scores.png"),
        f"{job.name}, {scorer} scorer",
        novelty[read],
        np.array(task.is_known)[read],
        fitted.model.calibration.threshold(job.plan.false_alarm),
    )


def _draw_summary(rows: Sequence[Row], folder: Path) -> None:
    from openset.report.pictures import draw_iir_against_f1

    points = {
        f"{row.method} {variation_of(row.preset, row.varied)} {row.scorer}": (
            row.mean["iir"],
            row.mean["f1_overall"],
        )
        for row in rows
        if "iir" in row.mean and row.clusters is None
    }
    if points:
        draw_iir_against_f1(folder / "iir-f1.png", points)

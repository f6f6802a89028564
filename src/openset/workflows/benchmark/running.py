"""Every task of a protocol under each config, through the same fit and evaluation as a user's."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from openset.base import progress
from openset.base.errors import OpensetError
from openset.encoders.encoder import encode
from openset.executors.executor import Executor, LocalExecutor
from openset.methods.plan import make_plan
from openset.methods.registry import resolve
from openset.model.config import Config
from openset.model.model import Model, Prediction
from openset.scorers.registry import STORED_SCORERS
from openset.workflows.benchmark.entries import Entry
from openset.workflows.benchmark.ledger import Ledger
from openset.workflows.benchmark.results import IIR_BEFORE, Results, Row, Run, variation_of
from openset.workflows.benchmark.splits import Protocol, Task
from openset.workflows.evaluate import FIGURES, measure
from openset.workflows.figures.stages import draw_fit
from openset.workflows.fit import calibrated_model, prepare
from openset.workflows.metrics import intra_inter_ratio


@dataclass(frozen=True)
class _Job:
    row: int
    entry: Entry
    config: Config
    key: bytes | None  # in the ledger

    @property
    def name(self) -> str:
        config = self.entry.config
        clusters = f"clusters={config.clusters}" * (config.clusters is not None)
        words = config.method, variation_of(config.preset, self.entry.varied), clusters
        return " ".join(filter(None, words))


def run_benchmark(
    protocols: Sequence[Protocol],
    entries: Sequence[Entry],
    executor: LocalExecutor,
    figures: Path | None = None,
) -> Results:
    """Run every entry on each repeat's protocol. Pictures of the first task go to ``figures``."""
    tasks = [(protocol, known) for protocol in protocols for known in protocol.tasks]
    runs: list[list[Run]] = [[] for _ in entries]
    with ExitStack() as stack:
        if executor.cache is None:  # the tasks still share features with each other
            executor = replace(executor, cache=Path(stack.enter_context(TemporaryDirectory())))
        assert executor.cache
        ledger = stack.enter_context(closing(Ledger(executor.cache, executor.device)))
        advance = stack.enter_context(progress.task("Runs", len(entries) * len(tasks)))
        for number, (protocol, known) in enumerate(tasks):
            task = protocol.task(known)
            for row, run in _runs(task, entries, ledger, executor, None if number else figures):
                runs[row].append(run)
                advance()
    results = Results([Row.of(entry, each) for entry, each in zip(entries, runs, strict=True)])
    results.unreadable = {k: v for each in runs for run in each for k, v in run.unreadable.items()}
    if figures:
        _draw_summary(results.rows, figures)
    return results


def _runs(
    task: Task, entries: Sequence[Entry], ledger: Ledger, executor: Executor, figures: Path | None
) -> Iterator[tuple[int, Run]]:
    """Run each entry on the task. Those that differ only in their scorer share one encoder."""
    asked = (replace(entry.config, seed=task.seed, thumbnails=False) for entry in entries)
    configs = [resolve(config, len(task.known)) for config in asked]
    sharing = defaultdict(list)
    cached = {row: config for row, config in enumerate(configs) if not entries[row].runs_own_code}
    keys = dict(zip(cached, ledger.keys([*cached.values()], task.train, task.test), strict=True))
    for row, config in enumerate(configs):
        key = keys.get(row)
        if key and not figures and (run := ledger.get(key)):
            yield row, run
            continue
        own = STORED_SCORERS[config.chosen_scorer].settings.names() | {"normalize"}
        settings = {name: value for name, value in config.resolved.items() if name not in own}
        shared = replace(
            config, scorer=None, own_scorer=None, chosen_scorer="", settings={}, resolved=settings
        )
        sharing[repr(shared)].append(_Job(row, entries[row], config, key))
    for jobs in sharing.values():
        try:
            for job, run in zip(jobs, _run_together(task, jobs, executor, figures), strict=True):
                if job.key:
                    ledger.put(job.key, run)
                yield job.row, run
        except OpensetError as error:
            if len(entries) == 1:
                raise
            raise OpensetError(f"with {jobs[0].name}: {error}") from error


def _run_together(
    task: Task, jobs: Sequence[_Job], executor: Executor, figures: Path | None
) -> Iterator[Run]:
    plan = make_plan(jobs[0].config, len(task.known))
    make_encoder = jobs[0].entry.make_encoder
    own_encoder = make_encoder(task.train, plan.config) if make_encoder else None
    samples, encoder = prepare(task.train, plan, executor, own_encoder)
    stream = encoder.encode(task.test.sources, executor)
    encoded, before = list(progress.track(stream, "Encoding", len(task.test))), None
    for earlier in encoder.log.earlier.values() if encoder.log and len(task.known) > 1 else ():
        before = encode(task.test[task.is_known], earlier, executor)
    for job in jobs:
        model = calibrated_model(samples, encoder, make_plan(job.config, len(task.known)))
        predictions = list(model.predict(encoded, false_alarm := model.false_alarm()))
        result = measure(model, task.test, predictions, false_alarm)
        iir = (
            intra_inter_ratio(model.normalized(before.embeddings), before.labels)
            if before
            else None
        )
        if figures:
            _draw(job, model, task, predictions, executor, figures, job is jobs[0])
        yield Run(
            task.known,
            task.seed,
            model.config.chosen_scorer,
            result.known_samples,
            false_alarm,
            model.calibration.expected_rate(false_alarm),
            {name: getattr(result, name) for name in FIGURES} | {IIR_BEFORE: iir},
            {**samples.left_out.unreadable, **result.unreadable},
        )


def _draw(
    job: _Job,
    model: Model,
    task: Task,
    predictions: Sequence[Prediction],
    executor: Executor,
    folder: Path,
    first: bool,
) -> None:
    from openset.workflows.figures.pictures import draw_scores

    stem = f"{folder / f'{job.row + 1:02}'}-{re.sub(r'[^A-Za-z0-9]+', '-', job.name)[:60]}-"
    if first:
        rows = zip(task.test.sources, task.test.label_names, task.is_known, strict=True)
        samples = [(source, str(name) if known else None) for source, name, known in rows]
        draw_fit(stem, job.name, model, samples, "unknown", executor)
    novelty = np.array([each.verdict.novelty for each in predictions], float)
    read, scorer = np.isfinite(novelty), job.config.chosen_scorer
    draw_scores(
        Path(f"{stem}{scorer}-scores.png"),
        f"{job.name}, {scorer} scorer",
        novelty[read],
        task.is_known[read],
        model.calibration.threshold(model.false_alarm()),
    )


def _draw_summary(rows: Sequence[Row], folder: Path) -> None:
    from openset.workflows.figures.pictures import draw_iir_against_f1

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

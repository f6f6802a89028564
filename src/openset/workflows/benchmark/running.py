"""Running each config on each task, through the same fit and evaluation that a user gets."""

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
from openset.encoders.encoding import encode
from openset.executors.executor import Executor, LocalExecutor
from openset.methods.plan import make_plan
from openset.methods.registry import resolve
from openset.model.config import Config
from openset.model.model import Model
from openset.model.prediction import Prediction
from openset.scorers.registry import STORED_SCORERS
from openset.workflows.benchmark.entries import Entry
from openset.workflows.benchmark.ledger import Ledger
from openset.workflows.benchmark.results import IIR_BEFORE, Results, Row, Run, describe_variation
from openset.workflows.benchmark.splits import Protocol, Task
from openset.workflows.evaluate import FIGURES, measure
from openset.workflows.figures.stages import draw_fit
from openset.workflows.fit import fit_and_calibrate, prepare
from openset.workflows.metrics import intra_inter_ratio

# The most characters of a job's name that go into the name of a chart's file.
_LONGEST_NAME = 60


@dataclass(frozen=True)
class _Job:
    """One entry that still has to be run on a task.

    ``row`` is the entry's position, ``config`` is its resolved config, and ``key`` is the run's key
    in the ledger, or None if the run cannot be cached.
    """

    row: int
    entry: Entry
    config: Config
    key: bytes | None

    @property
    def name(self) -> str:
        config = self.entry.config
        clusters = "" if config.clusters is None else f"clusters={config.clusters}"
        words = config.method, describe_variation(config.preset, self.entry.varied), clusters
        return " ".join(filter(None, words))

    @property
    def name_and_scorer(self) -> str:
        return f"{self.name}, {self.config.chosen_scorer} scorer"


def run_benchmark(
    protocols: Sequence[Protocol],
    entries: Sequence[Entry],
    executor: LocalExecutor,
    figures: Path | None = None,
) -> Results:
    """Fit and test every entry on every task. Runs that the cache holds are not made again.

    Parameters
    ----------
    protocols : sequence of Protocol
        One for each repeat, with its split and its tasks.
    entries : sequence of Entry
        The configs to compare.
    executor : LocalExecutor
        Says on which device the runs are made. Without a cache, a temporary one is used.
    figures : Path, optional
        The folder for the charts of the first task, and for one that compares all the rows.

    Returns
    -------
    Results
        One row for each entry, in order.

    Raises
    ------
    OpensetError
        If an entry cannot be fitted. Where there are several, the message names it.
    """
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
            task_figures = figures if number == 0 else None
            for row, run in _run_task(task, entries, ledger, executor, task_figures):
                runs[row].append(run)
                advance()
    results = Results()
    for entry, entry_runs in zip(entries, runs, strict=True):
        results.rows.append(Row.of(entry, entry_runs))
        for run in entry_runs:
            results.unreadable.update(run.unreadable)
    if figures:
        _draw_summary(results.rows, figures)
    return results


def _run_task(
    task: Task, entries: Sequence[Entry], ledger: Ledger, executor: Executor, figures: Path | None
) -> Iterator[tuple[int, Run]]:
    """Run each entry on one task, and give its position with its run.

    Entries that differ only in their scorer share one encoder.
    """
    seeded = (replace(entry.config, seed=task.seed, thumbnails=False) for entry in entries)
    configs = [resolve(config, len(task.known)) for config in seeded]
    jobs_by_encoder = defaultdict(list)
    cacheable = {
        row: config for row, config in enumerate(configs) if not entries[row].runs_own_code
    }
    keys = dict(
        zip(cacheable, ledger.keys([*cacheable.values()], task.train, task.test), strict=True)
    )
    for row, config in enumerate(configs):
        key = keys.get(row)
        # Charts need the fitted model, which the ledger does not keep.
        if key and not figures and (run := ledger.get(key)):
            yield row, run
            continue
        jobs_by_encoder[repr(_without_scorer(config))].append(_Job(row, entries[row], config, key))
    for jobs in jobs_by_encoder.values():
        runs = _run_together(task, jobs, executor, figures)
        for job in jobs:
            try:
                run = next(runs)
            except OpensetError as error:
                if len(entries) == 1:
                    raise
                raise OpensetError(f"with {job.name_and_scorer}: {error}") from error
            if job.key:
                ledger.put(job.key, run)
            yield job.row, run


def _without_scorer(config: Config) -> Config:
    """Blank out all that concerns only the scorer, which leaves what decides the encoder."""
    scorer_settings = STORED_SCORERS[config.chosen_scorer].settings.names() | {"normalize"}
    resolved = {
        name: value for name, value in config.resolved.items() if name not in scorer_settings
    }
    return replace(
        config, scorer=None, own_scorer=None, chosen_scorer="", settings={}, resolved=resolved
    )


def _run_together(
    task: Task, jobs: Sequence[_Job], executor: Executor, figures: Path | None
) -> Iterator[Run]:
    """Prepare the encoder that the jobs share, and then fit and test each job's scorer."""
    plan = make_plan(jobs[0].config, len(task.known))
    make_encoder = jobs[0].entry.make_encoder
    own_encoder = make_encoder(task.train, plan.config) if make_encoder else None
    samples, encoder = prepare(task.train, plan, executor, own_encoder)
    stream = encoder.encode(task.test.sources, executor)
    encoded = list(progress.track(stream, "Encoding", len(task.test)))

    # The known test samples, as the encoder saw them before its last stage of training.
    before = None
    if encoder.log and len(task.known) > 1:
        for earlier_encoder in encoder.log.earlier.values():
            before = encode(task.test[task.is_known], earlier_encoder, executor)

    for job in jobs:
        model = fit_and_calibrate(samples, encoder, make_plan(job.config, len(task.known)))
        false_alarm = model.false_alarm()
        predictions = list(model.predict(encoded, false_alarm))
        result = measure(model, task.test, predictions, false_alarm)
        iir_before = None
        if before:
            iir_before = intra_inter_ratio(model.normalized(before.embeddings), before.labels)
        if figures:
            _draw_run(job, model, task, predictions, executor, figures, with_fit=job is jobs[0])
        yield Run(
            known=task.known,
            seed=task.seed,
            scorer=model.config.chosen_scorer,
            known_samples=result.known_samples,
            false_alarm=false_alarm,
            expected_rate=model.calibration.expected_rate(false_alarm),
            figures={name: getattr(result, name) for name in FIGURES} | {IIR_BEFORE: iir_before},
            unreadable={**samples.left_out.unreadable, **result.unreadable},
        )


def _draw_run(
    job: _Job,
    model: Model,
    task: Task,
    predictions: Sequence[Prediction],
    executor: Executor,
    folder: Path,
    *,
    with_fit: bool,
) -> None:
    """Draw a run's scores, and if ``with_fit`` also the charts of its encoder's training."""
    from openset.workflows.figures.pictures import draw_scores

    plain_name = re.sub(r"[^A-Za-z0-9]+", "-", job.name)[:_LONGEST_NAME]
    stem = str(folder / f"{job.row + 1:02}-{plain_name}-")
    if with_fit:
        rows = zip(task.test.sources, task.test.label_names, task.is_known, strict=True)
        samples = [(source, str(name) if known else None) for source, name, known in rows]
        draw_fit(stem, job.name, model, samples, "unknown", executor)
    novelty = np.array([prediction.verdict.novelty for prediction in predictions], float)
    readable = np.isfinite(novelty)
    scorer = job.config.chosen_scorer
    draw_scores(
        Path(f"{stem}{scorer}-scores.png"),
        job.name_and_scorer,
        novelty[readable],
        task.is_known[readable],
        model.calibration.threshold(model.false_alarm()),
    )


def _draw_summary(rows: Sequence[Row], folder: Path) -> None:
    """Draw the overall F1 score against the intra-inter ratio, for the rows without clusters."""
    from openset.workflows.figures.pictures import draw_iir_against_f1

    points = {
        f"{row.method} {describe_variation(row.preset, row.varied)} {row.scorer}": (
            row.mean["iir"],
            row.mean["f1_overall"],
        )
        for row in rows
        if "iir" in row.mean and row.clusters is None
    }
    if points:
        draw_iir_against_f1(folder / "iir-f1.png", points)

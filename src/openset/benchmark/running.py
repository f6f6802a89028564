"""Every task of a protocol under each recipe, through the same fit and evaluation as a user's."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, pstdev
from tempfile import TemporaryDirectory

from openset.base import progress
from openset.benchmark.splits import Protocol
from openset.encoding.encoder import Runtime
from openset.methods.fitting import fit_model
from openset.methods.recipe import Recipe
from openset.model.evaluation import FIGURES, evaluate_model


@dataclass(frozen=True)
class Run:
    known: list[str]
    scorer: str
    known_samples: int
    expected_rate: float  # of false alarms: above the one asked for where samples are too few
    figures: dict[str, float | None]


@dataclass
class Row:
    """One recipe's runs. A figure's deviation is that of the tasks, without correction."""

    method: str
    scorer: str
    mean: dict[str, float]
    deviation: dict[str, float]
    runs: list[Run]


@dataclass
class Results:
    rows: list[Row] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)


def run_benchmark(protocol: Protocol, recipes: Sequence[Recipe], runtime: Runtime) -> Results:
    results = Results()
    with ExitStack() as stack:
        if runtime.cache is None:  # the tasks still share features with each other
            runtime = replace(runtime, cache=Path(stack.enter_context(TemporaryDirectory())))
        advance = stack.enter_context(progress.task("Tasks", len(recipes) * len(protocol.tasks)))
        for recipe in recipes:
            runs = []
            for known in protocol.tasks:
                runs.append(_run(protocol, known, recipe, runtime, results.unreadable))
                advance()
            results.rows.append(_row(recipe, runs))
    return results


def _run(
    protocol: Protocol, known: list[str], recipe: Recipe, runtime: Runtime, lost: dict[str, str]
) -> Run:
    train = protocol.training(known)
    fitted = fit_model(train.paths, train.labels, replace(recipe, thumbnails=False), runtime)
    result = evaluate_model(fitted.model, protocol.test, runtime)
    lost |= fitted.unreadable | result.unreadable
    return Run(
        known,
        fitted.model.description.scorer,
        result.known_samples,
        fitted.model.calibration.expected_rate(recipe.false_alarm),
        {name: getattr(result, name) for name in FIGURES},
    )


def _row(recipe: Recipe, runs: list[Run]) -> Row:
    values = {name: [v for r in runs if (v := r.figures[name]) is not None] for name in FIGURES}
    return Row(
        recipe.method,
        ", ".join(sorted({run.scorer for run in runs})),
        {name: fmean(each) for name, each in values.items() if each},
        {name: pstdev(each) for name, each in values.items() if each},
        runs,
    )

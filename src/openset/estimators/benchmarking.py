"""``openset.benchmark``."""

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from openset.base.errors import OpensetError, counted, warn
from openset.encoders.encoder import Encoder
from openset.estimators.backbone import own_encoder
from openset.estimators.inputs import path_in
from openset.executors.executor import LocalExecutor
from openset.model.config import Config
from openset.samples.table import Samples
from openset.scorers.own import check_detector
from openset.workflows.benchmark.entries import MakeEncoder
from openset.workflows.benchmark.grid import Grid, kind_named
from openset.workflows.benchmark.results import Row
from openset.workflows.benchmark.running import run_benchmark
from openset.workflows.benchmark.splits import Choice, read_protocols


def benchmark(
    kind: str,
    data: str | os.PathLike[str],
    *,
    method: str | Sequence[str] | None = None,
    scorer: Any = None,
    backbone: Any = None,
    preset: str | Sequence[str] | None = None,
    pretext: str | Sequence[str] | None = None,
    loss: str | Sequence[str] | None = None,
    vary: Mapping[str, Sequence[object]] | None = None,
    tables: bool = False,
    ablations: bool = False,
    classes: Sequence[str] | Sequence[Sequence[str]] | None = None,
    aliens: Sequence[str] | None = None,
    balanced: bool = False,
    splits: int | None = None,
    repeats: int = 1,
    clusters: int | str | None = None,
    false_alarm: float | None = None,
    tune: bool = False,
    size: int | None = None,
    reference: str | os.PathLike[str] | None = None,
    steps: int | None = None,
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
    cache: bool = True,
) -> Any:
    """Compare methods over many splits of labelled folders, as ``openset benchmark`` does.

    Parameters
    ----------
    kind
        ``"one-class"``, which is DOC's protocol, or ``"open-set"``, which is FD's.
    data
        Class folders, or a folder with ``train`` and ``test``.
    method, preset, pretext, loss
        A name, or a list of names to compare.
    scorer, backbone
        The same, or your own objects as an estimator takes them. A dictionary names each one.
    vary
        The values to compare for each setting.
    classes
        The known classes of one task, or a list of such lists.

    The other parameters are the command's flags of the same names.

    Returns
    -------
    pandas.DataFrame
        One row for each run: what was compared, the task's ``known`` classes, its ``seed``, and
        the figures of ``evaluate``.
    """
    if not find_spec("pandas"):
        raise OpensetError("benchmark gives a DataFrame; run pip install pandas")
    from pandas import DataFrame

    if repeats < 1 or (splits is not None and splits < 1):
        raise OpensetError("repeats and splits count runs; give 1 or more")
    scorers = _by_name(scorer)
    backbones = _by_name(backbone)
    own_scorers = {name: each for name, each in scorers.items() if not isinstance(each, str)}
    for each in own_scorers.values():
        check_detector(each)
    varied = {"pretext": pretext, "loss": loss, **(vary or {})}
    grid = Grid(
        methods=_listed(method),
        scorers=[*scorers],
        presets=_listed(preset),
        backbones=[*backbones],
        varied={name: _listed(values) for name, values in varied.items() if values is not None},
        tables=tables,
        ablations=ablations,
        own_scorers=own_scorers,
        own_backbones={k: _maker(v) for k, v in backbones.items() if not isinstance(v, str)},
    )
    given = Config(settings=settings or {}, reference=path_in(reference), steps=steps).given
    config = Config(
        size=size, clusters=clusters, false_alarm=false_alarm, tune=tune, seed=seed, settings=given
    )
    tasks = _listed(classes)
    if tasks and not isinstance(tasks[0], list | tuple):
        tasks = [tasks]
    known = [[*map(str, task)] for task in tasks]
    choice = Choice(known, [*map(str, _listed(aliens))] or None, splits, balanced)
    protocols = read_protocols(
        os.fspath(data), kind_named(kind), choice, range(seed, seed + repeats)
    )
    entries = grid.entries(kind_named(kind), config, len(protocols[0].tasks[0]))
    results = run_benchmark(protocols, entries, LocalExecutor.on(device, cache=cache))
    if results.unreadable:
        path, why = next(iter(results.unreadable.items()))
        warn(f"left out {counted(len(results.unreadable), 'file')}, such as {path}: {why}")
    return DataFrame([record for row in results.rows for record in _records(row)])


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple | range) else [given]


def _by_name(given: Any) -> dict[str, Any]:
    """Name each choice. A name or a path stands for itself, and an object is named by its type."""
    pairs = given.items() if isinstance(given, dict) else ((None, each) for each in _listed(given))
    named: dict[str, Any] = {}
    for name, each in pairs:
        if (text := path_in(each)) is not None:
            named[text] = text
            continue
        name = name or getattr(each, "__name__", type(each).__name__)
        named[f"{name} {len(named) + 1}" if name in named else name] = each
    return named


def _maker(backbone: Any) -> MakeEncoder:
    """Give a function that makes the encoder once, since tracing a module takes seconds."""
    made: list[Encoder] = []

    def make_encoder(samples: Samples, config: Config) -> Encoder:
        if not made or config.method not in ("auto", "frozen"):
            made.append(own_encoder(backbone, samples, config)[0])
        return made[0]

    return make_encoder


def _records(row: Row) -> list[dict[str, Any]]:
    compared = {
        "method": row.method,
        "preset": row.preset,
        "backbone": row.backbone or "default",
        "scorer": row.scorer,
        "clusters": row.clusters,
        **row.varied,
    }
    return [
        {
            **compared,
            "known": ", ".join(run.known),
            "seed": run.seed,
            "false_alarm": run.false_alarm,
            **run.figures,
        }
        for run in row.runs
    ]

"""The function ``openset.benchmark``, which compares methods and gives a table of the runs."""

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from openset.base.errors import OpensetError, counted, warn
from openset.encoders.encoder import Encoder
from openset.estimators.backbone import wrap_backbone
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
    """Compare methods on labelled folders, by hiding some classes and trying to catch them.

    Each task takes some classes as known, fits a model on their training samples, and tests it on
    samples of both known and hidden classes. Every combination of the methods, scorers, backbones,
    presets and varied settings is run on every task, as ``openset benchmark`` does.

    Parameters
    ----------
    kind : {"one-class", "open-set"}
        Whether a task has one known class, as in the DOC paper, or several, as in the FD paper.
    data : str or path
        A folder with ``train`` and ``test``, or a folder of class folders, which are then halved
        at random. A ``splits.json`` in it may list the tasks.
    method : str or list of str, default=None
        The methods to compare. None means ``"auto"``, unless other parameters call for the
        papers' methods: ``pretext`` and ``loss`` call for ``"fd"``, for example.
    scorer : str, object, list or dict, default=None
        The scorers to compare: names, or your own objects as an estimator takes them. The keys of
        a dictionary name your objects in the results. None lets each method choose.
    backbone : str, path, torch.nn.Module, callable, list or dict, default=None
        The pretrained networks to compare, given in the same ways. None is the preset's network.
    preset : str or list of str, default=None
        The presets to compare. None means ``"default"``.
    pretext : str or list of str, default=None
        For ``"fd"``: the pre-training tasks to compare.
    loss : str or list of str, default=None
        For ``"fd"``: the fine-tuning losses to compare.
    vary : dict of str to list, default=None
        The values to compare for each setting, as in ``{"resize": ["stretch", "pad"]}``.
    tables : bool, default=False
        Whether to add all that the tables of the DOC or the FD paper compare.
    ablations : bool, default=False
        Whether to add runs of DOC with one thing changed: the number of templates, the layer, the
        reference set or lambda.
    classes : list of str, or list of such lists, default=None
        The known classes of one task, or of each task. For ``"one-class"``, each class is a task
        of its own. With None, the tasks come from ``splits.json`` or are drawn at random.
    aliens : list of str, default=None
        The only classes to test as unknown. None means every class that is not known.
    balanced : bool, default=False
        Whether to test on no more unknown samples than known ones.
    splits : int, default=None
        The number of tasks to draw, in place of those in ``splits.json``.
    repeats : int, default=1
        How many times to run everything, each time with the next seed.
    clusters : int or "auto", default=None
        Ignore the training labels, and find this many classes by clustering.
    false_alarm : float, default=None
        The share of known samples that may be called unknown. None is the preset's, usually 0.05.
    tune : bool, default=False
        Whether to train the backbone's last blocks, where a trial shows that it helps.
    size : int, default=None
        The side, in pixels, of the square that images are resized to. None leaves it to the preset
        and the backbone.
    reference : str or path, default=None
        For ``"doc"`` and ``"binary"``: a folder of images of many other things.
    steps : int, default=None
        The number of training steps in each stage. None lets each method choose.
    seed : int, default=0
        The seed of the first repeat.
    settings : dict, default=None
        Further settings, as ``--set`` takes them on the command line.
    device : {"auto", "cpu", "cuda", "mps"}, default="auto"
        Where the networks run. ``"auto"`` takes a GPU where that is faster.
    cache : bool, default=True
        Whether to keep embeddings and finished runs on disk, so that neither is computed twice.

    Returns
    -------
    pandas.DataFrame
        A row for each run: what was compared, the task's ``known`` classes, its ``seed``, its
        ``false_alarm`` rate, and the figures of an estimator's ``evaluate``.

    Raises
    ------
    OpensetError
        If pandas is not installed, a name or a setting is not valid, or the data has too few
        classes for a task.

    Examples
    --------
    >>> from openset import benchmark
    >>> runs = benchmark("one-class", "photos", scorer=["knn", "gmm"])  # doctest: +SKIP
    >>> mean_auroc = runs.groupby("scorer")["auroc"].mean()  # doctest: +SKIP
    """
    if not find_spec("pandas"):
        raise OpensetError("benchmark gives a DataFrame; run pip install pandas")
    from pandas import DataFrame

    if repeats < 1 or (splits is not None and splits < 1):
        raise OpensetError("repeats and splits count runs; give 1 or more")
    scorers = _by_name(scorer)
    backbones = _by_name(backbone)
    own_scorers = {name: value for name, value in scorers.items() if not isinstance(value, str)}
    for detector in own_scorers.values():
        check_detector(detector)
    varied = {"pretext": pretext, "loss": loss, **(vary or {})}
    grid = Grid(
        methods=_as_list(method),
        scorers=[*scorers],
        presets=_as_list(preset),
        backbones=[*backbones],
        varied={name: _as_list(values) for name, values in varied.items() if values is not None},
        tables=tables,
        ablations=ablations,
        own_scorers=own_scorers,
        own_backbones={
            name: _encoder_factory(value)
            for name, value in backbones.items()
            if not isinstance(value, str)
        },
    )
    # ``reference`` and ``steps`` travel as settings, which only the methods that have them take.
    given = Config(settings=settings or {}, reference=path_in(reference), steps=steps).given
    config = Config(
        size=size, clusters=clusters, false_alarm=false_alarm, tune=tune, seed=seed, settings=given
    )
    tasks = _as_list(classes)
    if tasks and not isinstance(tasks[0], list | tuple):
        tasks = [tasks]  # a flat list of classes was given
    known_classes = [[str(name) for name in task] for task in tasks]
    unknown_classes = [str(name) for name in _as_list(aliens)]
    choice = Choice(known_classes, unknown_classes or None, splits, balanced)
    protocols = read_protocols(
        os.fspath(data), kind_named(kind), choice, range(seed, seed + repeats)
    )
    entries = grid.entries(kind_named(kind), config, len(protocols[0].tasks[0]))
    results = run_benchmark(protocols, entries, LocalExecutor.on(device, cache=cache))
    if results.unreadable:
        path, why = next(iter(results.unreadable.items()))
        warn(f"left out {counted(len(results.unreadable), 'file')}, such as {path}: {why}")
    return DataFrame([record for row in results.rows for record in _records_of_runs(row)])


def _as_list(given: Any) -> list[Any]:
    """Give one value, several values or None as a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple | range) else [given]


def _by_name(given: Any) -> dict[str, Any]:
    """Give each scorer or backbone the name that the results will show.

    A name or a path stands for itself. An object is named by its key if ``given`` is a dictionary,
    and otherwise by its own name or its type.
    """
    pairs = given.items() if isinstance(given, dict) else ((None, item) for item in _as_list(given))
    named: dict[str, Any] = {}
    for name, choice in pairs:
        if (text := path_in(choice)) is not None:
            named[text] = text
            continue
        name = name or getattr(choice, "__name__", type(choice).__name__)
        if name in named:
            name = f"{name} {len(named) + 1}"
        named[name] = choice
    return named


def _encoder_factory(backbone: Any) -> MakeEncoder:
    """Give a function that makes the encoder only once, since tracing a module takes seconds."""
    encoders: list[Encoder] = []

    def make_encoder(samples: Samples, config: Config) -> Encoder:
        # With any other method, ``wrap_backbone`` is called so that it refuses.
        if not encoders or config.method not in ("auto", "frozen"):
            encoders.append(wrap_backbone(backbone, samples, config).encoder)
        return encoders[0]

    return make_encoder


def _records_of_runs(row: Row) -> list[dict[str, Any]]:
    """Flatten one compared combination into a row of the DataFrame for each of its runs."""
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

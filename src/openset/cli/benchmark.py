"""``openset benchmark``."""

from dataclasses import asdict
from typing import Annotated, cast, get_args

from typer import Argument, Option

from openset.base.errors import OpensetError, counted
from openset.benchmark.running import Row, run_benchmark
from openset.benchmark.splits import Kind, read_protocol
from openset.cli import options, terminal
from openset.encoding.encoder import Runtime
from openset.methods.recipe import Recipe
from openset.model.summary import percent

_COLUMNS = {
    "one-class": {"auroc": "AUROC", "equal_error_rate": "equal error"},
    "open-set": {"auroc": "AUROC", "oscr": "OSCR", "closed_set_accuracy": "accuracy"},
}
_AT_THRESHOLD = {"false_alarm_rate": "false alarms", "unknown_recall": "caught"}


def benchmark(
    kind: Annotated[
        str, Argument(metavar="one-class|open-set", help="One known class a task, or several.")
    ],
    data: Annotated[
        str, Argument(metavar="DATA", help="Class folders, or train/, test/ and splits.json.")
    ],
    methods: Annotated[
        list[str] | None,
        Option("--method", metavar="NAME", help=f"{options.METHOD_NAMES}; repeatable."),
    ] = None,
    scorers: Annotated[
        list[str] | None,
        Option("--scorer", metavar="NAME", help=f"{options.SCORER_NAMES}; repeatable."),
    ] = None,
    classes: Annotated[
        str | None, Option(metavar="A,B", help="The known classes: each in turn, or together.")
    ] = None,
    splits: Annotated[
        int | None, Option(metavar="N", min=1, help="Draw this many tasks, whatever DATA lists.")
    ] = None,
    clusters: options.Clusters = None,
    false_alarm: options.Rate = 0.05,
    backbone: options.Backbone = None,
    size: options.Size = None,
    seed: options.Seed = 0,
    settings: options.Settings = None,
    as_json: options.Json = False,
    device: options.Device = "auto",
    cache: options.Cache = True,
) -> None:
    """Compare methods over many splits of labelled folders."""
    if kind not in get_args(Kind):
        raise OpensetError(f"no benchmark named {kind!r}; choose one-class or open-set")
    recipes = [
        Recipe(
            method=method,
            scorer=scorer or None,
            backbone=backbone,
            size=size,
            clusters=options.clusters_in(clusters),
            false_alarm=false_alarm,
            seed=seed,
            settings=options.settings_in(settings),
        )
        for method in _each(methods) or ["auto"]
        for scorer in _each(scorers) or [""]
    ]
    known = options.names_in(classes)
    protocol = read_protocol(data, cast(Kind, kind), classes=known, count=splits, seed=seed)
    results = run_benchmark(protocol, recipes, Runtime.of(device, cache=cache))
    if as_json:
        terminal.say_json({"kind": kind, "data": data, **asdict(results)})
    else:
        terminal.say(
            f"{data}: {counted(len(protocol.tasks), kind + ' task')} from {protocol.origin}.",
            f"Mean +- deviation over tasks; false alarms asked for: {percent(false_alarm)}.",
            "",
        )
        _print(results.rows, _COLUMNS[kind] | _AT_THRESHOLD)
        highest = max(run.expected_rate for row in results.rows for run in row.runs)
        if highest > false_alarm:
            terminal.say("", f"Some tasks have too few samples to go below {percent(highest)}.")
    terminal.finish(results.unreadable)


def _each(values: list[str] | None) -> list[str]:
    """A flag may be repeated, or hold several names with commas between."""
    return list(dict.fromkeys(name.strip() for text in values or [] for name in text.split(",")))


def _print(rows: list[Row], columns: dict[str, str]) -> None:
    def cell(row: Row, name: str) -> str:
        return f"{row.mean[name]:.3f} +- {row.deviation[name]:.3f}" if name in row.mean else "-"

    terminal.say_table(
        ["method", "scorer", *columns.values()],
        ([row.method, row.scorer, *(cell(row, name) for name in columns)] for row in rows),
        texts=2,
    )

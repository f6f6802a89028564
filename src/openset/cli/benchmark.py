"""``openset benchmark``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from openset.base.errors import counted
from openset.base.forcing import protect
from openset.cli import options, terminal
from openset.cli.tables import say_results
from openset.executors.executor import LocalExecutor
from openset.methods.registry import METHODS
from openset.model.config import Config
from openset.model.summary import percent
from openset.scorers.registry import SCORERS
from openset.workflows.benchmark.grid import Grid, kind_named
from openset.workflows.benchmark.results import Results
from openset.workflows.benchmark.running import run_benchmark
from openset.workflows.benchmark.splits import Choice, Kind, Protocol, read_protocols
from openset.workflows.figures.stages import make_figures_folder

Several = list[str] | None


def benchmark(
    kind: Annotated[
        str, Argument(metavar="one-class|open-set", help="One known class a task, or several.")
    ],
    data: Annotated[
        str, Argument(metavar="DATA", help="Class folders, or train/, test/ and splits.json.")
    ],
    methods: Annotated[
        Several, Option("--method", metavar="NAME", help=f"{', '.join(METHODS)}; repeatable.")
    ] = None,
    scorers: Annotated[
        Several, Option("--scorer", metavar="NAME", help=f"{', '.join(SCORERS)}; repeatable.")
    ] = None,
    presets: Annotated[
        Several, Option("--preset", metavar="default|fast|paper", help="Repeatable.")
    ] = None,
    pretexts: Annotated[
        Several, Option("--pretext", metavar=options.PRETEXT_NAMES, help="Repeatable.")
    ] = None,
    losses: Annotated[Several, Option("--loss", metavar="ce|triplet", help="Repeatable.")] = None,
    vary: Annotated[
        Several, Option(metavar="KEY=A,B", help="A row for each value of a setting; repeatable.")
    ] = None,
    tables: Annotated[
        bool, Option("--tables", help="Compare all that the DOC or FD paper's tables compare.")
    ] = False,
    ablations: Annotated[
        bool, Option("--ablations", help="Vary DOC's templates, layer, reference set and lambda.")
    ] = False,
    classes: Annotated[
        Several, Option(metavar="A,B", help="The known classes: each in turn, or together.")
    ] = None,
    aliens: Annotated[
        str | None, Option(metavar="A,B", help="Test on only these unknown classes.")
    ] = None,
    balanced: Annotated[
        bool, Option("--balanced", help="Draw as many unknown test images as known ones.")
    ] = False,
    splits: Annotated[
        int | None, Option(metavar="N", min=1, help="Draw this many tasks, whatever DATA lists.")
    ] = None,
    repeats: Annotated[
        int, Option(metavar="N", min=1, max=1000, help="Run it all with this many seeds.")
    ] = 1,
    clusters: options.Clusters = None,
    false_alarm: options.Rate = None,
    tune: options.Tune = False,
    backbones: Annotated[
        Several, Option("--backbone", metavar="NAME|FILE", help="As for fit; repeatable.")
    ] = None,
    size: options.Size = None,
    reference: options.Reference = None,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    settings: options.Settings = None,
    figures: options.Figures = None,
    as_json: options.Json = False,
    device: options.Device = "auto",
    cache: options.Cache = True,
) -> None:
    """Compare methods over many splits of labelled folders."""
    kind = kind_named(kind)
    config = Config(
        size=size,
        clusters=options.clusters_in(clusters),
        false_alarm=false_alarm,
        tune=tune,
        seed=seed,
        settings=Config(
            settings=options.settings_in(settings), reference=reference, steps=steps
        ).given,
    )
    varied = {key: _each([text]) for key, text in options.settings_in(vary, "--vary").items()}
    varied |= {k: _each(v) for k, v in (("pretext", pretexts), ("loss", losses)) if v}
    known = [options.names_in(text) or [] for text in classes or []]
    choice = Choice(known, options.names_in(aliens, "--aliens"), splits, balanced)
    protocols = read_protocols(data, kind, choice, range(seed, seed + repeats))
    grid = Grid(
        methods=_each(methods),
        scorers=_each(scorers),
        presets=_each(presets),
        backbones=list(dict.fromkeys(backbones or [])),
        varied=varied,
        tables=tables,
        ablations=ablations,
    )
    entries = grid.entries(kind, config, len(protocols[0].tasks[0]))
    if figures:
        if reference:
            protect(Path(reference).rglob("*"))
        protect([*protocols[0].train.ids, *protocols[0].test.ids])
        make_figures_folder(figures, benchmark=True)
    results = run_benchmark(protocols, entries, LocalExecutor.on(device, cache=cache), figures)
    if as_json:
        terminal.say_json({"kind": kind, "data": data, **asdict(results)})
    else:
        _print(data, kind, protocols, results)
    terminal.finish(results.unreadable)


def _each(values: Several) -> list[str]:
    """List a flag's names, whether it was repeated or holds several with commas between."""
    return list(dict.fromkeys(name.strip() for text in values or [] for name in text.split(",")))


def _print(data: str, kind: Kind, protocols: list[Protocol], results: Results) -> None:
    runs = [run for row in results.rows for run in row.runs]
    rates = " or ".join(map(percent, sorted({run.false_alarm for run in runs})))
    times = f", each with {len(protocols)} seeds" * (len(protocols) > 1)
    is_single = len(runs) == len(results.rows)
    basis = "One run each" if is_single else "Mean +- deviation over runs"
    terminal.say(
        f"{data}: {counted(len(protocols[0].tasks), kind + ' task')} "
        f"from {protocols[0].origin}{times}.",
        f"{basis}; false alarms asked for: {rates}.",
    )
    say_results(kind, results.rows)
    if short := [run.expected_rate for run in runs if run.expected_rate > run.false_alarm]:
        terminal.say("", f"Some tasks have too few samples to go below {percent(max(short))}.")

"""The command ``openset benchmark``, which compares methods on a labelled data set."""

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

_Repeatable = list[str] | None


def benchmark(
    kind: Annotated[
        str,
        Argument(
            metavar="one-class|open-set",
            help="Whether each task has one known class (one-class) or several (open-set).",
        ),
    ],
    data: Annotated[
        str,
        Argument(
            metavar="DATA",
            help="A folder with a subfolder for each class, or with train/ and test/ folders of "
            "those. A splits.json in it may list the tasks.",
        ),
    ],
    methods: Annotated[
        _Repeatable,
        Option(
            "--method",
            metavar="NAME",
            help=f"A method to compare: {', '.join(METHODS)}. May be repeated.",
        ),
    ] = None,
    scorers: Annotated[
        _Repeatable,
        Option(
            "--scorer",
            metavar="NAME",
            help=f"A rule for how strange a sample is: {', '.join(SCORERS)}. May be repeated.",
        ),
    ] = None,
    presets: Annotated[
        _Repeatable,
        Option(
            "--preset",
            metavar="default|fast|best|paper",
            help="A ready-made set of settings to compare. May be repeated.",
        ),
    ] = None,
    pretexts: Annotated[
        _Repeatable,
        Option(
            "--pretext",
            metavar=options.PRETEXT_NAMES,
            help="For the method fd: a task to train on before the labels. May be repeated.",
        ),
    ] = None,
    losses: Annotated[
        _Repeatable,
        Option(
            "--loss",
            metavar="ce|triplet",
            help="For the method fd: a way to learn the labels, by cross-entropy (ce) or by "
            "triplets. May be repeated.",
        ),
    ] = None,
    vary: Annotated[
        _Repeatable,
        Option(
            metavar="KEY=A,B",
            help="Compare these values of a setting, as in resize=stretch,pad. May be repeated.",
        ),
    ] = None,
    tables: Annotated[
        bool,
        Option(
            "--tables",
            help="Run every comparison in the tables of the paper on Deep One-Class classification "
            "(for one-class) or on Feature Decoupling (for open-set).",
        ),
    ] = False,
    ablations: Annotated[
        bool,
        Option(
            "--ablations",
            help="Run the method doc with one thing changed at a time: the number of templates, "
            "the layer, the reference set, or lambda.",
        ),
    ] = False,
    classes: Annotated[
        _Repeatable,
        Option(
            metavar="A,B",
            help="The known classes. For one-class each is a task of its own, and for open-set "
            "they are one task together. May be repeated.",
        ),
    ] = None,
    aliens: Annotated[
        str | None,
        Option(
            metavar="A,B", help="Test only these classes as the unknown ones, not all the others."
        ),
    ] = None,
    balanced: Annotated[
        bool, Option("--balanced", help="Test on no more unknown samples than known ones.")
    ] = False,
    splits: Annotated[
        int | None,
        Option(
            metavar="N", min=1, help="Choose this many tasks at random, and ignore any splits.json."
        ),
    ] = None,
    repeats: Annotated[
        int,
        Option(
            metavar="N",
            min=1,
            max=1000,
            help="Run everything this many times, with other random choices each time.",
        ),
    ] = 1,
    clusters: options.Clusters = None,
    false_alarm: options.Rate = None,
    tune: options.Tune = False,
    backbones: Annotated[
        _Repeatable,
        Option(
            "--backbone",
            metavar="NAME|FILE",
            help="A ready-trained network to compare, named as for 'openset fit'. May be repeated.",
        ),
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
    """Compare methods on your own labelled folders.

    Each task learns some of the classes, and is then tested on how well it tells them from the
    other classes, which it has never seen. The results are averaged over the tasks.
    """
    kind = kind_named(kind)
    # This first Config only merges --reference and --steps into the values of --set. Each method
    # of the benchmark then takes those of the values that it has a setting for.
    given = Config(settings=options.settings_in(settings), reference=reference, steps=steps).given
    config = Config(
        size=size,
        clusters=options.clusters_in(clusters),
        false_alarm=false_alarm,
        tune=tune,
        seed=seed,
        settings=given,
    )
    varied = {
        key: _distinct_names([text]) for key, text in options.settings_in(vary, "--vary").items()
    }
    if pretexts:
        varied["pretext"] = _distinct_names(pretexts)
    if losses:
        varied["loss"] = _distinct_names(losses)
    known = [options.names_in(text) or [] for text in classes or []]
    choice = Choice(known, options.names_in(aliens, "--aliens"), splits, balanced)
    protocols = read_protocols(data, kind, choice, range(seed, seed + repeats))
    grid = Grid(
        methods=_distinct_names(methods),
        scorers=_distinct_names(scorers),
        presets=_distinct_names(presets),
        backbones=list(dict.fromkeys(backbones or [])),
        varied=varied,
        tables=tables,
        ablations=ablations,
    )
    known_class_count = len(protocols[0].tasks[0])
    entries = grid.entries(kind, config, known_class_count)
    if figures:  # even with --force, no chart may replace an input
        if reference:
            protect(Path(reference).rglob("*"))
        protect([*protocols[0].train.ids, *protocols[0].test.ids])
        make_figures_folder(figures, benchmark=True)
    results = run_benchmark(protocols, entries, LocalExecutor.on(device, cache=cache), figures)
    if as_json:
        terminal.say_json({"kind": kind, "data": data, **asdict(results)})
    else:
        _print_results(data, kind, protocols, results)
    terminal.report_unreadable(results.unreadable)


def _distinct_names(values: _Repeatable) -> list[str]:
    """List a flag's names, whether it was repeated or holds several with commas between."""
    return list(dict.fromkeys(name.strip() for text in values or [] for name in text.split(",")))


def _print_results(data: str, kind: Kind, protocols: list[Protocol], results: Results) -> None:
    runs = [run for row in results.rows for run in row.runs]
    rates = " or ".join(map(percent, sorted({run.false_alarm for run in runs})))
    times = f", each with {len(protocols)} seeds" if len(protocols) > 1 else ""
    one_run_each = len(runs) == len(results.rows)
    basis = "One run each" if one_run_each else "Mean +- deviation over runs"
    terminal.say(
        f"{data}: {counted(len(protocols[0].tasks), kind + ' task')} "
        f"from {protocols[0].origin}{times}.",
        f"{basis}; false alarms asked for: {rates}.",
    )
    say_results(kind, results.rows)
    if higher_rates := [run.expected_rate for run in runs if run.expected_rate > run.false_alarm]:
        rate = percent(max(higher_rates))
        terminal.say("", f"Some tasks have too few samples to keep false alarms below {rate}.")

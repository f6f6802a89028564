"""``openset evaluate``."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument

from openset.base.atomic import check_outputs
from openset.base.errors import counted, listed, warn
from openset.cli import options, terminal
from openset.data.folders import find_classes
from openset.encoding.encoder import Runtime
from openset.model.evaluation import FIGURES, Evaluation, evaluate_encoded, truth_of
from openset.model.summary import percent
from openset.report.gathering import Gatherer
from openset.report.page import write_report

_MOST_UNKNOWN_FOLDERS_SHOWN = 10
_AT_ANY_THRESHOLD = ("auroc", "equal_error_rate", "closed_set_accuracy")


def evaluate(
    model_file: options.ModelFile,
    data: Annotated[
        str, Argument(metavar="DATA", help="Class folders; those the model lacks are unknown.")
    ],
    as_json: options.Json = False,
    report: options.Report = None,
    false_alarm: options.OtherRate = None,
    device: options.Device = "auto",
    cache: options.Cache = True,
) -> None:
    """Measure a model on labelled folders."""
    model, rate = options.model_and_rate(model_file, false_alarm)
    found = find_classes(data, part="test", kind=model.kind)
    check_outputs([report], [model_file, data, *found.paths])
    runtime, gatherer = Runtime.of(device, cache=cache), Gatherer(model, found.paths)
    encoded = model.encode(found.paths, runtime, digests=True)
    result = evaluate_encoded(model, found, encoded, rate, gatherer.see if report else None)
    if not result.known_samples:
        warn(f"no folder in {data} is named like a class: {listed(model.description.classes)}")
    if report:
        run = gatherer.finish(runtime, truth_of(model, found.labels))
        figures = {FIGURES[name]: getattr(result, name) for name in _AT_ANY_THRESHOLD}
        write_report(report, model, model_file, run, rate, figures)
        terminal.note(f"Wrote {report}.")
    if as_json:
        terminal.say_json(asdict(result))
    else:
        _print(result, model.noun)
    terminal.finish(result.unreadable)


def _print(result: Evaluation, noun: str) -> None:
    terminal.say(
        f"{counted(result.known_samples, f'known {noun}')} and {result.unknown_samples:,} unknown, "
        f"at a false-alarm rate of {percent(result.false_alarm)}."
    )
    if copies := result.copies_of_training:
        terminal.say(f"Also in training, which flatters the figures: {counted(copies, noun)}.")
    elif noun == "graph":
        terminal.say("None of them is also in training.")
    terminal.say("")
    figures = {words: getattr(result, name) for name, words in FIGURES.items()}
    terminal.say_table(
        None,
        ([words, "-" if value is None else f"{value:.3f}"] for words, value in figures.items()),
    )
    if not result.unknown_samples:
        terminal.say("", "The figures left blank need a folder that is not a known class.")
    if known := {name: row for name, row in result.by_class.items() if row.known}:
        terminal.say("")
        terminal.say_table(
            ["known class", f"{noun}s", "false alarms", "closest class right"],
            (
                [name, f"{r.samples:,}", f"{r.flagged / r.samples:.1%}", f"{r.accuracy:.1%}"]
                for name, r in known.items()
            ),
        )
    caught = {name: r.flagged / r.samples for name, r in result.by_class.items() if not r.known}
    if hardest := sorted(caught, key=lambda name: caught[name])[:_MOST_UNKNOWN_FOLDERS_SHOWN]:
        terminal.say("")
        terminal.say_table(
            ["unknown folder", f"{noun}s", "caught"],
            (
                [name, f"{result.by_class[name].samples:,}", f"{caught[name]:.1%}"]
                for name in hardest
            ),
        )
        if rest := len(caught) - len(hardest):
            terminal.say(f"and {rest:,} more, caught at least as often; --json lists all")

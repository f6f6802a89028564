"""The command ``openset evaluate``, which measures a saved model on labelled samples."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from openset.base.atomic import check_outputs
from openset.base.errors import counted, listed, warn
from openset.base.file_kinds import Kind
from openset.base.forcing import protect
from openset.cli import options, terminal
from openset.executors.executor import LocalExecutor
from openset.model.summary import percent
from openset.samples.folders import find_classes
from openset.samples.names import warn_of_near_misses
from openset.web.report.page import write_report
from openset.workflows.batch import Judging
from openset.workflows.evaluate import FIGURES, PIXEL_FIGURES, Evaluation, threshold_free_figures
from openset.workflows.evaluate import evaluate as evaluate_model
from openset.workflows.gathering import Gatherer
from openset.workflows.known_folders import true_folder_numbers

_MOST_UNKNOWN_FOLDERS_SHOWN = 10


def evaluate(
    model_file: options.ModelFile,
    data: Annotated[
        str,
        Argument(
            metavar="DATA",
            help="A folder with a subfolder for each class. Any subfolder that is not named for "
            "one of the model's classes holds unknown samples.",
        ),
    ],
    as_json: options.Json = False,
    report: options.Report = None,
    false_alarm: options.OtherRate = None,
    adapt: options.Adapt = False,
    ground_truth: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="For the method patch: a folder of pictures that mark the true defects, each "
            "named CLASS/NAME_mask.png, to measure how well the defects are located.",
        ),
    ] = None,
    device: options.Device = "auto",
    cache: options.Cache = True,
) -> None:
    """Measure a model on samples whose classes you know.

    It shows how many unknown samples are caught, how many known ones raise a false alarm, and how
    often the class is right. Use samples that the model was not fitted on.
    """
    model, false_alarm = options.model_and_rate(model_file, false_alarm)
    samples = find_classes(data, model.selector(), part="test", known=model.classes)
    warn_of_near_misses(samples.classes, model.classes)
    if ground_truth:
        # Even with --force, the report must not replace a mask.
        protect(ground_truth.rglob("*"))
    check_outputs({Kind.REPORT: report}, [model_file, data, *samples.ids])
    executor = LocalExecutor.on(device, cache=cache)
    judging = Judging(model, false_alarm, adapt)
    gatherer = Gatherer(model, samples.sources, false_alarm)
    watching = gatherer.watching if report else iter  # ``iter`` passes the stream on as it is
    result, model = evaluate_model(judging, samples, executor, watching, ground_truth)
    if not result.known_samples:
        warn(f"no folder in {data} is named like a class: {listed(model.classes)}")
    if report:
        gathered = gatherer.finish(executor, true_folder_numbers(model, samples))
        write_report(
            report, model, model_file, gathered, false_alarm, threshold_free_figures(result)
        )
        terminal.note(f"Wrote {report}.")
    if as_json:
        terminal.say_json(asdict(result))
    else:
        _print_evaluation(result, model.modality.noun)
    terminal.report_unreadable(result.unreadable)


def _print_evaluation(result: Evaluation, noun: str) -> None:
    terminal.say(
        f"{counted(result.known_samples, f'known {noun}')} and {result.unknown_samples:,} unknown, "
        f"at a false-alarm rate of {percent(result.false_alarm)}."
    )
    if copies := result.copies_of_training:
        terminal.say(f"Also in training, which flatters the figures: {counted(copies, noun)}.")
    else:
        terminal.say("None of them is also in training.")
    terminal.say("")
    _print_figures(result)
    _print_known_classes(result, noun)
    _print_unknown_folders(result, noun)


def _print_figures(result: Evaluation) -> None:
    figures = {words: getattr(result, name) for name, words in FIGURES.items()}
    if result.aupro is not None:  # the figures of pixels exist only with --ground-truth
        figures |= {words: getattr(result, name) for name, words in PIXEL_FIGURES.items()}
    terminal.say_table(
        None,
        ([words, "-" if value is None else f"{value:.3f}"] for words, value in figures.items()),
    )
    if not result.unknown_samples:
        terminal.say("", "The figures shown as '-' need a folder that is not a known class.")


def _print_known_classes(result: Evaluation, noun: str) -> None:
    rows = [
        [name, f"{row.samples:,}", f"{row.flagged / row.samples:.1%}", f"{row.accuracy:.1%}"]
        for name, row in result.by_class.items()
        if row.known
    ]
    if rows:
        terminal.say("")
        terminal.say_table(["known class", f"{noun}s", "false alarms", "closest class right"], rows)


def _print_unknown_folders(result: Evaluation, noun: str) -> None:
    """Print the folders of unknown samples that were caught least often."""
    caught = {
        name: row.flagged / row.samples for name, row in result.by_class.items() if not row.known
    }
    hardest = sorted(caught, key=lambda name: caught[name])[:_MOST_UNKNOWN_FOLDERS_SHOWN]
    if not hardest:
        return
    terminal.say("")
    terminal.say_table(
        ["unknown folder", f"{noun}s", "caught"],
        ([name, f"{result.by_class[name].samples:,}", f"{caught[name]:.1%}"] for name in hardest),
    )
    if rest := len(caught) - len(hardest):
        terminal.say(f"and {rest:,} more, caught at least as often; --json lists all")

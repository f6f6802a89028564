"""The command ``openset info``, and the lines about a model that other commands print too."""

from collections import Counter
from typing import Any

from openset.base.errors import counted, listed, sentence
from openset.cli import options, terminal
from openset.methods.registry import METHODS
from openset.model.file.reading import load_model
from openset.model.model import Model
from openset.model.notes import columns_left_out, outlook, screening, shortfall
from openset.model.summary import percent, summarise
from openset.samples.outputs import SUMMARIES

# Tuning is suggested only for a model that should catch less than this share of the unknowns.
_GOOD_CATCH = 0.75
# Where the expected range of false alarms comes from, for each kind of calibration.
_BASIS_OF_RATE = {
    "cross-fit": "estimated from {} used in training, so approximate",
    "held-out": "measured on {} held out of training",
}


def info(model_file: options.ModelFile, as_json: options.Json = False) -> None:
    """Show a model's classes, settings and expected false alarms."""
    model = load_model(model_file)
    summary = summarise(model)
    if as_json:
        terminal.say_json(summary)
        return
    terminal.say(*_description_lines(model, summary), "")
    terminal.say_table(
        ["class", "examples", "flagged in calibration"],
        (
            [name, f"{row['examples']:,}", f"{row['flagged']:,} of {row['calibration_samples']:,}"]
            for name, row in summary["by_class"].items()
        ),
    )
    # A model of clusters remembers which folders the samples of each cluster came from.
    origins = model.origins or []
    if len({folder for origin in origins for folder in origin}) > 1:
        terminal.say("")
        for name, origin in zip(summary["classes"], origins, strict=True):
            counts = Counter(origin).most_common()
            parts = (f"{folder or '(no label)'} {count:,}" for folder, count in counts)
            terminal.say(f"{name} came from {listed(parts, 4)}.")


def _description_lines(model: Model, summary: dict[str, Any]) -> list[str]:
    """Say how a model was made and what to expect of it, above the table of its classes."""
    lines = [
        f"Model id: {summary['id']}.",
        f"Method {summary['method']}, {summary['preset']} preset, {summary['scorer']} scorer, "
        f"seed {summary['seed']}.",
        f"Encoder: {encoder_words(model)}.",
    ]
    if summary["licence"]:
        lines.append(f"Licence of its weights: {summary['licence']}.")
    lines += [*guard_lines(model), *model.modality.notes(), *left_out_lines(model)]
    if model.config.method in METHODS:  # another version of openset may have made the model
        lines += METHODS[model.config.method].advice(model)
    settings = (
        f"{key}={','.join(map(str, value)) if isinstance(value, list) else value}"
        for key, value in summary["settings"].items()
        if value not in (None, [])
    )
    lines.append(f"Settings: {', '.join(settings)}.")
    if len(model.unknown):
        lines.append(f"Examples of the unknown: {len(model.unknown):,}.")
    return [*lines, *rate_lines(model), *outlook_lines(model)]


def encoder_words(model: Model) -> str:
    """Describe how a model turns a sample into numbers, such as by which network at which size.

    Parameters
    ----------
    model : Model
        The fitted model to describe.

    Returns
    -------
    str
        A phrase to put inside a sentence.
    """
    return model.modality.describe(model.encoder.network_words(), model.width)


def guard_lines(model: Model) -> list[str]:
    """Say which classifier of the user's gives the classes, and how accurate it is.

    Parameters
    ----------
    model : Model
        The fitted model to describe.

    Returns
    -------
    list of str
        One sentence, or none if the model guards no classifier.
    """
    if not model.classifier:
        return []
    classifier = summarise(model)["classifier"]
    return [
        f"The classes are the answers of {classifier['name']}, which names "
        f"{percent(classifier['accuracy'])} of these samples rightly."
    ]


def left_out_lines(model: Model) -> list[str]:
    """Say which column of a table held the classes, and which others are not used.

    Parameters
    ----------
    model : Model
        The fitted model to describe.

    Returns
    -------
    list of str
        A sentence on the column of the classes, and one on the others, if there are any.
    """
    lines = []
    if model.schema and model.schema.label:
        lines.append(f"It takes the classes from the column {model.schema.label}.")
    if message := columns_left_out(model):
        lines.append(sentence(message))
    return lines


def outlook_lines(model: Model) -> list[str]:
    """Say what share of unknowns a model should catch, and which of its classes it confuses.

    Parameters
    ----------
    model : Model
        The fitted model to describe.

    Returns
    -------
    list of str
        A sentence for each thing that is known. The last may suggest ``--tune``.
    """
    lines = [sentence(note) for note in outlook(model)]
    catch = model.expected_catch()
    # Only a backbone that gives summaries can be tuned.
    can_tune = SUMMARIES in model.encoder.outputs and not (model.config.tune or model.config.scorer)
    if can_tune and model.false_alarm() and catch is not None and catch < _GOOD_CATCH:
        lines.append("Fitting with --tune may help it to catch more.")
    return lines


def rate_lines(model: Model) -> list[str]:
    """Say how many false alarms to expect of a model, and what that rests on.

    Parameters
    ----------
    model : Model
        The fitted model, at its own false-alarm rate.

    Returns
    -------
    list of str
        A line on the rate, followed by any notes on what makes it less certain.
    """
    calibration = model.calibration
    false_alarm = model.false_alarm()
    if not false_alarm:
        return ["False alarms: none, since at a rate of 0 nothing is called unknown."]
    if len(model.examples) == 1:
        return [f"False alarms: uncalibrated; {shortfall(model, false_alarm)}."]
    if calibration.kind == "uncalibrated":
        return [
            f"False alarms: uncalibrated; {percent(false_alarm)} of the training samples "
            "themselves are flagged, and new ones may be flagged far more often."
        ]
    low, high = map(percent, calibration.rate_range(false_alarm))
    basis = _BASIS_OF_RATE[calibration.kind].format(counted(len(calibration.scores), "sample"))
    lines = [f"False alarms: asked for {percent(false_alarm)}; expect {low} to {high} ({basis})."]
    if message := shortfall(model, false_alarm):
        lines.append(sentence(f"too few samples: {message}"))
    return lines + [sentence(note) for note in screening(model)]

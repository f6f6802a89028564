"""``openset info``."""

from collections import Counter

from openset.base.errors import counted, listed, sentence
from openset.cli import options, terminal
from openset.methods.registry import METHODS
from openset.model.file import load_model
from openset.model.model import Model
from openset.model.notes import columns_left_out, outlook, screening, shortfall
from openset.model.summary import percent, summarise
from openset.samples.outputs import SUMMARIES

_GOOD_CATCH = 0.75  # from this share on, tuning is not suggested
_KINDS = {
    "cross-fit": "cross-fitted on {}, so approximate",
    "held-out": "calibrated on {} held out",
}


def info(model_file: options.ModelFile, as_json: options.Json = False) -> None:
    """Show a model's classes, settings and false alarms."""
    model = load_model(model_file)
    summary = summarise(model)
    if as_json:
        terminal.say_json(summary)
        return
    settings = (
        f"{key}={','.join(map(str, value)) if isinstance(value, list) else value}"
        for key, value in summary["settings"].items()
        if value not in (None, [])
    )
    terminal.say(
        f"Model id: {summary['id']}.",
        f"Method {summary['method']}, {summary['preset']} preset, {summary['scorer']} scorer, "
        f"seed {summary['seed']}.",
        f"Encoder: {encoder_words(model)}.",
        *([f"Licence of its weights: {summary['licence']}."] if summary["licence"] else []),
        *guard_lines(model),
        *model.modality.notes(),
        *left_out_lines(model),
        *(METHODS[model.config.method].advice(model) if model.config.method in METHODS else ()),
        f"Settings: {', '.join(settings)}.",
        *[f"Examples of the unknown: {len(model.unknown):,}."] * bool(len(model.unknown)),
        *rate_lines(model),
        *outlook_lines(model),
        "",
    )
    terminal.say_table(
        ["class", "examples", "flagged in calibration"],
        (
            [name, f"{row['examples']:,}", f"{row['flagged']:,} of {row['calibration_samples']:,}"]
            for name, row in summary["by_class"].items()
        ),
    )
    origins = model.origins or []
    if len({folder for origin in origins for folder in origin}) > 1:
        terminal.say("")
        for name, origin in zip(summary["classes"], origins, strict=True):
            parts = (f"{folder} {count:,}" for folder, count in Counter(origin).most_common())
            terminal.say(f"{name} came from {listed(parts, 4)}.")


def encoder_words(model: Model) -> str:
    return model.modality.describe(model.encoder.network_words(), model.width)


def guard_lines(model: Model) -> list[str]:
    """Say which classifier gives the classes, if the model guards one."""
    if not model.classifier:
        return []
    classifier = summarise(model)["classifier"]
    return [
        f"The classes are the answers of {classifier['name']}, which names "
        f"{percent(classifier['accuracy'])} of these samples rightly."
    ]


def left_out_lines(model: Model) -> list[str]:
    message = columns_left_out(model)
    return [sentence(message)] if message else []


def outlook_lines(model: Model) -> list[str]:
    """Say what the model should catch, and which of its classes it confuses."""
    lines = [*map(sentence, outlook(model))]
    catch = model.expected_catch()
    can_tune = SUMMARIES in model.encoder.outputs and not (model.config.tune or model.config.scorer)
    if can_tune and model.false_alarm() and catch is not None and catch < _GOOD_CATCH:
        lines.append("Fitting with --tune may help it to catch more.")
    return lines


def rate_lines(model: Model) -> list[str]:
    calibration, false_alarm = model.calibration, model.false_alarm()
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
    basis = _KINDS[calibration.kind].format(counted(len(calibration.scores), "sample"))
    line = f"False alarms: asked for {percent(false_alarm)}; expect {low} to {high} ({basis})."
    message = shortfall(model, false_alarm)
    notes = [*[f"too few samples: {message}"] * bool(message), *screening(model)]
    return [line, *map(sentence, notes)]

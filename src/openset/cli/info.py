"""``openset info``."""

from collections import Counter

from openset.base.errors import counted, listed
from openset.cli import options, terminal
from openset.data.graphs.matrix import GraphPreprocessing
from openset.data.preprocessing import Preprocessing
from openset.model.file import load_model
from openset.model.model import Model
from openset.model.summary import percent, shortfall, summarise

_KINDS = {
    "cross-fit": "cross-fitted on {}, so approximate",
    "held-out": "calibrated on {} held out",
}
_FRAMING = {"stretch": "whole frame", "pad": "whole frame, padded", "crop": "central square only"}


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
        f"Method {summary['method']}, {summary['preset']} preset, {summary['scorer']} scorer, "
        f"seed {summary['seed']}.",
        f"Encoder: {encoder_words(model)}.",
        *_intensity_lines(model),
        f"Settings: {', '.join(settings)}.",
        *rate_lines(model),
        "",
    )
    terminal.say_table(
        ["class", "examples", "flagged in calibration"],
        (
            [name, f"{row['examples']:,}", f"{row['flagged']:,} of {row['calibration_samples']:,}"]
            for name, row in summary["by_class"].items()
        ),
    )
    origins = model.description.clusters or []
    if len({folder for origin in origins for folder in origin}) > 1:
        terminal.say("")
        for name, origin in zip(summary["classes"], origins, strict=True):
            parts = (f"{folder} {count:,}" for folder, count in Counter(origin).most_common())
            terminal.say(f"{name} came from {listed(parts, 4)}.")


def encoder_words(model: Model) -> str:
    if model.encoder is None:
        return f"none; it takes {counted(model.width, 'ready feature')}"
    encoder, preprocessing = model.encoder, model.encoder.preprocessing
    if isinstance(preprocessing, GraphPreprocessing):
        name = "a small network on call matrices" if encoder.tail else "call matrices"
        return f"{name} (functions told apart by {preprocessing.functions})"
    name = (encoder.backbone or "a small network") + " with a trained tail" * bool(
        encoder.trunk and encoder.tail
    )
    name += " in int8" * bool(encoder.trunk and encoder.trunk.spec.precision == "int8")
    framing, (columns, rows) = _FRAMING[preprocessing.resize], preprocessing.tiles
    framing += f" in {columns} x {rows} tiles" * (columns * rows > 1)
    return f"{'patches of ' * encoder.gives_patches}{name} at {preprocessing.size} px ({framing})"


def rate_lines(model: Model) -> list[str]:
    calibration, rate = model.calibration, model.description.false_alarm
    if not rate:
        return ["False alarms: none, since at a rate of 0 nothing is called unknown."]
    if len(model.example_names) == 1:
        return [f"False alarms: uncalibrated; {shortfall(model, rate)}."]
    if model.description.calibration == "uncalibrated":
        return [
            f"False alarms: uncalibrated; {percent(rate)} of the training samples themselves are "
            "flagged, and new ones may be flagged far more often."
        ]
    low, high = map(percent, calibration.rate_range(rate))
    basis = _KINDS[model.description.calibration].format(counted(len(calibration.scores), "sample"))
    line = f"False alarms: asked for {percent(rate)}; expect {low} to {high} ({basis})."
    message = shortfall(model, rate)
    return [line, f"Too few samples: {message}."] if message else [line]


def _intensity_lines(model: Model) -> list[str]:
    preprocessing = model.encoder.preprocessing if model.encoder else None
    ranges = dict(preprocessing.intensity) if isinstance(preprocessing, Preprocessing) else {}
    return [
        f"High-bit-depth {kind} images run from {ends[0]:g} (black) to {ends[1]:g} (white)."
        for kind, ends in ranges.items()
        if ends
    ]

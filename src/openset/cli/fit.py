"""``openset fit``."""

import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated, get_type_hints

from typer import Argument, Option

from openset.base.atomic import check_writable
from openset.base.errors import OpensetError, counted, listed, warn
from openset.cli import options, terminal
from openset.cli.info import encoder_words, rate_lines
from openset.data.folders import Found, find_classes
from openset.data.groups import read_groups
from openset.data.tables import check_table, write_table
from openset.encoding.encoder import Runtime
from openset.methods.fitting import Fitted, fit_model
from openset.methods.patch import near_identical
from openset.methods.recipe import Recipe, with_flags
from openset.methods.suspects import Suspect
from openset.methods.table import METHODS
from openset.model.file import save_model
from openset.model.summary import percent, summarise
from openset.report.training import draw_fit, make_folder
from openset.scoring.table import SCORERS

_SUSPECTS_SHOWN = 10


def fit(
    data: Annotated[
        str, Argument(metavar="DATA", help="A folder of class folders, or of one class's files.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    method: Annotated[str, Option(metavar="NAME", help=f"{', '.join(METHODS)}.")] = "auto",
    classes: Annotated[
        str | None, Option(metavar="A,B", help="Learn only these class folders.")
    ] = None,
    clusters: options.Clusters = None,
    false_alarm: options.Rate = None,
    scorer: Annotated[
        str | None, Option(metavar="NAME", help=f"{', '.join(SCORERS)}; or the method chooses.")
    ] = None,
    backbone: options.Backbone = None,
    size: options.Size = None,
    reference: options.Reference = None,
    preset: Annotated[
        str, Option(metavar="default|fast|paper", help="The settings to start from.")
    ] = "default",
    pretext: Annotated[
        str | None, Option(metavar=options.PRETEXT_NAMES, help="For fd: the pre-training task.")
    ] = None,
    loss: Annotated[
        str | None, Option(metavar="ce|triplet", help="For fd: the fine-tuning loss.")
    ] = None,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    settings: options.Settings = None,
    groups: Annotated[
        Path | None,
        Option(metavar="FILE", help="A CSV of 'path' and 'group': a burst, a video, a patient."),
    ] = None,
    thumbnails: Annotated[
        bool, Option(help="Keep a small picture of each training image in the model.")
    ] = True,
    suspects: Annotated[
        Path | None,
        Option(metavar="OUT", help="Write every file that looks mislabelled or out of place."),
    ] = None,
    figures: options.Figures = None,
    device: options.Device = "auto",
    cache: options.Cache = True,
) -> None:
    """Learn the known classes from a folder, and write a model."""
    flags = {"reference": reference, "pretext": pretext, "loss": loss, "steps": steps}
    recipe = Recipe(
        method=method,
        preset=preset,
        scorer=scorer,
        backbone=backbone,
        size=size,
        clusters=options.clusters_in(clusters),
        false_alarm=false_alarm,
        seed=seed,
        settings=with_flags(options.settings_in(settings), **flags),
        thumbnails=thumbnails,
    )
    check_writable(output)
    if suspects:
        check_table(suspects)
    found = find_classes(data, options.names_in(classes), pooled=clusters is not None)
    inputs = [*filter(None, [data, *found.paths, groups, backbone])]
    for written in filter(None, (output, suspects)):
        if written.exists() and any(Path(each).resolve() == written.resolve() for each in inputs):
            raise OpensetError(f"{written} is one of the inputs; give the output another name")
    if {"train", "test"} <= {label.lower() for label in found.labels}:
        warn(f"'train' and 'test' count as classes; you may have meant {Path(data, 'train')}")
    members = read_groups(groups, data, found.paths) if groups else None
    if figures:
        make_folder(figures)
    runtime = Runtime.of(device, cache=cache)
    fitted = fit_model(found.paths, found.labels, recipe, runtime, members)
    save_model(fitted.model, output)
    if suspects:
        write_table(suspects, get_type_hints(Suspect), map(vars, fitted.suspects))
    terminal.say(*_report(found, fitted, output))
    if figures:
        _draw(figures, found, fitted, runtime)
    terminal.finish(fitted.prepared.unreadable)


def _draw(folder: Path, found: Found, fitted: Fitted, runtime: Runtime) -> None:
    trained, title = fitted.prepared.trained, f"Method {fitted.model.description.method}"
    others = trained.reference if trained else ()
    samples = [*zip(found.paths, found.labels, strict=True), *((each, None) for each in others)]
    draw_fit(f"{folder}/", title, fitted, samples, "reference", runtime)
    terminal.say(f"Drew the figures in {folder}.")


def _report(found: Found, fitted: Fitted, output: Path) -> list[str]:
    model, prepared, summary = fitted.model, fitted.prepared, summarise(fitted.model)
    by_class = summary["by_class"]
    sizes = listed((f"{name} {row['examples']:,}" for name, row in by_class.items()), 12)
    lines = [
        f"Learned {counted(len(by_class), 'class', 'classes')} from "
        f"{counted(summary['examples'], model.noun)}: {sizes}."
    ]
    if found.skipped:
        names = Counter(Path(path).name for path in found.skipped)
        lines.append(
            f"Skipped {len(found.skipped):,} hidden or not {model.noun}s: {listed(names, 4)}."
        )
    if prepared.copies:
        lines.append(
            f"Left out {counted(prepared.copies, 'copy', 'copies')} of other {model.noun}s."
        )
    if prepared.unreadable:
        lines.append(f"Left out {counted(len(prepared.unreadable), 'unreadable file')}.")
    if trained := prepared.trained:
        stages = (
            f"{counted(max(map(len, losses.values())), 'step')} of {stage}"
            for stage, losses in trained.losses.items()
        )
        lines += [f"Took {' and '.join(stages)}.", *trained.notes]
    lines += rate_lines(model)
    if often := _often_flagged(by_class, summary["calibration"]["expected_rate"]):
        lines.append(f"Flagged far more often, so add examples or check: {listed(often, 4)}.")
    lines += _suspect_lines(fitted.suspects)
    whole = model.kind == "images" and summary["method"] == "auto" and len(by_class) == 1
    if whole and near_identical(model.examples.features):
        lines.append("These pictures are nearly alike. To find small defects, use --method patch.")
    megabytes = output.stat().st_size / 1e6
    return [
        *lines,
        f"Saved {output} ({megabytes:.1f} MB): {encoder_words(model)}, {summary['scorer']} scorer.",
        f"Next: openset predict {shlex.quote(str(output))} NEW_FILES -o verdicts.csv",
    ]


def _suspect_lines(suspects: list[Suspect]) -> list[str]:
    if not suspects:
        return []
    lines = [f"  {each.path}: {each.reason}" for each in suspects[:_SUSPECTS_SHOWN]]
    if (more := len(suspects) - _SUSPECTS_SHOWN) > 0:
        lines.append(f"  and {more:,} more; --suspects OUT.csv lists them all")
    return [f"Check {counted(len(suspects), 'training file')}:", *lines]


def _often_flagged(by_class: dict[str, dict[str, int]], rate: float) -> list[str]:
    """The classes flagged at twice the pooled rate or more, on too many samples to be one slip."""
    shares = {
        name: row["flagged"] / row["calibration_samples"]
        for name, row in by_class.items()
        if row["flagged"] >= 3
    }
    worst = sorted(shares, key=lambda name: -shares[name])
    return [f"{name} {percent(shares[name])}" for name in worst if shares[name] >= 2 * rate]

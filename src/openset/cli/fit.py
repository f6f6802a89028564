"""``openset fit``."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated, get_type_hints

from typer import Argument, Option

from openset.base.atomic import check_outputs, make_folder
from openset.base.errors import warn
from openset.cli import options, terminal
from openset.cli.info import encoder_words
from openset.cli.learned import learned_lines
from openset.data.folders import find_classes
from openset.data.found import Found
from openset.data.groups import read_groups
from openset.data.tables import check_table, write_table
from openset.encoding.encoder import Runtime
from openset.methods.fitting import Fitted, fit_model
from openset.methods.recipe import Recipe, with_flags
from openset.methods.suspects import Suspect
from openset.methods.table import METHODS
from openset.model.file import save_model
from openset.report.training import draw_fit
from openset.scoring.table import SCORERS


def fit(
    data: Annotated[
        str,
        Argument(metavar="DATA", help="Class folders, one class's files, a list, or a video."),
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
    ray: options.Ray = None,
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
    check_outputs([output, suspects], [data, groups, backbone])
    if suspects:
        check_table(suspects)
    found = find_classes(data, options.names_in(classes), pooled=clusters is not None)
    check_outputs([output, suspects], found.paths)
    if {"train", "test"} <= {label.lower() for label in found.labels}:
        warn(f"'train' and 'test' count as classes; you may have meant {Path(data, 'train')}")
    members = read_groups(groups, data, found.paths) if groups else found.groups
    if figures:
        make_folder(figures)
    with options.runtime_on(device, cache, ray) as runtime:
        fitted = fit_model(found.paths, found.labels, recipe, runtime, members)
    save_model(fitted.model, output)
    if suspects:
        write_table(suspects, get_type_hints(Suspect), map(vars, fitted.suspects))
    terminal.say(
        *learned_lines(fitted, found.skipped),
        f"Saved {output} ({output.stat().st_size / 1e6:.1f} MB): {encoder_words(fitted.model)}, "
        f"{fitted.model.description.scorer} scorer.",
        f"Next: openset predict {shlex.quote(str(output))} NEW_FILES --report report.html",
    )
    if figures:
        _draw(figures, found, fitted, replace(runtime, cluster=None))
    terminal.finish(fitted.prepared.read.unreadable)


def _draw(folder: Path, found: Found, fitted: Fitted, runtime: Runtime) -> None:
    trained, title = fitted.prepared.trained, f"Method {fitted.model.description.method}"
    others = trained.reference if trained else ()
    samples = [*zip(found.paths, found.labels, strict=True), *((each, None) for each in others)]
    draw_fit(f"{folder}/", title, fitted, samples, "reference", runtime)
    terminal.say(f"Drew the figures in {folder}.")

"""``openset fit``."""

from pathlib import Path
from typing import Annotated, get_type_hints

from typer import Argument, Option

from openset.base.atomic import check_outputs
from openset.base.file_kinds import Kind
from openset.base.forcing import protect
from openset.base.shell import quoted
from openset.base.table_files import check_table, write_table
from openset.base.turns import sole_writer, version_of
from openset.cli import options, terminal
from openset.cli.info import encoder_words, guard_lines
from openset.cli.learned import learned_lines
from openset.executors.executor import Executor
from openset.methods.registry import METHODS
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.model.file import save_model
from openset.model.model import Model
from openset.samples.folders import find_classes, find_unknown, with_unknown
from openset.samples.groups import read_groups
from openset.samples.table import Samples, group_keys
from openset.scorers.registry import SCORERS
from openset.screening.suspects import Suspect
from openset.workflows.figures.stages import draw_fit, make_figures_folder
from openset.workflows.fit import fit as fit_model


def fit(
    data: Annotated[
        str,
        Argument(metavar="DATA", help="Class folders, files, a list, a video, or a table."),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    method: Annotated[str, Option(metavar="NAME", help=f"{', '.join(METHODS)}.")] = "auto",
    classes: Annotated[
        str | None, Option(metavar="A,B", help="Learn only these class folders.")
    ] = None,
    unknown: Annotated[
        list[str] | None,
        Option(metavar="DATA", help="Examples of what should be called unknown; repeatable."),
    ] = None,
    classifier: Annotated[
        str | None,
        Option(metavar="NET.onnx", help="Keep this classifier's answers, and only add unknown."),
    ] = None,
    preprocess: Annotated[
        list[str] | None,
        Option(metavar="STEP=VALUE", help="How pictures are prepared for it; repeatable."),
    ] = None,
    label_column: options.LabelColumn = None,
    drop_columns: options.DropColumns = None,
    keep_columns: options.KeepColumns = None,
    clusters: options.Clusters = None,
    false_alarm: options.Rate = None,
    tune: options.Tune = False,
    per_class: Annotated[
        bool, Option("--per-class", help="Hold the false-alarm rate within each class.")
    ] = False,
    keep_suspects: Annotated[
        bool, Option("--keep-suspects", help="Learn even the files that look out of place.")
    ] = False,
    ignore: Annotated[
        str | None,
        Option(metavar="MASK.png", help="Leave out the part of the frame that is white in this."),
    ] = None,
    scorer: Annotated[
        str | None, Option(metavar="NAME", help=f"{', '.join(SCORERS)}; or the method chooses.")
    ] = None,
    backbone: options.Backbone = None,
    size: options.Size = None,
    reference: options.Reference = None,
    preset: Annotated[
        str, Option(metavar="default|fast|best|paper", help="The settings to start from.")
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
        bool,
        Option(help="Keep a small picture of each training image, in the model and the cache."),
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
    seen = version_of(output)
    config = Config(
        method=method,
        preset=preset,
        scorer=scorer,
        backbone=backbone,
        size=size,
        clusters=options.clusters_in(clusters),
        false_alarm=false_alarm,
        tune=tune,
        per_class=per_class,
        keep_suspects=keep_suspects,
        ignore=ignore,
        label_column=label_column,
        drop_columns=options.names_in(drop_columns, "--drop-columns"),
        keep_columns=options.names_in(keep_columns, "--keep-columns"),
        classifier=classifier,
        preprocess=options.settings_in(preprocess, "--preprocess") or None,
        seed=seed,
        reference=reference,
        pretext=pretext,
        loss=loss,
        steps=steps,
        settings=options.settings_in(settings),
        thumbnails=thumbnails,
    )
    outputs = {Kind.MODEL: output, Kind.SUSPECTS: suspects}
    check_outputs(outputs, [data, groups, backbone, ignore, classifier, *(unknown or ())])
    if suspects:
        check_table(suspects, get_type_hints(Suspect))
    selector = FileSelector(choices=config.column_choices)
    samples = find_classes(data, selector, options.names_in(classes), pooled=bool(clusters))
    if groups:
        samples = samples.in_groups(group_keys(read_groups(groups, data, samples.ids)))
    if unknown:
        samples = with_unknown(samples, find_unknown(unknown, selector.like(samples)))
    check_outputs(outputs, samples.ids)
    if reference:
        protect(Path(reference).rglob("*"))
    if figures:
        make_figures_folder(figures)
    with sole_writer(output, seen), options.executor_on(device, cache, ray) as executor:
        model = fit_model(samples, config, executor, classifier=classifier)
        save_model(model, output)
        if suspects:
            write_table(suspects, get_type_hints(Suspect), map(vars, model.suspects))
        terminal.say(
            *learned_lines(model, output),
            *guard_lines(model),
            f"Saved {output} ({output.stat().st_size / 1e6:.1f} MB): {encoder_words(model)}, "
            f"{model.config.chosen_scorer} scorer.",
            f"Next: openset predict {quoted(output)} NEW_FILES --report report.html",
        )
        if figures:
            _draw(figures, samples.parted()[0], model, executor)
    terminal.finish(model.examples.left_out.unreadable)


def _draw(folder: Path, samples: Samples, model: Model, executor: Executor) -> None:
    others = model.encoder.log.reference if model.encoder.log else ()
    known = zip(samples.sources, map(str, samples.label_names), strict=True)
    shown = [*known, *((each, None) for each in others)]
    draw_fit(f"{folder}/", f"Method {model.config.method}", model, shown, "reference", executor)
    terminal.say(f"Drew the figures in {folder}.")

"""The command ``openset fit``, which learns from samples and saves a model."""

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
from openset.model.file.writing import save_model
from openset.model.model import Model
from openset.samples.folders import find_classes
from openset.samples.groups import read_groups
from openset.samples.one_label import find_unknown, with_unknown
from openset.samples.table import Samples, group_keys
from openset.scorers.registry import SCORERS
from openset.screening.suspects import Suspect
from openset.workflows.figures.stages import draw_fit, make_figures_folder
from openset.workflows.fit import fit as fit_model


def fit(
    data: Annotated[
        str,
        Argument(
            metavar="DATA",
            help="The samples to learn: a folder with a subfolder for each class, a folder of "
            "files of one class, a list of files, a video, or a table.",
        ),
    ],
    output: Annotated[
        Path,
        Option(
            "--output", "-o", metavar="MODEL", help="The model file to write, such as shop.openset."
        ),
    ],
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help=f"How to learn: {', '.join(METHODS)}. auto suits most data, and patch finds "
            "small defects in pictures of parts.",
        ),
    ] = "auto",
    classes: Annotated[
        str | None, Option(metavar="A,B", help="Learn only the subfolders with these names.")
    ] = None,
    unknown: Annotated[
        list[str] | None,
        Option(
            metavar="DATA",
            help="Examples of what to call unknown, such as a folder of faulty parts. They are not "
            "needed, but help to catch others like them. May be repeated.",
        ),
    ] = None,
    classifier: Annotated[
        str | None,
        Option(
            metavar="NET.onnx",
            help="A classifier that you already have, as an ONNX file. The model keeps its "
            "answers, and only adds 'unknown'.",
        ),
    ] = None,
    preprocess: Annotated[
        list[str] | None,
        Option(
            metavar="STEP=VALUE",
            help="With --classifier: one step of how pictures are prepared for it, such as "
            "resize=224,224. Repeat it for resize, mean and std at least.",
        ),
    ] = None,
    label_column: options.LabelColumn = None,
    drop_columns: options.DropColumns = None,
    keep_columns: options.KeepColumns = None,
    clusters: options.Clusters = None,
    false_alarm: options.Rate = None,
    tune: options.Tune = False,
    per_class: Annotated[
        bool,
        Option(
            "--per-class",
            help="Keep to the false-alarm rate in every class, and not only over all the classes.",
        ),
    ] = False,
    keep_suspects: Annotated[
        bool,
        Option(
            "--keep-suspects",
            help="Learn even the files that clearly do not belong, which are otherwise set aside.",
        ),
    ] = False,
    ignore: Annotated[
        str | None,
        Option(
            metavar="MASK.png",
            help="Ignore a part of every image, such as a clock. Give a picture that is white in "
            "that part, and black elsewhere.",
        ),
    ] = None,
    scorer: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"The rule for how strange a sample is: {', '.join(SCORERS)}. By default the "
            "method chooses.",
        ),
    ] = None,
    backbone: options.Backbone = None,
    size: options.Size = None,
    reference: options.Reference = None,
    preset: Annotated[
        str,
        Option(
            metavar="default|fast|best|paper",
            help="A ready-made set of settings. fast is quicker, best is slower but catches more, "
            "and paper is a method's published recipe.",
        ),
    ] = "default",
    pretext: Annotated[
        str | None,
        Option(
            metavar=options.PRETEXT_NAMES,
            help="For the method fd: the task that the network first learns, without labels.",
        ),
    ] = None,
    loss: Annotated[
        str | None,
        Option(
            metavar="ce|triplet",
            help="For the method fd: how the network then learns the labels, by cross-entropy (ce, "
            "the default) or by triplets.",
        ),
    ] = None,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    settings: options.Settings = None,
    groups: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A CSV file with the columns 'path' and 'group'. Give related files the same "
            "group, such as the photos of one patient, so that the false-alarm rate holds.",
        ),
    ] = None,
    thumbnails: Annotated[
        bool,
        Option(
            help="Keep a small copy of each training image in the model and the cache, for reports "
            "to show. Turn it off for private images."
        ),
    ] = True,
    suspects: Annotated[
        Path | None,
        Option(
            metavar="OUT",
            help="Write a table, such as OUT.csv, of the training files that look mislabelled or "
            "out of place.",
        ),
    ] = None,
    figures: options.Figures = None,
    device: options.Device = "auto",
    cache: options.Cache = True,
    ray: options.Ray = None,
) -> None:
    """Learn the known classes from your samples, and save a model.

    Only DATA and -o are needed, as in: openset fit photos -o shop.openset
    """
    # With this, ``sole_writer`` notices if another command saves the same model file meanwhile.
    version_at_start = version_of(output)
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
        samples = samples.with_group_keys(group_keys(read_groups(groups, data, samples.ids)))
    if unknown:
        samples = with_unknown(samples, find_unknown(unknown, selector.like(samples)))
    # Now that the samples are found, no output may replace one of them or a reference image.
    check_outputs(outputs, samples.ids)
    if reference:
        protect(Path(reference).rglob("*"))
    if figures:
        make_figures_folder(figures)
    with sole_writer(output, version_at_start), options.executor_on(device, cache, ray) as executor:
        model = fit_model(samples, config, executor, classifier=classifier)
        save_model(model, output)
        if suspects:
            write_table(suspects, get_type_hints(Suspect), map(vars, model.suspects))
        file_size = terminal.size_in_words(output.stat().st_size)
        terminal.say(
            *learned_lines(model, output),
            *guard_lines(model),
            f"Saved {output} ({file_size}): {encoder_words(model)}, "
            f"{model.config.chosen_scorer} scorer.",
            f"Next: openset predict {quoted(output)} NEW_FILES --report report.html",
        )
        if figures:
            _draw_figures(figures, samples.known_and_unknown()[0], model, executor)
    terminal.report_unreadable(model.examples.left_out.unreadable)


def _draw_figures(folder: Path, samples: Samples, model: Model, executor: Executor) -> None:
    """Draw the figures of ``--figures``, which show any reference images beside the known ones."""
    reference = model.encoder.log.reference if model.encoder.log else ()
    known = zip(samples.sources, map(str, samples.label_names), strict=True)
    shown = [*known, *((source, None) for source in reference)]
    draw_fit(f"{folder}/", f"Method {model.config.method}", model, shown, "reference", executor)
    terminal.say(f"Drew the figures in {folder}.")

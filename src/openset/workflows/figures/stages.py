"""Drawing the charts of one fit: its losses, its reconstructions, and maps of its features."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from openset.base.atomic import make_folder
from openset.base.errors import check_full_install
from openset.base.file_kinds import Kind, check_replaceable
from openset.executors.executor import Executor
from openset.model.model import Model
from openset.samples.outputs import EMBEDDING, TUNED
from openset.samples.table import Source

# The most samples on a t-SNE map.
_MOST_MAPPED = 1000
# Patterns that match the names of all the files that a fit or a benchmark may draw.
_FIT_FIGURE_NAMES = r"(losses|reconstructions|maps)\.png"
_BENCHMARK_FIGURE_NAMES = rf"\d\d+-.*-({_FIT_FIGURE_NAMES}|scores\.png)|iir-f1\.png"


def make_figures_folder(folder: Path, *, benchmark: bool = False) -> None:
    """Make the folder for the charts, and check beforehand that they can be drawn there.

    Parameters
    ----------
    folder : Path
        The folder that the user named.
    benchmark : bool, default=False
        Whether the charts are those of a benchmark, which have other names than those of a fit.

    Raises
    ------
    OpensetError
        If Matplotlib is not installed, or a file of the user's there has the name of a chart.
    """
    check_full_install("--figures", "matplotlib")
    make_folder(folder)
    for path in folder.glob("*.png"):
        if re.fullmatch(_BENCHMARK_FIGURE_NAMES if benchmark else _FIT_FIGURE_NAMES, path.name):
            check_replaceable(path, Kind.FIGURE)


def draw_fit(
    stem: str,
    title: str,
    model: Model,
    samples: Sequence[tuple[Source, str | None]],
    others: str,
    executor: Executor,
) -> None:
    """Draw the t-SNE maps of a fit, and its losses and reconstructions if it has any.

    Parameters
    ----------
    stem : str
        The start of each file's path. It is followed by ``maps.png``, ``losses.png`` or
        ``reconstructions.png``.
    title : str
        The heading of each chart.
    model : Model
        The model as it came from the fit. One from a file has no record of its training.
    samples : sequence of tuple
        The source and the class name of each sample that may be mapped. The name may be None.
    others : str
        The legend's name for the samples whose class is None.
    executor : Executor
        Says where the encoding runs: on which device, and with which feature cache.
    """
    from openset.workflows.figures import pictures

    encoders = {"frozen": model.encoder}
    log = model.encoder.log
    if log and log.losses:
        if TUNED not in model.encoder.outputs:  # tuned blocks leave the embedding as it was
            encoders = log.earlier | {"trained": model.encoder}
        pictures.draw_losses(Path(f"{stem}losses.png"), title, log.losses)
        if log.reconstructions is not None:
            path = Path(f"{stem}reconstructions.png")
            pictures.draw_reconstructions(path, title, log.reconstructions)
    rows = np.random.default_rng(0).permutation(len(samples))[:_MOST_MAPPED]
    mapped = [samples[row] for row in rows]
    sources = [source for source, _ in mapped]
    stages = {}
    for stage, encoder in encoders.items():
        stream = encoder.encode(sources, executor)
        embeddings = [encoded.outputs.get(EMBEDDING) for encoded in stream]
        readable = [embedding for embedding in embeddings if embedding is not None]
        stages[stage] = model.normalized(np.stack(readable))
    # The last stage is shown as the scorer sees it.
    stages[stage] = model.scorer.features(stages[stage])
    classes = [
        name
        for (_, name), embedding in zip(mapped, embeddings, strict=True)
        if embedding is not None
    ]
    pictures.draw_maps(Path(f"{stem}maps.png"), title, stages, classes, others)

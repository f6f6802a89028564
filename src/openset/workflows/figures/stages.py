"""The pictures of one fit: its losses, its reconstructions, and its features stage by stage."""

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

_MOST_MAPPED = 1000
_OF_A_FIT = r"(losses|reconstructions|maps)\.png"
_OF_A_BENCHMARK = rf"\d\d+-.*-({_OF_A_FIT}|scores\.png)|iir-f1\.png"


def make_figures_folder(folder: Path, *, benchmark: bool = False) -> None:
    """Make the folder, and refuse it if a user's file there has the name of a figure."""
    check_full_install("--figures", "matplotlib")
    make_folder(folder)
    for path in folder.glob("*.png"):
        if re.fullmatch(_OF_A_BENCHMARK if benchmark else _OF_A_FIT, path.name):
            check_replaceable(path, Kind.FIGURE)


def draw_fit(
    stem: str,
    title: str,
    model: Model,
    samples: Sequence[tuple[Source, str | None]],
    others: str,
    executor: Executor,
) -> None:
    """Draw files whose names start with ``stem``. The samples of class None are ``others``."""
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
    sources, stages = [samples[row][0] for row in rows], {}
    for stage, encoder in encoders.items():
        encoded = [each.outputs.get(EMBEDDING) for each in encoder.encode(sources, executor)]
        stages[stage] = model.normalized(np.stack([each for each in encoded if each is not None]))
    stages[stage] = model.scorer.features(stages[stage])
    classes = [samples[row][1] for row, each in zip(rows, encoded, strict=True) if each is not None]
    pictures.draw_maps(Path(f"{stem}maps.png"), title, stages, classes, others)

"""The pictures of one fit: its losses, its reconstructions, and its features stage by stage."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from openset.data.images import Source
from openset.encoding.encoder import Runtime
from openset.methods.fitting import Fitted
from openset.scoring.geometry import unit_length

_MOST_MAPPED = 1000


def draw_fit(
    stem: str,
    title: str,
    fitted: Fitted,
    samples: Sequence[tuple[Source, str | None]],
    others: str,
    runtime: Runtime,
) -> None:
    """Each file's name starts with ``stem``. The samples of class None are called ``others``."""
    from openset.report import pictures

    model, trained = fitted.model, fitted.prepared.trained
    assert model.encoder
    encoders = {"frozen": model.encoder}
    if trained:
        encoders = trained.earlier | {"trained": model.encoder}
        pictures.draw_losses(Path(f"{stem}losses.png"), title, trained.losses)
        if trained.reconstructions is not None:
            path = Path(f"{stem}reconstructions.png")
            pictures.draw_reconstructions(path, title, trained.reconstructions)
    rows = np.random.default_rng(0).permutation(len(samples))[:_MOST_MAPPED]
    sources, stages = [samples[row][0] for row in rows], {}
    for stage, encoder in encoders.items():
        encoded = [each.features for each in encoder.encode(sources, runtime)]
        features = np.stack([each for each in encoded if each is not None])
        stages[stage] = unit_length(features) if model.description.normalize else features
    classes = [samples[row][1] for row, each in zip(rows, encoded, strict=True) if each is not None]
    pictures.draw_maps(Path(f"{stem}maps.png"), title, stages, classes, others)

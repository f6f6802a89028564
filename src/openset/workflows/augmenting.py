"""Allowing for the ordinary changes that a few pictures of one subject do not show.

Each picture is also encoded in altered versions, called views. The scorer learns the mirror image
as one more sample. The picture's calibration score is that of its strangest view under a change of
light, tilt and framing, so the threshold allows for such changes. With few pictures this also
steadies the threshold, because how far a change moves a picture varies far less than how far the
pictures happen to lie apart.
"""

from dataclasses import replace

import numpy as np

from openset.base.errors import OpensetError
from openset.base.rows import stacked
from openset.encoders.encoder import Encoder
from openset.encoders.encoding import embeddings_in_view
from openset.executors.executor import Executor
from openset.methods.plan import Plan
from openset.modalities.views import ENROLMENT
from openset.monitoring.evidence import ENOUGH_FOR_TAIL
from openset.samples.outputs import PATCHES, TUNED, VIEWS, Output
from openset.samples.table import Samples
from openset.samples.video import is_frame


def wants_views(known: Samples, encoder: Encoder, plan: Plan) -> bool:
    """Decide whether a fit should also encode altered views of each picture.

    The setting ``augment`` decides, if it is given. Otherwise views are used for a single class
    that is learned, without tuning, from the frames of too few videos to set a threshold by. A
    patch model never uses them.

    Parameters
    ----------
    known : Samples
        The grouped samples of the known classes.
    encoder : Encoder
        The encoder, which tells the kind of input and the outputs.
    plan : Plan
        The user's choices for this fit, with every default filled in.

    Returns
    -------
    bool
        Whether to call ``add_views``.

    Raises
    ------
    OpensetError
        If ``augment`` was asked for, and the samples are not pictures.
    """
    if PATCHES in encoder.outputs:  # a patch model learns changed copies instead
        return False
    requested = plan.settings.augment
    if not encoder.modality.pixels:
        if requested:
            raise OpensetError("augment is for images; leave it out")
        return False
    if requested is not None:
        return bool(requested)
    few_videos = len(np.unique(known.groups)) < ENOUGH_FOR_TAIL
    one_class = known.class_count == 1 and not plan.config.clusters
    is_tuned = TUNED in encoder.outputs
    return few_videos and one_class and not is_tuned and all(map(is_frame, known.ids))


def add_views(samples: Samples, encoder: Encoder, executor: Executor) -> Samples:
    """Encode the altered views of each picture, and add their embeddings to the table.

    Parameters
    ----------
    samples : Samples
        Encoded pictures. A table from a model file has no sources, and is returned as it is.
    encoder : Encoder
        The encoder that made the table's embeddings.
    executor : Executor
        Says where the encoding runs: on which device, and with which feature cache.

    Returns
    -------
    Samples
        The table with the output ``views``, of shape (n_samples, n_views, n_features).

    Raises
    ------
    OpensetError
        If a file can no longer be read.
    """
    if not samples.sources:
        return samples
    views = [stacked(embeddings_in_view(samples, encoder, view, executor)) for view in ENROLMENT]
    return replace(samples, outputs={**samples.outputs, VIEWS: Output.of(np.stack(views, axis=1))})

"""Enrolling for changes that a few pictures do not show.

Each picture's mirror image is learned too. Its calibration score is that of its strangest view
under a change of light, tilt and framing, so the threshold allows for such changes. With few
pictures that also steadies it: how far a change moves a picture varies far less than how far the
pictures happen to lie apart.
"""

from dataclasses import replace

import numpy as np

from openset.base.errors import OpensetError
from openset.base.rows import stacked
from openset.encoders.encoder import Encoder, embeddings_in_view
from openset.executors.executor import Executor
from openset.methods.plan import Plan
from openset.modalities.views import ENROLMENT
from openset.monitoring.evidence import ENOUGH
from openset.samples.outputs import PATCHES, TUNED, VIEWS, Output
from openset.samples.table import Samples
from openset.samples.video import is_frame


def wants_views(known: Samples, encoder: Encoder, plan: Plan) -> bool:
    """By default it is for one class, from too few videos to set the threshold by."""
    if PATCHES in encoder.outputs:  # it has changed copies instead
        return False
    suits = encoder.modality.pixels
    if (asked := plan.settings.augment) and not suits:
        raise OpensetError("augment is for images; leave it out")
    if asked is not None or not suits:
        return bool(asked)
    few = len(np.unique(known.groups)) < ENOUGH
    one_class = known.class_count == 1 and not plan.config.clusters
    return few and one_class and TUNED not in encoder.outputs and all(map(is_frame, known.ids))


def with_views(samples: Samples, encoder: Encoder, executor: Executor) -> Samples:
    """Add the embeddings of each row's views. Rows from a model file are left as they are."""
    if not samples.sources:
        return samples
    views = [stacked(embeddings_in_view(samples, encoder, view, executor)) for view in ENROLMENT]
    return replace(samples, outputs={**samples.outputs, VIEWS: Output.of(np.stack(views, axis=1))})

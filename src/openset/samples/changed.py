"""The turned, brighter and dimmer copies that some pictures in a sample table have.

A copy is kept in its picture's own row, so it goes wherever that row goes. It is therefore never
learned while its picture is held out.
"""

from dataclasses import replace

import numpy as np

from openset.samples.outputs import CHANGED, CHANGED_PATCHES, EMBEDDING, PATCHES
from openset.samples.table import Role, Samples


def with_copies_as_rows(samples: Samples) -> Samples:
    """Give each changed copy a row of its own, so that it can be learned.

    Parameters
    ----------
    samples : Samples
        Encoded pictures. If they have no changed copies, they are returned as they are.

    Returns
    -------
    Samples
        The pictures and then the copies, with only embeddings and patches as outputs. A copy is in
        its picture's group, and has the role ``CORRECTION`` so that it never calibrates.
    """
    if CHANGED not in samples.outputs:
        return samples
    originals = np.flatnonzero(samples.outputs[CHANGED].array.any(axis=1))
    copies = samples[originals].outputs
    both = samples[np.concatenate([np.arange(len(samples)), originals])]
    is_copy = np.arange(len(both)) >= len(samples)
    return replace(
        both,
        outputs={
            EMBEDDING: samples.outputs[EMBEDDING].joined(copies[CHANGED]),
            PATCHES: samples.outputs[PATCHES].joined(copies[CHANGED_PATCHES]),
        },
        roles=np.where(is_copy, Role.CORRECTION, both.roles).astype(np.int8),
        # The scorer tells rows apart by their digests, so a copy gets its picture's, inverted.
        digests=np.where(is_copy, ~both.digests, both.digests),
    )

"""The turned, brighter and dimmer copies that some pictures of a table have beside them.

A copy is kept in its picture's own row, so it goes wherever that row goes. It is never learned
while its picture is held out.
"""

from dataclasses import replace

import numpy as np

from openset.samples.outputs import CHANGED, CHANGED_PATCHES, EMBEDDING, PATCHES
from openset.samples.table import Role, Samples


def with_copies_as_rows(samples: Samples) -> Samples:
    """Put each copy below the table as a row of its picture's group, which never calibrates."""
    if CHANGED not in samples.outputs:
        return samples
    owners = np.flatnonzero(samples.outputs[CHANGED].array.any(axis=1))
    copies = samples[owners].outputs
    both = samples[np.concatenate([np.arange(len(samples)), owners])]
    is_copy = np.arange(len(both)) >= len(samples)
    return replace(
        both,
        outputs={
            EMBEDDING: samples.outputs[EMBEDDING].joined(copies[CHANGED]),
            PATCHES: samples.outputs[PATCHES].joined(copies[CHANGED_PATCHES]),
        },
        roles=np.where(is_copy, Role.CORRECTION, both.roles).astype(np.int8),
        digests=np.where(is_copy, ~both.digests, both.digests),
    )

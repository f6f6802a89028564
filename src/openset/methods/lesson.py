"""What a method that trains is given, and what it gives back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from openset.base import progress
from openset.base.arrays import Array, Floats, Ints
from openset.base.errors import OpensetError
from openset.base.rows import stacked
from openset.data.images import Source
from openset.encoding.encoder import Encoder, Runtime
from openset.methods.recipe import Recipe
from openset.model.verdict import Label
from openset.scoring.head import Head


@dataclass(frozen=True)
class Lesson:
    """The samples that are not held out."""

    encoder: Encoder  # the part that is not trained
    sources: Sequence[Source]
    rows: Array  # what that part gives for each source
    labels: Ints  # all zero where clusters are to be found
    classes: Sequence[Label]
    recipe: Recipe
    runtime: Runtime

    def viewed(self, views: Sequence[str]) -> Array:
        """(views, samples, width). The first view is the plain one."""
        if len(views) == 1:
            return self.rows[None]
        rows = stacked(chain(self.rows, *map(self._rows_of, views[1:])))
        return rows.reshape(len(views), *self.rows.shape)

    def _rows_of(self, view: str) -> Iterator[Array]:
        stream = self.encoder.encode(self.sources, self.runtime, view=view)
        for encoded in progress.track(stream, f"Encoding the view {view}", len(self.sources)):
            if encoded.features is None:
                raise OpensetError(f"a file changed during the fit ({encoded.error}); fit again")
            yield encoded.features


@dataclass(frozen=True)
class Trained:
    """The encoder, and what the figures and the benchmark show of its making."""

    encoder: Encoder
    losses: dict[str, dict[str, Floats]]  # by stage and name, one value a step
    earlier: dict[str, Encoder] = field(default_factory=dict)  # as it was, by stage
    head: Head | None = None  # trained with it, on its features as they are
    reference: Sequence[Source] = ()
    reconstructions: Floats | None = None  # (samples, views, input and output, side, side, colours)
    notes: Sequence[str] = ()

"""What several finders need to know of the samples, which is worked out once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from openset.base import progress
from openset.base.arrays import Floats, Ints, Mask
from openset.base.errors import OpensetError, UnreadableError
from openset.base.streams import threaded_map, usable_cores
from openset.encoders.encoder import encode
from openset.executors.executor import Executor
from openset.methods.plan import make_plan
from openset.modalities.modality import Modality
from openset.model.config import Config
from openset.samples.outputs import PATCHES
from openset.samples.table import Samples, Source
from openset.samples.tabular.rows import without_bad_rows
from openset.screening import quality
from openset.screening.duplicates import duplicate_sets
from openset.screening.labels import WrongLabels, find_wrong_labels
from openset.screening.mutual import find_odd_parts
from openset.screening.outliers import Outliers, find_outliers
from openset.workflows.audit.keeping import choose_keepers
from openset.workflows.audit.parts import Part
from openset.workflows.fit_steps import as_scored, untrained_encoder, with_column_scales

_METHODS = ("auto", "patch")


@dataclass(frozen=True)
class Survey:
    """The readable samples as a scorer sees them. Each set of copies is a group."""

    samples: Samples
    modality: Modality
    parts: Ints  # each row's part, counted from the training part
    labelled: Mask  # the rows whose label is a class, and not only their folder's name
    sizes: Sequence[tuple[int, ...]]  # each picture's width and height; empty for other samples
    measures: Floats | None  # of each picture's quality

    @cached_property
    def outliers(self) -> Outliers:
        find = find_odd_parts if self.ranks_parts else find_outliers
        return find(self.samples, np.random.default_rng(0))

    @property
    def ranks_parts(self) -> bool:
        """Whether the pictures are compared patch by patch, as those of parts are."""
        return PATCHES in self.samples.outputs

    @cached_property
    def has_classes(self) -> bool:
        """Whether there are two classes, and two independent samples, to tell apart."""
        labelled = self.samples[self.labelled]
        return len(np.unique(labelled.labels)) > 1 and len(np.unique(labelled.groups)) > 1

    @cached_property
    def wrong_labels(self) -> WrongLabels:
        """Each row's doubt of its label, which is 0 where it cannot be judged."""
        scores = np.zeros(len(self.samples))
        likelier = self.samples.labels.copy()
        if self.has_classes:
            labelled = self.samples[self.labelled]
            present, labels = np.unique(labelled.labels, return_inverse=True)
            found = find_wrong_labels(replace(labelled, labels=labels), np.random.default_rng(0))
            scores[self.labelled] = found.scores
            likelier[self.labelled] = present[found.likelier]
        return WrongLabels(scores, likelier)

    @cached_property
    def poor_pictures(self) -> list[quality.PoorPicture]:
        if self.measures is None:
            return []
        return quality.find_poor_pictures(self.measures, self.samples.labels)

    @cached_property
    def keepers(self) -> dict[int, int]:
        """Each spare copy's row, with the row that stays in its stead."""
        return choose_keepers(
            self.samples,
            self.modality,
            parts=self.parts,
            doubts=self.wrong_labels.scores,
            poor={each.row for each in self.poor_pictures},
            sizes=self.sizes,
        )


def survey_of(parts: Sequence[Part], config: Config, executor: Executor) -> Survey:
    """Encode and measure the samples of all the parts, and group the copies among them."""
    samples, numbers = _joined(parts)
    # A part of bare files is one class, named after its folder. Such a name says nothing.
    is_classed = np.array([len(parts) == 1 or _has_classes(part, parts) for part in parts])
    if config.method not in _METHODS:
        raise OpensetError(f"an audit has no method {config.method!r}; choose auto or patch")
    plan = make_plan(config, len(samples.classes))
    encoder = untrained_encoder(samples, plan)
    ids = samples.ids
    samples = encode(samples, encoder, executor, thumbnails=True)
    numbers = numbers[np.array([each not in samples.left_out.unreadable for each in ids], bool)]
    sizes: Sequence[tuple[int, ...]] = [()] * len(samples)
    measures = None
    if len(samples):
        encoder = with_column_scales(encoder, samples, plan)
        if encoder.modality.pixels:
            sizes, measures = _measured(samples, encoder.modality)
        with progress.task("Comparing the samples"):
            groups = duplicate_sets(samples, encoder.modality, config.seed)
        samples = replace(as_scored(samples, encoder, plan.config), groups=groups)
    return Survey(samples, encoder.modality, numbers, is_classed[numbers], sizes, measures)


def _joined(parts: Sequence[Part]) -> tuple[Samples, Ints]:
    """Make one table, and give the number of each row's part."""
    tables = [part.samples for part in parts]
    if tables[0].outputs:
        tables = [without_bad_rows(each) for each in tables]
    unreadable = {name: why for each in tables for name, why in each.left_out.unreadable.items()}
    samples = reduce(Samples.joined, tables).leaving_out(unreadable=unreadable)
    return samples, np.repeat(np.arange(len(tables)), [len(each) for each in tables])


def _has_classes(part: Part, parts: Sequence[Part]) -> bool:
    """A part with one label has classes only if that label is a class in another part."""
    own = set(part.samples.classes)
    others = (each.samples.classes for each in parts if len(each.samples.classes) > 1)
    return any(own.intersection(classes) for classes in others)


def _measured(samples: Samples, modality: Modality) -> tuple[list[tuple[int, ...]], Floats]:
    """Read each picture for its size and its quality, which a thumbnail is too small to show."""

    def look(source: Source) -> tuple[tuple[int, ...], Floats]:
        try:
            picture = modality.picture(source, quality.SIDE)
        except UnreadableError as error:
            raise OpensetError(f"a file changed during the audit ({error}); audit again") from error
        assert picture is not None
        return modality.size_of(picture), quality.measure(picture)

    stream = threaded_map(look, samples.sources, usable_cores())
    seen = list(progress.track(stream, "Measuring the pictures", len(samples)))
    return [size for size, _ in seen], np.array([measures for _, measures in seen])

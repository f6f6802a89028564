"""Working out, only once, what several of an audit's finders need to know about the samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from openset.base import progress
from openset.base.arrays import Floats, Ints, Mask
from openset.base.errors import OpensetError, UnreadableError
from openset.base.streams import threaded_map, usable_cores
from openset.encoders.encoding import encode
from openset.executors.executor import Executor
from openset.methods.plan import make_plan
from openset.modalities.modality import Modality
from openset.model.config import Config
from openset.samples.features.rows import without_bad_rows
from openset.samples.outputs import PATCHES
from openset.samples.table import NO_LABEL, Label, Samples, Source
from openset.screening import quality
from openset.screening.duplicates import duplicate_sets
from openset.screening.labels import WrongLabels, find_wrong_labels
from openset.screening.mutual import find_odd_parts
from openset.screening.outliers import Outliers, find_outliers
from openset.workflows.audit.keeping import choose_keepers
from openset.workflows.audit.parts import Part
from openset.workflows.prepare_steps import choose_column_scales, make_untrained_encoder
from openset.workflows.scorer_steps import normalize_for_scorer

# The methods whose encoders an audit can use.
_METHODS = ("auto", "patch")


@dataclass(frozen=True)
class Survey:
    """The readable samples of an audit, with what has been measured of them.

    Attributes
    ----------
    samples : Samples
        The samples of all the parts, as a scorer sees them. Each set of copies is a group.
    modality : Modality
        The kind of input.
    parts : ndarray of shape (n_samples,)
        The number of each sample's part, counted from the training part.
    labelled : ndarray of bool of shape (n_samples,)
        Marks the samples that have a class. The others have no label, or only the name of their
        part's folder.
    sizes : sequence of tuple of int
        Each picture's width and height. The tuple is empty for other samples.
    measures : ndarray of shape (n_samples, n_measures) or None
        The measures of each picture's quality, or None if the samples are not pictures.
    """

    samples: Samples
    modality: Modality
    parts: Ints
    labelled: Mask
    sizes: Sequence[tuple[int, ...]]
    measures: Floats | None

    @cached_property
    def outliers(self) -> Outliers:
        """Each sample's score as an outlier, which it is above 1, and its nearest other sample."""
        find = find_odd_parts if self.ranks_parts else find_outliers
        return find(self.samples, np.random.default_rng(0))

    @property
    def ranks_parts(self) -> bool:
        """Whether the pictures are compared patch by patch, as those of manufactured parts are."""
        return PATCHES in self.samples.outputs

    @cached_property
    def has_classes(self) -> bool:
        """Whether there are two classes, and two independent samples, to tell apart."""
        labelled = self.samples[self.labelled]
        return len(np.unique(labelled.labels)) > 1 and len(np.unique(labelled.groups)) > 1

    @cached_property
    def wrong_labels(self) -> WrongLabels:
        """How much each sample's label is doubted, with 0 where that cannot be judged."""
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
        """The pictures of poor quality, each with its fault. Other kinds of sample have none."""
        if self.measures is None:
            return []
        return quality.find_poor_pictures(self.measures, self.samples.labels)

    @cached_property
    def keepers(self) -> dict[int, int]:
        """For the row of each spare copy, the row that stays in its place."""
        return choose_keepers(
            self.samples,
            self.modality,
            parts=self.parts,
            # A copy that has a class is kept before one that has none.
            doubts=np.where(self.labelled, self.wrong_labels.scores, np.inf),
            poor={picture.row for picture in self.poor_pictures},
            sizes=self.sizes,
        )


def make_survey(parts: Sequence[Part], config: Config, executor: Executor) -> Survey:
    """Encode and measure the samples of all the parts, and group the copies among them.

    Parameters
    ----------
    parts : sequence of Part
        The parts of the data set, with the training parts first.
    config : Config
        The choices for encoding the samples. The method must be "auto" or "patch".
    executor : Executor
        Says where the encoding runs: on which device, and with which feature cache.

    Returns
    -------
    Survey
        The readable samples. The others are listed in its table's ``left_out``.

    Raises
    ------
    OpensetError
        If the method is another one or does not suit the samples, or a file changes meanwhile.
    """
    samples, part_numbers = _join_parts(parts)
    # A part of bare files is one class, named after its folder. Such a name says nothing.
    part_has_classes = np.array([len(parts) == 1 or _has_classes(part, parts) for part in parts])
    if config.method not in _METHODS:
        raise OpensetError(f"an audit has no method {config.method!r}; choose auto or patch")
    plan = make_plan(config, len(samples.classes))
    encoder = make_untrained_encoder(samples, plan)
    ids = samples.ids
    samples = encode(samples, encoder, executor, thumbnails=True)  # they help to find the copies
    is_readable = np.array([name not in samples.left_out.unreadable for name in ids], bool)
    part_numbers = part_numbers[is_readable]
    sizes: Sequence[tuple[int, ...]] = [()] * len(samples)
    measures = None
    if len(samples):
        encoder = choose_column_scales(encoder, samples, plan)
        if encoder.modality.pixels:
            sizes, measures = _measure_pictures(samples, encoder.modality)
        with progress.task("Comparing the samples"):
            groups = duplicate_sets(samples, encoder.modality, config.seed)
        samples = replace(normalize_for_scorer(samples, encoder, plan.config), groups=groups)
    labelled = part_has_classes[part_numbers]
    if NO_LABEL in samples.classes:
        labelled &= ~samples.is_of_classes([NO_LABEL])
    return Survey(samples, encoder.modality, part_numbers, labelled, sizes, measures)


def _join_parts(parts: Sequence[Part]) -> tuple[Samples, Ints]:
    """Return one table of all the parts' samples, and the number of each row's part."""
    tables = [part.samples for part in parts]
    if tables[0].outputs:  # the samples are rows of numbers, and not files
        tables = [without_bad_rows(table) for table in tables]
    unreadable = {name: why for table in tables for name, why in table.left_out.unreadable.items()}
    samples = reduce(Samples.joined, tables).with_left_out(unreadable=unreadable)
    return samples, np.repeat(np.arange(len(tables)), [len(table) for table in tables])


def _has_classes(part: Part, parts: Sequence[Part]) -> bool:
    """Tell whether a part has several labels, or shares its one label with a part that has."""
    own = _classes_of(part)
    return any(own & classes for classes in map(_classes_of, parts) if len(classes) > 1)


def _classes_of(part: Part) -> set[Label]:
    return set(part.samples.classes) - {NO_LABEL}


def _measure_pictures(samples: Samples, modality: Modality) -> tuple[list[tuple[int, ...]], Floats]:
    """Read each picture for its size and its quality, which a thumbnail is too small to show."""

    def measure_one(source: Source) -> tuple[tuple[int, ...], Floats]:
        try:
            picture = modality.picture(source, quality.SIDE)
        except UnreadableError as error:
            raise OpensetError(f"a file changed during the audit ({error}); audit again") from error
        assert picture is not None
        return modality.size_of(picture), quality.measure_quality(picture)

    stream = threaded_map(measure_one, samples.sources, usable_cores())
    measured = list(progress.track(stream, "Measuring the pictures", len(samples)))
    return [size for size, _ in measured], np.array([measures for _, measures in measured])

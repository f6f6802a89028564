"""The fitted model, which turns encoded samples into verdicts.

A model is a config, an encoder, a scorer, its calibration, and the samples that it keeps.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from openset.base import progress
from openset.base.arrays import Array, Floats, Ints, Mask
from openset.base.errors import OpensetError
from openset.base.streams import one_blas_thread, usable_cores
from openset.conformal.calibration import Calibration, checked_false_alarm
from openset.encoders.classifier.classifier import Classifier
from openset.encoders.classifier.encoder import GuardEncoder
from openset.encoders.encoder import Encoded, Encoder
from openset.modalities.modality import Modality
from openset.modalities.registry import FileSelector, modality_of
from openset.model.config import Config
from openset.model.fault_names import FaultNames
from openset.model.names import short_names
from openset.model.outlook import Outlook
from openset.model.prediction import Prediction
from openset.model.regions import Region, find_regions
from openset.model.verdict import UNKNOWN, UNKNOWN_NUMBER, Verdict, check_class_names
from openset.samples.features.rows import Row, only_tables_error
from openset.samples.outputs import EMBEDDING, VIEWS, Output
from openset.samples.splits import subsample
from openset.samples.table import Label, Role, Samples, Sources, short_digest
from openset.samples.tabular.schema import Schema
from openset.scorers.numerics.neighbours import Neighbours
from openset.scorers.registry import STORED_SCORERS
from openset.scorers.scorer import Scorer, Scores
from openset.screening.suspects import Suspect, find_suspects

EstimatorKind = Literal["classifier", "detector"]

# New samples are scored together once there are this many, or their outputs take this many bytes.
_SCORED_AT_ONCE = 64
_BYTES_AT_ONCE = 2**20
_ROWS_AT_ONCE = 1024  # samples that are encoded already are scored in blocks of at most this many
# With no more cores than this, the network of a patch model keeps them all busy.
_MOST_CORES_KEPT_BUSY = 8
_SIMILAR_ROWS = 5  # a row is compared with so many examples, to say which of its cells are strange
_GOOD_COMPARED = 24  # so many good examples show how near a sample comes to a fault by chance
_MOST_NAMED = 300  # a sample is compared with at most so many examples of named faults
# Two embeddings are of the same sample if they differ by at most this share of their length.
_COPY_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Model:
    """All that a fit has learned, and all that a model file holds.

    The encoder turns a sample into an embedding. The scorer gives that a novelty score and a
    closest class. The calibration turns the score into a p-value, and into known or unknown.

    Attributes
    ----------
    config : Config
        What the user asked for, and the settings that were used.
    encoder : Encoder
        The modality that reads a sample, and any networks that embed it.
    scorer : Scorer
        The fitted scorer. It takes embeddings that have been through ``normalized``.
    calibration : Calibration
        The novelty scores of known samples, which set the threshold.
    samples : Samples
        The training samples that are kept, in order of label, with the embeddings as the encoder
        gave them. They are enough to fit again without the files.
    origins : list of dict of str to int, or None
        If the classes are clusters, how many of each cluster's samples came from each folder.
    estimator : {"classifier", "detector"}
        Whether ``openset.load`` returns an ``OpenSetClassifier`` or a ``OneClassDetector``.
    outlook : Outlook
        What the fit found out about how well the model will do.
    file_id : str or None
        The id of the file that the model was loaded from, or None if it was not loaded.
        ``dataclasses.replace`` does not copy it to a changed model.
    """

    config: Config
    encoder: Encoder
    scorer: Scorer
    calibration: Calibration
    samples: Samples
    origins: list[dict[str, int]] | None = None
    estimator: EstimatorKind = "classifier"
    outlook: Outlook = field(default_factory=Outlook)
    file_id: str | None = field(default=None, init=False, compare=False)

    @cached_property
    def examples(self) -> Samples:
        """The samples of the known classes, without those that were set aside as strays."""
        return self.samples.rows_with_roles(Role.TRAIN, Role.CALIBRATION, Role.CORRECTION)

    @cached_property
    def short_names(self) -> dict[str, str]:
        """The name that a server or a report shows for each example, by its path."""
        return dict(zip(self.examples.ids, short_names(self.examples), strict=True))

    @cached_property
    def suspects(self) -> list[Suspect]:
        """The training samples that a user should look at again, the clearest cases first."""
        known = self.known.with_embeddings(self.normalized(self.known.embeddings))
        novelty = np.full(len(known), np.nan)
        # A patch model's calibration scores show defects that its embeddings do not.
        if self.has_maps:
            examples = np.flatnonzero(known.roles != Role.SET_ASIDE)
            novelty[examples[self.calibration.rows_among(self.examples)]] = self.calibration.scores
        return find_suspects(known, novelty, labelled=not self.config.clusters)

    @property
    def known(self) -> Samples:
        """The samples of the known classes, including those that were set aside as strays."""
        return self.samples.known_and_unknown()[0]

    @property
    def unknown(self) -> Samples:
        """The samples that the user gave as examples of what should be called unknown."""
        return self.samples.known_and_unknown()[1]

    def calibration_examples(self) -> Samples:
        """Find the example behind each calibration score.

        Returns
        -------
        Samples
            One row for each of ``calibration.scores``, in the same order, with the embeddings as
            the scorer sees them.

        Raises
        ------
        OpensetError
            If the model does not keep those examples.
        """
        rows = self.examples[self.calibration.rows_among(self.examples)]
        return rows.with_embeddings(self.normalized(rows.embeddings))

    def some_examples(self, most: int) -> Samples:
        """Draw examples at random, with a fixed seed, so that every call draws the same.

        Parameters
        ----------
        most : int
            How many to draw. A model that has fewer gives them all.

        Returns
        -------
        Samples
            The examples in the order drawn, with the embeddings as the scorer sees them.
        """
        drawn = self.examples[np.random.default_rng(0).permutation(len(self.examples))[:most]]
        return drawn.with_embeddings(self.normalized(drawn.embeddings))

    @property
    def classes(self) -> Sequence[Label]:
        """The names of the known classes. A class's number is its index here."""
        return self.samples.classes

    @property
    def modality(self) -> Modality:
        """The kind of input that the model reads, with its fitted preprocessing."""
        return self.encoder.modality

    @property
    def classifier(self) -> Classifier | None:
        """The user's own classifier, if this model guards one."""
        return self.encoder.classifier if isinstance(self.encoder, GuardEncoder) else None

    def check_storable(self) -> None:
        """Refuse a model that a model file or an export cannot hold.

        Raises
        ------
        OpensetError
            If its scorer or its encoder holds one of the user's own Python objects.
        """
        self.encoder.check_storable()
        if self.config.own_scorer is not None:
            raise OpensetError(
                "a model file holds no code, so it cannot hold your own "
                f"{type(self.config.own_scorer).__name__}; fit it again where it is used"
            )

    @property
    def width(self) -> int:
        """The length of an embedding as the encoder gives it, or the number of columns used."""
        return int(self.examples.embeddings.shape[1])

    @cached_property
    def schema(self) -> Schema | None:
        """The columns of the table that the model was fitted on, or None for other inputs."""
        if not self.modality.ready:
            return None
        return self.samples.schema or Schema(width=self.width)

    @property
    def unknown_label(self) -> Label:
        """The label of an unknown sample: "unknown" if the classes are strings, or else -1."""
        return UNKNOWN if isinstance(self.classes[0], str) else UNKNOWN_NUMBER

    @property
    def is_augmented(self) -> bool:
        """Whether the model also keeps the embeddings of mirrored and altered training images."""
        return VIEWS in self.samples.outputs

    @property
    def has_maps(self) -> bool:
        """Whether the model draws anomaly maps, which show where a picture is strange."""
        return STORED_SCORERS[self.config.chosen_scorer].maps_from in self.encoder.outputs

    def check_has_maps(self) -> None:
        """Refuse a request for heatmaps or regions, if this model cannot draw them.

        Raises
        ------
        OpensetError
            If the model draws no anomaly maps.
        """
        if not self.has_maps:
            raise OpensetError(
                f"method {self.config.method} judges a sample whole, so it cannot show where it "
                "is strange; fit with --method patch"
            )

    def threshold(self, false_alarm: float, closest_class: Label | None) -> float:
        """Find the novelty score above which a sample is unknown.

        Parameters
        ----------
        false_alarm : float
            The share of known samples that may be called unknown.
        closest_class : str or number
            The name of the class that the sample is closest to. The thresholds differ only in a
            model that holds the rate within each class.

        Returns
        -------
        float
            The threshold, which is infinite at a rate of 0.
        """
        thresholds = self.calibration.thresholds(false_alarm, len(self.classes))
        return float(thresholds[self._number_of_class[closest_class]])

    def map_threshold(self, false_alarm: float, closest_class: Label | None) -> float:
        """Find the threshold that anomaly maps are drawn against, which is finite at any rate.

        Parameters
        ----------
        false_alarm : float
            The share of known samples that may be called unknown. In place of 0, the lowest rate
            that the calibration can give is used.
        closest_class : str or number
            The name of the class that the picture is closest to.

        Returns
        -------
        float
            The threshold, in the units of the novelty score.
        """
        return self.threshold(false_alarm or self.calibration.lowest_rate, closest_class)

    def regions(self, prediction: Prediction, false_alarm: float, least_area: int) -> list[Region]:
        """Find the defects of a flagged picture in its anomaly map.

        Parameters
        ----------
        prediction : Prediction
            The prediction for the picture.
        false_alarm : float
            The rate at which the prediction was made.
        least_area : int
            Defects of fewer pixels than this are left out.

        Returns
        -------
        list of Region
            The defects, the strangest first. It is empty for a known sample, or without a map.
        """
        if prediction.anomaly_map is None or not prediction.verdict.is_unknown:
            return []
        threshold = self.map_threshold(false_alarm, prediction.verdict.closest_class)
        ignored = self.modality.ignored()
        regions = find_regions(prediction.anomaly_map, prediction.size, threshold, ignored)
        return [region for region in regions if region.area >= least_area]

    def with_region_sizes(
        self, prediction: Prediction, false_alarm: float, least_area: int
    ) -> Prediction:
        """Fill in a verdict's ``region_count`` and ``largest_area`` from its anomaly map.

        Parameters
        ----------
        prediction : Prediction
            The prediction for one sample.
        false_alarm : float
            The rate at which the prediction was made.
        least_area : int
            Defects of fewer pixels than this are not counted.

        Returns
        -------
        Prediction
            A copy with those two fields set, or the same prediction if it has no map.
        """
        if prediction.anomaly_map is None or not prediction.size:
            return prediction
        areas = [region.area for region in self.regions(prediction, false_alarm, least_area)]
        verdict = replace(
            prediction.verdict, region_count=len(areas), largest_area=max([0, *areas])
        )
        return replace(prediction, verdict=verdict)

    def false_alarm(self, asked: float | None = None) -> float:
        """Settle the false-alarm rate to use, and check it.

        Parameters
        ----------
        asked : float, optional
            The rate that the user asks for now. By default, the one chosen at fit is used.

        Returns
        -------
        float
            The rate, from 0 to under 1.

        Raises
        ------
        OpensetError
            If the rate is out of range, or a class could be mistaken for the unknown label.
        """
        false_alarm = checked_false_alarm(self.config.false_alarm if asked is None else asked)
        check_class_names(self.classes, false_alarm)
        return false_alarm

    def expected_catch(self, false_alarm: float | None = None) -> float | None:
        """Estimate the share of unknown samples that the model will flag.

        The estimate comes from hiding the known classes in turn. So it holds for unknown kinds
        that are as close to the classes as the classes are to each other.

        Parameters
        ----------
        false_alarm : float, optional
            The false-alarm rate. By default, the one chosen at fit is used.

        Returns
        -------
        float or None
            The share, from 0 to 1, or None if no classes could be hidden to find out.
        """
        return self.outlook.rehearsal.caught(
            self.calibration.expected_rate(self.false_alarm(false_alarm))
        )

    def selector(self) -> FileSelector:
        """Make the selector that picks this model's kind of input from a folder or a table.

        Returns
        -------
        FileSelector
            A selector for the model's modality, and for its columns if it has any.
        """
        return FileSelector(type(self.modality), self.schema, self.config.column_choices)

    def check_takes(self, sources: Sources) -> None:
        """Refuse inputs of another kind than the model was fitted on, before any is read.

        Parameters
        ----------
        sources : sequence or ndarray
            Paths or samples in memory. An array counts as the rows of a table.

        Raises
        ------
        OpensetError
            If the inputs are of another kind, or of several kinds.
        """
        if isinstance(sources, np.ndarray):
            if not self.modality.ready:
                raise OpensetError(
                    f"this model was fitted on {self.modality.name}, and a 2-D array counts as a "
                    "table; put a single grey image or adjacency matrix in a list"
                )
        elif not self.schema:
            modality_of(sources, type(self.modality))
        elif not all(isinstance(source, Row) for source in sources):
            raise only_tables_error(self.schema)

    def predict(self, stream: Iterable[Encoded], false_alarm: float) -> Iterator[Prediction]:
        """Judge a stream of encoded samples, a few at a time.

        Parameters
        ----------
        stream : iterable of Encoded
            The results of this model's ``encoder.encode``.
        false_alarm : float
            The share of known samples that may be called unknown.

        Yields
        ------
        Prediction
            One for each sample, in order. The verdict of an unreadable sample has only an error.
            No verdict has a ``path`` yet, since the caller knows the names.

        Raises
        ------
        OpensetError
            If the embeddings have the wrong length, or a score is NaN or infinite.
        """
        for batch in _batches(stream):
            readable = [encoded for encoded in batch if encoded.outputs]
            # This is a generator, so it never runs for a batch with no readable sample.
            predictions = self._predict(readable, false_alarm)
            for encoded in batch:
                if encoded.outputs:
                    yield next(predictions)
                else:
                    yield Prediction(Verdict(error=encoded.error))

    def _predict(self, batch: list[Encoded], false_alarm: float) -> Iterator[Prediction]:
        """Score a batch of readable samples together, and make a prediction for each."""
        outputs = {
            name: np.stack([encoded.outputs[name] for encoded in batch])
            for name in batch[0].outputs
        }
        cells = outputs[EMBEDDING]  # before any rescaling, so a table's values as they were given
        if cells.shape[1:] != (self.width,):
            raise OpensetError("the parts of this model do not fit together; fit the model again")
        embeddings = self.normalized(cells)
        scores = self._score_batch({**outputs, EMBEDDING: embeddings})
        explains_by_cells = self.modality.gives_reasons
        distances, nearest_rows = self.neighbours.nearest(
            embeddings, _SIMILAR_ROWS if explains_by_cells else 1
        )
        reasons = (
            self._reasons(cells, embeddings, nearest_rows) if explains_by_cells else scores.reasons
        )
        name_faults = self._fault_names
        faults = name_faults(self._signatures(embeddings, scores)) if name_faults else None
        copies = self._mark_copies(batch, embeddings, distances[:, 0])
        names = [self.classes[best] for best in scores.closest]
        rivalry = scores.rivalry
        for row, answer in enumerate(self.verdict_fields(scores.novelty, names, false_alarm)):
            reason = reasons[row] if reasons else None
            fault = faults[row] if faults else None
            if fault not in (None, UNKNOWN):
                reason = "; ".join(filter(None, [f"probably {fault}", reason]))
            verdict = Verdict(
                **answer,
                closest_class=names[row],
                confidence=float(scores.probabilities[row].max()),
                closest_example=self.examples.ids[nearest_rows[row, 0]],
                reason=reason if answer["is_unknown"] else None,
                fault=fault if answer["is_unknown"] else None,
            )
            prediction = Prediction(
                verdict,
                embedding=embeddings[row],
                is_copy=bool(copies[row]),
                anomaly_map=scores.maps[row] if scores.maps and self.has_maps else None,
                size=batch[row].size,
                probabilities=scores.probabilities[row],
                rivalry=float(rivalry[row]),
                reason=reason,
                fault=fault,
            )
            yield self.with_region_sizes(prediction, false_alarm, 0)

    def _score_batch(self, arrays: dict[str, Array]) -> Scores:
        """Score the encoder's outputs for a batch, and refuse scores that are NaN or infinite."""
        outputs = {name: Output.of(array) for name, array in arrays.items()}
        cores_are_busy = self.has_maps and usable_cores() <= _MOST_CORES_KEPT_BUSY
        # While the network keeps the cores busy, more BLAS threads would only compete for them.
        with one_blas_thread() if cores_are_busy else nullcontext():
            scores = self.scorer.score_outputs(outputs)
        if not (np.isfinite(scores.novelty).all() and np.isfinite(scores.probabilities).all()):
            raise OpensetError(
                "some scores came out infinite or undefined; check the inputs for extreme values, "
                "or fit the model again"
            )
        return scores

    def _mark_copies(self, batch: list[Encoded], embeddings: Floats, to_nearest: Floats) -> Mask:
        """Mark the samples that have the embedding or the digest of one of the examples."""
        copies: Mask = to_nearest <= _COPY_TOLERANCE * np.linalg.norm(embeddings, axis=1)
        digests = [short_digest(encoded.digest) for encoded in batch]
        if any(digests):
            copies |= np.isin(digests, self.examples.digests)
        return copies

    @cached_property
    def _fault_names(self) -> FaultNames | None:
        """The classifier of faults, or None if no example of the unknown has a name."""
        if not any(self.samples.fault_names):
            return None
        rng = np.random.default_rng(0)
        named = self.samples[np.array([bool(name) for name in self.samples.fault_names])]
        kinds = np.unique(named.fault_names, return_inverse=True)[1]
        named = named[subsample(kinds, rng, _MOST_NAMED)]
        good = self.examples[subsample(self.examples.labels, rng, _GOOD_COMPARED)]

        def signatures(samples: Samples) -> Floats:
            samples = samples.with_embeddings(self.normalized(samples.embeddings))
            return self._signatures(samples.embeddings, self.scorer.score_outputs(samples.outputs))

        return FaultNames.fit(signatures(named), named.fault_names, signatures(good))

    def _signatures(self, embeddings: Floats, scores: Scores) -> Floats:
        """Describe each sample's fault by the scorer's own signature, or else by its features."""
        return self.scorer.features(embeddings) if scores.signatures is None else scores.signatures

    def _reasons(self, cells: Floats, embeddings: Floats, closest: Ints) -> Sequence[str]:
        """Say where each row differs from the mean of its ``closest`` examples."""
        similar = self.examples.embeddings[closest]
        as_scored = self.scorer.features(self.normalized(np.concatenate(similar)))
        means = as_scored.reshape(*closest.shape, -1).mean(axis=1)
        return self.modality.reasons(cells, similar, self.scorer.features(embeddings) - means)

    def verdict_fields(
        self, novelty: Floats, closest: Sequence[Label], false_alarm: float
    ) -> Iterator[dict[str, Any]]:
        """Turn novelty scores into the fields of a verdict that depend on them.

        Parameters
        ----------
        novelty : ndarray of shape (n_samples,)
            The samples' novelty scores.
        closest : sequence of str or number
            The name of each sample's closest class.
        false_alarm : float
            The share of known samples that may be called unknown.

        Yields
        ------
        dict
            For each sample, its ``label``, ``is_unknown``, ``novelty`` and ``p_value``.
        """
        numbers = self.class_numbers(closest)
        flagged = novelty > self.calibration.thresholds(false_alarm, len(self.classes))[numbers]
        p_values = self.calibration.p_values(novelty, numbers)
        for row, name in enumerate(closest):
            yield {
                "label": self.unknown_label if flagged[row] else name,
                "is_unknown": bool(flagged[row]),
                "novelty": float(novelty[row]),
                "p_value": float(p_values[row]),
            }

    def class_numbers(self, names: Iterable[Label | None]) -> Ints:
        """Turn the names of classes into their numbers.

        Parameters
        ----------
        names : iterable of str or number
            Names that are all among ``classes``.

        Returns
        -------
        ndarray of shape (n_names,)
            The index of each name in ``classes``.
        """
        return np.array([self._number_of_class[name] for name in names], np.int64)

    @cached_property
    def _number_of_class(self) -> dict[Label | None, int]:
        return {name: number for number, name in enumerate(self.classes)}

    def scores_of(self, samples: Samples) -> Scores:
        """Score samples that have been encoded already.

        Parameters
        ----------
        samples : Samples
            A table that holds the outputs of this model's encoder, not yet normalized.

        Returns
        -------
        Scores
            Each sample's novelty and class probabilities, without maps or reasons.
        """
        blocks = np.array_split(np.arange(len(samples)), len(samples) // _ROWS_AT_ONCE + 1)
        parts = []
        for rows in progress.track(blocks, "Scoring", len(blocks)):
            block = samples[rows].with_embeddings(self.normalized(samples[rows].embeddings))
            scores = self.scorer.score_outputs(block.outputs)
            parts.append(scores._replace(maps=None, signatures=None))  # these two may be large
        novelty = np.concatenate([part.novelty for part in parts])
        return Scores(novelty, np.concatenate([part.probabilities for part in parts]))

    def flagged(self, scores: Scores, false_alarm: float | None = None) -> Mask:
        """Mark the samples whose scores lie above the threshold.

        Parameters
        ----------
        scores : Scores
            The samples' scores, such as ``scores_of`` gives.
        false_alarm : float, optional
            The false-alarm rate. By default, the one chosen at fit is used.

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
            True for each sample that is unknown.
        """
        rate = self.false_alarm() if false_alarm is None else false_alarm
        thresholds = self.calibration.thresholds(rate, len(self.classes))
        flagged: Mask = scores.novelty > thresholds[scores.closest]
        return flagged

    def normalized(self, embeddings: Floats) -> Floats:
        """Prepare the encoder's embeddings for this model's scorer. See ``Config.normalized``.

        Parameters
        ----------
        embeddings : ndarray of shape (n_samples, width)
            The embeddings as the encoder gave them.

        Returns
        -------
        ndarray of shape (n_samples, n_coordinates)
            The embeddings as the scorer sees them.
        """
        return self.config.normalized(self.modality, embeddings)

    @cached_property
    def neighbours(self) -> Neighbours:
        """The nearest-neighbour index of the examples, to search with ``normalized`` embeddings."""
        return Neighbours(self.normalized(self.examples.embeddings), np.float32)


def _batches(stream: Iterable[Encoded]) -> Iterator[list[Encoded]]:
    """Gather encoded samples into batches of limited size. The last batch may be empty."""
    batch = []
    byte_count = 0
    for encoded in stream:
        batch.append(encoded)
        byte_count += sum(output.nbytes for output in encoded.outputs.values())
        if len(batch) == _SCORED_AT_ONCE or byte_count >= _BYTES_AT_ONCE:
            yield batch
            batch = []
            byte_count = 0
    yield batch

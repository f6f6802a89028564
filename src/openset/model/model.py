"""A model is a config, an encoder, a scorer, its calibration, and the samples that it keeps."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from openset.base import progress
from openset.base.arrays import Floats, Ints, Mask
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
from openset.model.regions import Region, find_regions
from openset.model.verdict import UNKNOWN, UNKNOWN_NUMBER, Verdict
from openset.samples.outputs import EMBEDDING, VIEWS, Output
from openset.samples.splits import subsample
from openset.samples.table import Label, Role, Samples, Sources, short_digest
from openset.samples.tabular.rows import Row, only_tables
from openset.samples.tabular.schema import Schema
from openset.scorers.numerics.neighbours import Neighbours
from openset.scorers.registry import STORED_SCORERS
from openset.scorers.scorer import Scorer, Scores
from openset.screening.suspects import Suspect, find_suspects

EstimatorKind = Literal["classifier", "detector"]

_SCORED_AT_ONCE, _BYTES_AT_ONCE = 64, 2**20
_ROWS_AT_ONCE = 1024  # of a table that is encoded already
_FEW_CORES = 8
_SIMILAR_ROWS = 5  # that a row is compared with, to say which of its columns are strange
_GOOD_COMPARED = 24  # examples that show how near a sample comes to a named fault by chance
_MOST_NAMED = 300  # examples of named faults that a sample is compared with
_ROUNDING = 1e-5  # embeddings this near, as a share of their length, are of the same sample


@dataclass(frozen=True)
class Prediction:
    verdict: Verdict
    embedding: Floats | None = None  # as the scorer saw it
    is_copy: bool = False  # of a training sample
    anomaly_map: Floats | None = None
    alone: Verdict | None = None  # the model's own, where the batch or a user's choice changed it
    size: tuple[int, ...] = ()  # the picture's width and height, beside an anomaly map
    probabilities: Floats | None = None  # of each class
    rivalry: float = 0.0  # the second highest of those, as a share of the highest
    # These two are the verdict's, at any rate at which it is unknown.
    reason: str | None = None
    fault: str | None = None

    def explanation(self, is_unknown: bool) -> dict[str, Any]:
        """Give the fields of a verdict that only an unknown sample has."""
        return {
            "reason": self.reason if is_unknown else None,
            "fault": self.fault if is_unknown else None,
        }


@dataclass(frozen=True)
class Model:
    config: Config
    encoder: Encoder
    scorer: Scorer
    calibration: Calibration
    samples: Samples  # in order of label, with the encoder's embeddings: enough to fit again
    # Where the classes are clusters: how many of each one's samples came from each folder.
    origins: list[dict[str, int]] | None = None
    estimator: EstimatorKind = "classifier"  # what ``load`` returns
    outlook: Outlook = field(default_factory=Outlook)
    # The id of the file that it was read from. ``replace`` does not copy it to a changed model.
    file_id: str | None = field(default=None, init=False, compare=False)

    @cached_property
    def examples(self) -> Samples:
        """The samples of the known classes that were not set aside."""
        return self.samples.having(Role.TRAIN, Role.CALIBRATION, Role.CORRECTION)

    @cached_property
    def short_names(self) -> dict[str, str]:
        """The name that a server or a report shows for each example, by its path."""
        return dict(zip(self.examples.ids, short_names(self.examples), strict=True))

    @cached_property
    def suspects(self) -> list[Suspect]:
        """The training samples that a user should look at again, the clearest cases first."""
        known = self.known.with_embeddings(self.normalized(self.known.embeddings))
        novelty = np.full(len(known), np.nan)
        if self.has_maps:
            examples = np.flatnonzero(known.roles != Role.SET_ASIDE)
            novelty[examples[self.calibration.rows_among(self.examples)]] = self.calibration.scores
        return find_suspects(known, novelty, labelled=not self.config.clusters)

    @property
    def known(self) -> Samples:
        return self.samples.parted()[0]

    @property
    def unknown(self) -> Samples:
        """The examples of the unknown."""
        return self.samples.parted()[1]

    def calibrating(self) -> Samples:
        """Give the example behind each calibration score, as the scorer sees it."""
        rows = self.examples[self.calibration.rows_among(self.examples)]
        return rows.with_embeddings(self.normalized(rows.embeddings))

    def some_examples(self, most: int) -> Samples:
        """Draw examples, as the scorer sees them."""
        some = self.examples[np.random.default_rng(0).permutation(len(self.examples))[:most]]
        return some.with_embeddings(self.normalized(some.embeddings))

    @property
    def classes(self) -> Sequence[Label]:
        return self.samples.classes

    @property
    def modality(self) -> Modality:
        return self.encoder.modality

    @property
    def classifier(self) -> Classifier | None:
        """The user's own classifier, if this model guards one."""
        return self.encoder.classifier if isinstance(self.encoder, GuardEncoder) else None

    def check_storable(self) -> None:
        """Refuse a model that a model file or an export cannot hold."""
        self.encoder.check_storable()
        if self.config.own_scorer is not None:
            raise OpensetError(
                "a model file holds no code, so it cannot hold your own "
                f"{type(self.config.own_scorer).__name__}; fit it again where it is used"
            )

    @property
    def width(self) -> int:
        return int(self.examples.embeddings.shape[1])

    @cached_property
    def schema(self) -> Schema | None:
        """The columns of the table that it was fitted on, if it was."""
        return (self.samples.schema or Schema(width=self.width)) if self.modality.ready else None

    @property
    def unknown_label(self) -> Label:
        return UNKNOWN if isinstance(self.classes[0], str) else UNKNOWN_NUMBER

    @property
    def is_augmented(self) -> bool:
        return VIEWS in self.samples.outputs

    @property
    def has_maps(self) -> bool:
        return STORED_SCORERS[self.config.chosen_scorer].maps_from in self.encoder.outputs

    def check_has_maps(self) -> None:
        if not self.has_maps:
            raise OpensetError(
                f"method {self.config.method} judges a sample whole, so it cannot show where it "
                "is strange; fit with --method patch"
            )

    def threshold(self, false_alarm: float, closest_class: Label | None) -> float:
        """Give the novelty above which a sample is unknown, if it is closest to that class."""
        thresholds = self.calibration.thresholds(false_alarm, len(self.classes))
        return float(thresholds[self._numbers[closest_class]])

    def map_threshold(self, false_alarm: float, closest_class: Label | None) -> float:
        """Give the threshold for maps, which at a rate of 0 is that of the lowest rate."""
        return self.threshold(false_alarm or self.calibration.lowest_rate, closest_class)

    def regions(self, prediction: Prediction, false_alarm: float, least_area: int) -> list[Region]:
        """Find a flagged picture's defects of at least so many pixels, the strangest first."""
        if prediction.anomaly_map is None or not prediction.verdict.is_unknown:
            return []
        threshold = self.map_threshold(false_alarm, prediction.verdict.closest_class)
        ignored = self.modality.ignored()
        regions = find_regions(prediction.anomaly_map, prediction.size, threshold, ignored)
        return [region for region in regions if region.area >= least_area]

    def located(self, prediction: Prediction, false_alarm: float, least_area: int) -> Prediction:
        """Add the count and the largest area of the defects to a verdict that has a map."""
        if prediction.anomaly_map is None or not prediction.size:
            return prediction
        areas = [region.area for region in self.regions(prediction, false_alarm, least_area)]
        found = replace(prediction.verdict, region_count=len(areas), largest_area=max([0, *areas]))
        return replace(prediction, verdict=found)

    def false_alarm(self, asked: float | None = None) -> float:
        """Check the rate that is asked for now, or else give the one chosen at fit."""
        false_alarm = checked_false_alarm(self.config.false_alarm if asked is None else asked)
        check_class_names(self.classes, false_alarm)
        return false_alarm

    def expected_catch(self, false_alarm: float | None = None) -> float | None:
        """Estimate the share caught of unknown kinds as close as the classes are to each other.

        It is None where no classes could be hidden to find out.
        """
        return self.outlook.rehearsal.caught(
            self.calibration.expected_rate(self.false_alarm(false_alarm))
        )

    def selector(self) -> FileSelector:
        """Give the selector of the files that this model reads."""
        return FileSelector(type(self.modality), self.schema, self.config.column_choices)

    def check_takes(self, sources: Sources) -> None:
        if not isinstance(sources, np.ndarray):
            if not self.schema:
                modality_of(sources, type(self.modality))
            elif not all(isinstance(source, Row) for source in sources):
                raise only_tables(self.schema)
        elif not self.modality.ready:
            raise OpensetError(
                f"this model was fitted on {self.modality.name}, and a 2-D array counts as a "
                "table; put a single grey image or adjacency matrix in a list"
            )

    def predict(self, stream: Iterable[Encoded], false_alarm: float) -> Iterator[Prediction]:
        """Give one prediction for each encoded sample, in order, as they become ready."""
        for batch in _batches(stream):
            predictions = self._predict([each for each in batch if each.outputs], false_alarm)
            for each in batch:
                yield next(predictions) if each.outputs else Prediction(Verdict(error=each.error))

    def _predict(self, batch: list[Encoded], false_alarm: float) -> Iterator[Prediction]:
        rows = {name: np.stack([each.outputs[name] for each in batch]) for name in batch[0].outputs}
        if rows[EMBEDDING].shape[1:] != (self.width,):
            raise OpensetError("the model's network does not suit its scorer; fit the model again")
        cells = rows[EMBEDDING]
        embeddings = rows[EMBEDDING] = self.normalized(rows[EMBEDDING])
        outputs = {name: Output.of(each) for name, each in rows.items()}
        crowded = self.has_maps and usable_cores() <= _FEW_CORES  # the network keeps them all busy
        with one_blas_thread() if crowded else nullcontext():
            scores = self.scorer.score_outputs(outputs)
        if not (np.isfinite(scores.novelty).all() and np.isfinite(scores.probabilities).all()):
            raise OpensetError(
                "the scores are not finite; check the inputs, or fit the model again"
            )
        explains = self.modality.gives_reasons
        distances, closest = self.neighbours.nearest(embeddings, _SIMILAR_ROWS if explains else 1)
        reasons = self._reasons(cells, embeddings, closest) if explains else scores.reasons
        name_faults = self._fault_names
        faults = name_faults(self._signatures(embeddings, scores)) if name_faults else None
        copies = distances[:, 0] <= _ROUNDING * np.linalg.norm(embeddings, axis=1)
        if any(digests := [short_digest(each.digest) for each in batch]):
            copies |= np.isin(digests, self.examples.digests)
        names = [self.classes[best] for best in scores.closest]
        rivalry = scores.rivalry
        for row, answer in enumerate(self.answers(scores.novelty, names, false_alarm)):
            reason = reasons[row] if reasons else None
            fault = faults[row] if faults else None
            if fault not in (None, UNKNOWN):
                reason = "; ".join(filter(None, [f"probably {fault}", reason]))
            verdict = Verdict(
                **answer,
                closest_class=names[row],
                confidence=float(scores.probabilities[row].max()),
                closest_example=self.examples.ids[closest[row, 0]],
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
            yield self.located(prediction, false_alarm, 0)

    @cached_property
    def _fault_names(self) -> FaultNames | None:
        """The means to name a flagged sample's fault, if any example of the unknown has a name."""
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
        return self.scorer.features(embeddings) if scores.signatures is None else scores.signatures

    def _reasons(self, cells: Floats, embeddings: Floats, closest: Ints) -> Sequence[str]:
        """Say where each row differs from the mean of its ``closest`` examples."""
        similar = self.examples.embeddings[closest]
        as_scored = self.scorer.features(self.normalized(np.concatenate(similar)))
        means = as_scored.reshape(*closest.shape, -1).mean(axis=1)
        return self.modality.reasons(cells, similar, self.scorer.features(embeddings) - means)

    def answers(
        self, novelty: Floats, closest: Sequence[Label], false_alarm: float
    ) -> Iterator[dict[str, Any]]:
        """Give the fields of each verdict that follow from novelty."""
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
        """Give the place of each of these names among the model's classes."""
        return np.array([self._numbers[name] for name in names], np.int64)

    @cached_property
    def _numbers(self) -> dict[Label | None, int]:
        return {name: number for number, name in enumerate(self.classes)}

    def scores_of(self, samples: Samples) -> Scores:
        """Score the rows of a table that this model's encoder has encoded."""
        blocks = np.array_split(np.arange(len(samples)), len(samples) // _ROWS_AT_ONCE + 1)
        parts = []
        for rows in progress.track(blocks, "Scoring", len(blocks)):
            some = samples[rows].with_embeddings(self.normalized(samples[rows].embeddings))
            parts.append(
                self.scorer.score_outputs(some.outputs)._replace(maps=None, signatures=None)
            )
        novelty = np.concatenate([part.novelty for part in parts])
        return Scores(novelty, np.concatenate([part.probabilities for part in parts]))

    def flagged(self, scores: Scores, false_alarm: float | None = None) -> Mask:
        """Mark the scores that mean unknown at this rate, or else at the model's own."""
        rate = self.false_alarm() if false_alarm is None else false_alarm
        thresholds = self.calibration.thresholds(rate, len(self.classes))
        flagged: Mask = scores.novelty > thresholds[scores.closest]
        return flagged

    def normalized(self, embeddings: Floats) -> Floats:
        return self.config.normalized(self.modality, embeddings)

    @cached_property
    def neighbours(self) -> Neighbours:
        """The index of the examples, for ``normalized`` embeddings."""
        return Neighbours(self.normalized(self.examples.embeddings), np.float32)


def _batches(stream: Iterable[Encoded]) -> Iterator[list[Encoded]]:
    batch, size = [], 0
    for encoded in stream:
        batch.append(encoded)
        size += sum(each.nbytes for each in encoded.outputs.values())
        if len(batch) == _SCORED_AT_ONCE or size >= _BYTES_AT_ONCE:
            yield batch
            batch, size = [], 0
    yield batch


def check_class_names(classes: Sequence[Label], false_alarm: float | None) -> None:
    """Refuse a class that looks like the answer for samples of no class."""
    for name in classes:
        if isinstance(name, str) and name.strip().lower() == UNKNOWN:
            raise OpensetError(
                f"a class is named {name!r}, which is the answer for samples of no class; "
                "rename it, leave it out, or give its folder to --unknown"
            )
        if name == UNKNOWN_NUMBER and false_alarm:
            raise OpensetError("a class is numbered -1, which stands for unknown; renumber it")

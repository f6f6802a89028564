"""Three kinds of evidence that a part is faulty: in one place, as a whole, and in its amount.

    novelty = local + s (w (whole - 1) / t + g max(0, amount - 2.5))

local: the peak of the anomaly map from a bank of normal patches.
whole: the mean distance to the two nearest pictures, between whitened whole-picture features. It
    shows faint faults that run across a texture, and names the class.
amount: how much of the picture the uncommon kinds of patch take, in standard deviations from its
    class's mean. It shows a part too many or too few.

Local and whole are over their medians, and s and t are their spreads, among training pictures that
were each scored without their own fold. So a usual picture scores 1, and its map is in the same
unit. With few pictures, the last two terms count for less.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from pydantic import PositiveInt

from openset.base import progress
from openset.base.arrays import Array, Floats, Ints, Mask
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Settings
from openset.samples.outputs import EMBEDDING, PATCHES, Output
from openset.samples.patch_store import PatchStore
from openset.samples.splits import calibration_folds
from openset.samples.table import Samples
from openset.scorers.patch_bank import (
    PatchBank,
    box_sums,
    mean_patches,
    peak,
    peak_in_onnx,
)
from openset.scorers.patch_choice import Coreset, Draw
from openset.scorers.scorer import UNSTORED, Scorer, Scores, Written
from openset.scorers.whole_picture import Amount, WholePicture

_FOLDS = 10
_WHOLE, _AMOUNT, _USUAL_AMOUNT = 0.7, 5.0, 2.5
_HALF_TRUSTED = 5  # pictures
_USUAL_SPREADS = np.array([0.08, 0.25])  # of local and whole, on which a few pictures' own lean
_ROWS_A_CELL, _BANK_SIZES = 10, (4096, 16384)
_PEAKS_KEPT, _PEAKS_A_PICTURE = 2400, (3, 12)


class DefectSettings(Settings):
    memory: PositiveInt | None = None  # patches, shared among the classes


class _Evidence(NamedTuple):
    terms: Floats  # (n, 3): local, whole and amount, before they are weighed
    probabilities: Floats
    maps: list[Floats]


@dataclass(frozen=True)
class Defects(Scorer):
    settings = DefectSettings
    maps_from = PATCHES
    needs = (EMBEDDING, PATCHES)
    cross_fits = True
    faint_unknowns = True

    bank: PatchBank
    whole: WholePicture
    amount: Amount
    medians: Floats  # of local and whole
    weights: Floats  # of whole and amount
    # Of the training rows: their scores without their own fold, and their cells worth keeping.
    own: Scores | None = field(default=None, metadata=UNSTORED)
    own_cells: Mapping[int, Mask] | None = field(default=None, metadata=UNSTORED)

    @classmethod
    def fit(cls, samples: Samples, settings: DefectSettings, rng: np.random.Generator) -> "Defects":
        folds = calibration_folds(samples, _FOLDS, rng)
        draw = Draw.of(samples)
        everything = np.ones(len(samples), bool)
        shape = samples.outputs[PATCHES].store[0].shape[:2]
        size = settings.memory or int(np.clip(_ROWS_A_CELL * np.prod(shape), *_BANK_SIZES))
        coreset = Coreset.of(samples, draw.patches, size, rng)

        def fitted(rows: Mask) -> "Defects":
            patches, some = draw.patches[rows[draw.owners]], samples[rows]
            parts = WholePicture.fit(some, rng), Amount.fit(some, patches)
            return cls(coreset.bank(patches, rows), *parts, np.ones(2), np.zeros(2))

        final = fitted(everything)
        lone = ~np.any([~everything, *folds], axis=0)  # corrections, and classes of one picture
        folds += [lone] * bool(lone.any())
        rows = np.concatenate([*map(np.flatnonzero, folds)])
        found = [
            (final if fold is lone else fitted(~fold))._evidence(samples[fold].outputs)
            for fold in progress.track(folds, "Scoring the training pictures")
        ]
        order, maps = np.argsort(rows), [each for part in found for each in part.maps]
        evidence = _Evidence(
            np.concatenate([part.terms for part in found])[order],
            np.concatenate([part.probabilities for part in found])[order],
            [maps[row] for row in order],
        )
        novelty = np.empty(len(samples))
        for fold in folds:  # the weights are learned too, so each fold gets those of the others
            weighed = final._weighed(evidence.terms[~lone & ~fold])
            novelty[fold] = weighed._scores(evidence._replace(maps=[])).novelty[fold]
        own = Scores(novelty, evidence.probabilities)
        wanted = _near_peaks(evidence.maps, len(samples)).reshape(len(samples), -1)
        wanted[coreset.owners, coreset.cells] = wanted[draw.owners, draw.cells] = True
        own_cells = dict(zip(samples.digests.tolist(), wanted.reshape(-1, *shape), strict=True))
        return replace(final._weighed(evidence.terms[~lone]), own=own, own_cells=own_cells)

    def score(self, features: Floats) -> Scores:
        """Score embeddings alone, as of pictures whose every patch is usual."""
        whole, probabilities = self.whole.score(features)
        amount = self.amount.score(features, probabilities.argmax(axis=1))
        terms = np.column_stack([np.full(len(features), self.medians[0]), whole, amount])
        return self._scores(_Evidence(terms, probabilities, []))

    def score_outputs(self, outputs: Mapping[str, Output]) -> Scores:
        return self._scores(self._evidence(outputs))

    def cross_fitted(self) -> Scores | None:
        return self.own

    def lone_novelty(self) -> float:
        return 1.0

    def outputs_to_keep(self, samples: Samples) -> dict[str, Output]:
        """Keep the patches that the bank and the whitening rest on, and those around each peak."""
        known = self.own_cells or {}

        def wanted() -> Iterator[Mask]:
            for row, grid in enumerate(samples.outputs[PATCHES]):
                if (digest := int(samples.digests[row])) in known:
                    yield known[digest]
                elif np.isnan(grid[..., 0]).any():  # thinned before
                    yield np.ones(grid.shape[:2], bool)
                else:
                    maps = self._evidence(samples[np.array([row])].outputs).maps
                    yield _near_peaks(maps, len(samples))[0] | _lattice(grid.shape[:2])

        means = mean_patches(samples.embeddings)
        return {PATCHES: Output.of(PatchStore.of(samples.outputs[PATCHES], means, wanted()))}

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        x, width = outputs[EMBEDDING], len(self.bank.whitening)
        whole, label = self.whole.to_onnx(g, g.Slice(x, [0], [width]))
        mean = g.Slice(x, [width], [2 * width])
        anomaly_map = self.bank.map_in_onnx(g, outputs[PATCHES], mean, label)
        anomaly_map = g.Div(anomaly_map, float(self.medians[0]))
        beyond = g.Sub(self.amount.to_onnx(g, mean, label), np.float64(_USUAL_AMOUNT))
        others = g.vector(
            g.Sub(g.Div(whole, self.medians[1]), np.float64(1)), g.Max(beyond, np.float64(0))
        )
        novelty = g.Add(peak_in_onnx(g, anomaly_map), g.sum(g.Mul(others, self.weights)))
        return Written(novelty, label, anomaly_map)

    def _evidence(self, outputs: Mapping[str, Output]) -> _Evidence:
        embeddings = outputs[EMBEDDING].array
        whole, probabilities = self.whole.score(embeddings)
        labels: Ints = probabilities.argmax(axis=1)
        maps = [*map(self.bank.map, outputs[PATCHES], mean_patches(embeddings), labels)]
        terms = [np.array([*map(peak, maps)]), whole, self.amount.score(embeddings, labels)]
        return _Evidence(np.column_stack(terms), probabilities, maps)

    def _scores(self, evidence: _Evidence) -> Scores:
        local, whole = (evidence.terms[:, :2] / self.medians).T
        beyond = (evidence.terms[:, 2] - _USUAL_AMOUNT).clip(0)
        novelty = local + self.weights[0] * (whole - 1) + self.weights[1] * beyond
        maps = [each / np.float32(self.medians[0]) for each in evidence.maps]
        return Scores(novelty, evidence.probabilities, maps or None)

    def _weighed(self, terms: Floats) -> Self:
        """Find the medians and the weights, from the terms of pictures that were held out."""
        if not (count := len(terms)):
            return replace(self, medians=np.array([np.sqrt(self.bank.spacing.max()), 1.0]))
        medians = np.median(terms[:, :2], axis=0)
        medians = np.where(medians > 0, medians, 1)
        low, high = np.quantile(terms[:, :2] / medians, [0.16, 0.84], axis=0)
        trust = count**2 / (count**2 + _HALF_TRUSTED**2)
        spreads = trust * (high - low) / 2 + (1 - trust) * _USUAL_SPREADS
        weights = trust * spreads[0] * np.array([_WHOLE / spreads[1], _AMOUNT])
        return replace(self, medians=medians, weights=weights)


def _near_peaks(maps: list[Floats], pictures: int) -> Mask:
    """Mark the highest cells of each map, and those that their smoothing reads."""
    count = int(np.clip(_PEAKS_KEPT // pictures, *_PEAKS_A_PICTURE))
    highest = (each >= np.sort(each, axis=None)[-count:][0] for each in maps)
    return np.array([box_sums(each) > 0 for each in highest])


def _lattice(shape: tuple[int, ...]) -> Array:
    """Mark an even spread of cells, for a picture that may be learned at a later fit."""
    return np.outer(np.arange(shape[0]) % 3 == 0, np.arange(shape[1]) % 3 == 0)

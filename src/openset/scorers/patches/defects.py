"""Four kinds of evidence that a part is faulty.

place: the peak of the anomaly map from a bank of normal patches.
whole: the mean distance to the two nearest pictures, between whitened whole-picture features. It
    shows faint faults that run across a texture, and names the class.
amount: how much of the picture the uncommon kinds of patch take, in standard deviations from its
    class's mean. It shows a part too many or too few.
taught: how much its strangest patches look like those of the user's faulty examples, if any.

``defect_weights.py`` puts them together, by how they vary among training pictures that were each
scored without their own fold. Turned, brighter and dimmer copies of some pictures are learned too.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from pydantic import PositiveInt

from openset.base import progress
from openset.base.arrays import Array, Floats, Ints, Mask
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Settings
from openset.samples.changed import with_copies_as_rows
from openset.samples.outputs import CHANGED, CHANGED_PATCHES, EMBEDDING, PATCHES, Output
from openset.samples.patch_store import PatchStore
from openset.samples.splits import calibration_folds, subsample
from openset.samples.table import Samples
from openset.scorers.numerics.geometry import unit_length
from openset.scorers.patches import taught_faults
from openset.scorers.patches.defect_weights import Sign, Weights
from openset.scorers.patches.patch_bank import (
    PatchBank,
    box_sums,
    mean_patches,
    peak,
    peak_in_onnx,
)
from openset.scorers.patches.patch_choice import Coreset, Draw
from openset.scorers.patches.taught_faults import (
    STRANGEST,
    TaughtFaults,
    directions,
    strangest_cells,
)
from openset.scorers.patches.whole_picture import Amount, WholePicture
from openset.scorers.recipe import Recipe
from openset.scorers.scorer import UNSTORED, Scorer, Scores, Written

_FOLDS = 10
_ROWS_A_CELL = 10  # in the bank, for each cell of a picture's grid
_BANK_SIZES = (4096, 16384)
_REASONS = {
    Sign.PLACE: "one place differs from the good ones",
    Sign.WHOLE: "its look as a whole differs from the good ones",
    Sign.AMOUNT: "it has more or less of something than the good ones",
    Sign.TAUGHT: "one place looks like a fault that it was taught",
}
_LEAST_NAMED = 0.5  # of the strongest evidence, for another to be named beside it


class DefectSettings(Settings):
    memory: PositiveInt | None = None  # patches, shared among the classes


class _Evidence(NamedTuple):
    """What is seen of some pictures before anything is weighed."""

    terms: Floats  # (pictures, 3): the place, the whole look and the amount
    probabilities: Floats
    maps: list[Floats]
    strangest: Floats  # (pictures, patches, width), each less its picture's mean patch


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
    taught: TaughtFaults
    weights: Weights
    # Of the training rows: their scores without their own fold, and their cells worth keeping.
    own: Scores | None = field(default=None, metadata=UNSTORED)
    own_cells: Mapping[int, Mask] | None = field(default=None, metadata=UNSTORED)

    @classmethod
    def fit(
        cls,
        samples: Samples,
        settings: DefectSettings,
        rng: np.random.Generator,
        faulty: Samples | None = None,
    ) -> "Defects":
        """Fit on good pictures, and on any ``faulty`` examples."""
        given = len(samples)
        samples = with_copies_as_rows(samples)
        folds = calibration_folds(samples, _FOLDS, rng)
        draw = Draw.of(samples)
        shape = samples.outputs[PATCHES].store[0].shape[:2]
        size = settings.memory or int(np.clip(_ROWS_A_CELL * np.prod(shape), *_BANK_SIZES))
        coreset = Coreset.of(samples, draw.patches, size, rng)

        def unweighed(rows: Mask) -> "Defects":
            patches = draw.patches[rows[draw.owners]]
            bank = coreset.bank(patches, rows)
            return cls(
                bank,
                WholePicture.fit(samples[rows], rng),
                Amount.fit(samples[rows], patches),
                TaughtFaults.none(len(bank.whitening)),
                Weights.fit(np.zeros((0, len(Sign))), float(np.sqrt(bank.spacing.max()))),
            )

        everything = np.ones(len(samples), bool)
        final = unweighed(everything)
        # Corrections, and classes of one picture, are in no fold. The final scorer scores them.
        lone = ~np.any([~everything, *folds], axis=0)
        parts = [*folds, lone] if lone.any() else folds
        whitenings = []
        found = []
        for part in progress.track(parts, "Scoring the training pictures"):
            scorer = final if part is lone else unweighed(~part)
            whitenings.append(scorer.bank.whitening)
            found.append(scorer._evidence(samples[part].outputs))
        evidence = _in_order(found, parts)

        responses = np.zeros(len(samples))
        if faulty is not None and len(faulty) and folds:
            some = subsample(np.zeros(len(faulty), int), rng, taught_faults.MOST_FAULTY)
            teacher = _Teacher(final._evidence(faulty[some].outputs).strangest, evidence, rng)
            final = replace(final, taught=teacher.fit(~lone, final.bank.whitening))
            for part, whitening in zip(parts, whitenings, strict=True):
                taught = teacher.fit(~lone & ~part if len(folds) > 1 else ~lone, whitening)
                patches = directions(evidence.strangest[part], whitening)
                responses[part] = taught_faults.evidence_of(taught.responses(patches))

        terms = np.column_stack([evidence.terms, responses])
        usual_place = float(final.weights.usual[Sign.PLACE])
        novelty = np.empty(len(samples))
        for part in parts:  # the weights are learned too, so each fold gets those of the others
            novelty[part] = Weights.fit(terms[~lone & ~part], usual_place).novelty(terms[part])
        wanted = np.array([_near_peaks(each).ravel() for each in evidence.maps])
        wanted[coreset.owners, coreset.cells] = True
        wanted[draw.owners, draw.cells] = True
        return replace(
            final,
            weights=Weights.fit(terms[~lone], usual_place),
            own=Scores(novelty[:given], evidence.probabilities[:given]),
            own_cells=dict(zip(samples.digests.tolist(), wanted.reshape(-1, *shape), strict=True)),
        )

    def score(self, features: Floats) -> Scores:
        """Score embeddings alone, as of pictures whose every patch is usual."""
        whole, probabilities = self.whole.score(features)
        terms = np.tile(self.weights.usual, (len(features), 1))
        terms[:, Sign.WHOLE] = whole
        terms[:, Sign.AMOUNT] = self.amount.score(features, probabilities.argmax(axis=1))
        return Scores(self.weights.novelty(terms), probabilities)

    def score_outputs(self, outputs: Mapping[str, Output]) -> Scores:
        evidence = self._evidence(outputs)
        patches = directions(evidence.strangest, self.bank.whitening)
        responses = self.taught.responses(patches)
        terms = np.column_stack([evidence.terms, taught_faults.evidence_of(responses)])
        return Scores(
            self.weights.novelty(terms),
            evidence.probabilities,
            maps=[*map(self._shown, evidence.maps, responses)],
            reasons=[*map(_reason, self.weights.shares(terms))],
            signatures=unit_length(patches.sum(axis=1)),
        )

    def cross_fitted(self) -> Scores | None:
        return self.own

    def lone_novelty(self) -> float:
        return 1.0

    def outputs_to_keep(self, samples: Samples) -> dict[str, Output]:
        """Keep the patches that the bank and the whitening rest on, and those around each peak."""
        table = with_copies_as_rows(samples)
        wanted = list(self._cells_to_keep(table))
        means = mean_patches(samples.embeddings)
        kept = {PATCHES: PatchStore.of(samples.outputs[PATCHES], means, wanted)}
        if CHANGED in samples.outputs:
            copies = samples.outputs[CHANGED].array
            of_copies = iter(wanted[len(samples) :])
            cells = (next(of_copies) if copy.any() else wanted[0] for copy in copies)
            grids = samples.outputs[CHANGED_PATCHES]
            kept[CHANGED_PATCHES] = PatchStore.of(grids, mean_patches(copies), cells)
        return {name: Output.of(store) for name, store in kept.items()}

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        x = outputs[EMBEDDING]
        width = len(self.bank.whitening)
        whole, label = self.whole.to_onnx(g, g.Slice(x, [0], [width]))
        mean = g.Slice(x, [width], [2 * width])
        patches = self.bank.whitened_in_onnx(g, outputs[PATCHES], mean)
        distances = self.bank.map_in_onnx(g, patches, g.Shape(outputs[PATCHES], end=2), label)
        anomaly_map = g.Div(distances, float(self.weights.usual[Sign.PLACE]))
        taught = g.constant(np.float64(0))
        if self.taught:
            flat = g.Reshape(anomaly_map, [-1])
            cells = g.several(2, "TopK", flat, g.Min(g.Shape(flat), [STRANGEST]))[1]
            responses = self.taught.responses_in_onnx(g, g.Gather(patches, cells))
            taught = taught_faults.evidence_in_onnx(g, responses)
            excess = g.Relu(g.Sub(responses, float(self.weights.usual[Sign.TAUGHT])))
            lifts = g.Mul(excess, float(self.weights.gains[0, Sign.TAUGHT]))
            lifted = g.ScatterElements(flat, cells, lifts, reduction="add")
            anomaly_map = g.Reshape(lifted, g.Shape(distances))
        amount = self.amount.to_onnx(g, mean, label)
        evidence = g.vector(peak_in_onnx(g, distances), whole, amount, taught)
        return Written(self.weights.to_onnx(g, evidence), label, anomaly_map)

    def _evidence(self, outputs: Mapping[str, Output]) -> _Evidence:
        embeddings = outputs[EMBEDDING].array
        whole, probabilities = self.whole.score(embeddings)
        labels: Ints = probabilities.argmax(axis=1)
        maps = []
        strangest = []
        for grid, mean, label in zip(
            outputs[PATCHES], mean_patches(embeddings), labels, strict=True
        ):
            maps.append(self.bank.map(grid, mean, label))
            patches = grid.reshape(-1, len(mean))[strangest_cells(maps[-1])]
            strangest.append(patches - mean.astype(np.float32))
        terms = [np.array([*map(peak, maps)]), whole, self.amount.score(embeddings, labels)]
        return _Evidence(np.column_stack(terms), probabilities, maps, np.array(strangest))

    def _shown(self, distances: Floats, responses: Floats) -> Floats:
        """Bring a map to the unit of the novelty, and lift the places that look like a fault."""
        anomaly_map: Floats = distances / np.float32(self.weights.usual[Sign.PLACE])
        excess = (responses - self.weights.usual[Sign.TAUGHT]).clip(0)
        anomaly_map.flat[strangest_cells(distances)] += self.weights.gains[0, Sign.TAUGHT] * excess
        return anomaly_map

    def _cells_to_keep(self, samples: Samples) -> Iterator[Mask]:
        known = self.own_cells or {}
        for row, grid in enumerate(samples.outputs[PATCHES]):
            if (digest := int(samples.digests[row])) in known:
                yield known[digest]
            elif np.isnan(grid[..., 0]).any():  # thinned before
                yield np.ones(grid.shape[:2], bool)
            else:
                (anomaly_map,) = self._evidence(samples[np.array([row])].outputs).maps
                yield _near_peaks(anomaly_map) | _lattice(grid.shape[:2])


@dataclass(frozen=True, kw_only=True)
class WithTaughtFaults(Recipe):
    """It shows the examples of the unknown to the scorer itself, which looks at their patches."""

    def fit_plain(self, training: Samples, rng: np.random.Generator) -> Scorer:
        assert isinstance(self.settings, DefectSettings)
        return Defects.fit(training, self.settings, rng, self.unknown)


class _Teacher:
    """It fits the taught faults against any choice of the good pictures."""

    def __init__(self, faulty: Floats, good: _Evidence, rng: np.random.Generator) -> None:
        self._faulty = faulty
        self._good = good.strangest
        self._order = rng.permutation(len(good.strangest))

    def fit(self, rows: Mask, whitening: Floats) -> TaughtFaults:
        good = self._good[self._order[rows[self._order]][: taught_faults.MOST_GOOD]]
        return TaughtFaults.fit(directions(self._faulty, whitening), directions(good, whitening))


def _in_order(found: Sequence[_Evidence], parts: Sequence[Mask]) -> _Evidence:
    """Put the evidence of these parts of a table back in the order of its rows."""
    order = np.argsort(np.concatenate([np.flatnonzero(part) for part in parts]))
    maps = [each for part in found for each in part.maps]
    return _Evidence(
        np.concatenate([part.terms for part in found])[order],
        np.concatenate([part.probabilities for part in found])[order],
        [maps[row] for row in order],
        np.concatenate([part.strangest for part in found])[order],
    )


def _reason(shares: Floats) -> str:
    strongest = np.argsort(-shares, kind="stable").tolist()
    named = [
        strongest[0],
        *(at for at in strongest[1:] if shares[at] > _LEAST_NAMED * shares.max() > 0),
    ]
    if Sign.TAUGHT in named and Sign.PLACE in named:  # it is most likely the same place
        named.remove(Sign.PLACE)
    return "; ".join(_REASONS[Sign(at)] for at in named)


def _near_peaks(anomaly_map: Floats) -> Mask:
    """Mark the highest cells of a map, and those that their smoothing reads."""
    highest = np.zeros(anomaly_map.shape, bool)
    highest.flat[strangest_cells(anomaly_map)] = True
    return box_sums(highest) > 0


def _lattice(shape: tuple[int, ...]) -> Array:
    """Mark an even spread of cells, for a picture that may be learned at a later fit."""
    return np.outer(np.arange(shape[0]) % 3 == 0, np.arange(shape[1]) % 3 == 0)

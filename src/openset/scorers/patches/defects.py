"""The scorer ``defects``: four kinds of evidence that a pictured part is faulty.

place
    The peak of the anomaly map, in which each patch scores its distance from a memory bank of
    normal patches. The bank follows PatchCore (Roth et al., "Towards Total Recall in Industrial
    Anomaly Detection"). See ``patch_bank.py``.
whole
    The mean distance to the two nearest good pictures, between whitened whole-picture features. It
    shows faint faults that run across a texture, and names the class. See ``whole_picture.py``.
amount
    How much of the picture the uncommon kinds of patch take, in standard deviations from its
    class's mean. It shows a part too many or too few. See ``whole_picture.py``.
taught
    How much the picture's strangest patches look like those of the user's faulty examples, if there
    are any. See ``taught_faults.py``.

``defect_weights.py`` has the formula that puts them together. It weighs them by how they vary among
training pictures that were each scored without their own fold. Turned, brighter and dimmer copies
of some pictures are learned too.

A picture's patches lie in a grid, and a cell is one position in that grid.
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
from openset.scorers.patches.patch_choice import Coreset, DrawnPatches
from openset.scorers.patches.taught_faults import (
    STRANGEST,
    TaughtFaults,
    directions,
    strangest_cells,
)
from openset.scorers.patches.whole_picture import Amount, WholePicture
from openset.scorers.recipe import Recipe
from openset.scorers.scorer import UNSTORED, Scorer, Scores, Written

# The number of folds in which the scorer cross-fits itself.
_FOLDS = 10
# By default the bank holds so many patches for each cell of a picture's grid, within these limits.
_ROWS_A_CELL = 10
_BANK_SIZES = (4096, 16384)
# Of a picture that was not learned, a model keeps every third patch of every third row.
_LATTICE_STEP = 3
# What the user is told about each kind of evidence against a picture.
_REASONS = {
    Sign.PLACE: "one place differs from the good ones",
    Sign.WHOLE: "its look as a whole differs from the good ones",
    Sign.AMOUNT: "it has more or less of something than the good ones",
    Sign.TAUGHT: "one place looks like a fault that it was taught",
}
# Other evidence is named beside the strongest if it adds more than this share as much.
_LEAST_NAMED = 0.5


class DefectSettings(Settings):
    """The settings of the scorer ``defects``.

    Attributes
    ----------
    memory : int or None, default=None
        The number of patches in the memory bank, which is shared among the classes. None gives ten
        for each patch of one picture, but from 4,096 to 16,384.
    """

    memory: PositiveInt | None = None


class _Evidence(NamedTuple):
    """What is measured of some pictures, before the kinds of evidence are weighed.

    Attributes
    ----------
    terms : ndarray of shape (n_pictures, 3)
        The place, the whole look and the amount.
    probabilities : ndarray of shape (n_pictures, n_classes)
        The class probabilities, from the whole look.
    maps : list of ndarray of shape (n_rows, n_columns)
        Each picture's smoothed distances from the bank.
    strangest : ndarray of shape (n_pictures, n_patches, width)
        Each picture's strangest patches, the strangest first, less the picture's mean patch.
    """

    terms: Floats
    probabilities: Floats
    maps: list[Floats]
    strangest: Floats


@dataclass(frozen=True)
class Defects(Scorer):
    """Novelty combines a picture's strangest place, whole look, amount and taught faults.

    Attributes
    ----------
    bank : PatchBank
        The normal patches, which give the anomaly map and its peak.
    whole : WholePicture
        The good pictures' whole-picture features.
    amount : Amount
        The measure of how much of a picture the uncommon patches take.
    taught : TaughtFaults
        What was learned from faulty examples. It is empty if there were none.
    weights : Weights
        The formula that combines those four.
    own : Scores or None, default=None
        The training pictures' scores, each made without the picture's fold. A model file does not
        keep them, so a loaded scorer has None.
    own_cells : mapping of int to ndarray of bool, or None, default=None
        By the digest of each training picture, the cells of its grid that the fit rested on. A
        model file does not keep these either.
    """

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
        """Fit on good pictures and any faulty examples, and cross-fit the good pictures' scores.

        Choosing the bank is too slow to repeat for each fold. It is chosen once, and each fold is
        then scored without the patches that came from its own pictures.

        Parameters
        ----------
        samples : Samples
            The good pictures, with their embeddings and patches.
        settings : DefectSettings
            The size of the bank.
        rng : numpy.random.Generator
            The source of the folds and of all other random draws.
        faulty : Samples or None, default=None
            Pictures of faulty parts, with their embeddings and patches. They are used only if some
            good pictures can be held out.

        Returns
        -------
        Defects
            The fitted scorer, whose ``cross_fitted`` gives the good pictures' held-out scores.
        """
        given_count = len(samples)  # the changed copies are appended after these rows
        samples = with_copies_as_rows(samples)
        folds = calibration_folds(samples, _FOLDS, rng)
        draw = DrawnPatches.of(samples)
        grid_shape = samples.outputs[PATCHES].store[0].shape[:2]
        bank_size = settings.memory or int(
            np.clip(_ROWS_A_CELL * np.prod(grid_shape), *_BANK_SIZES)
        )
        coreset = Coreset.of(samples, draw.patches, bank_size, rng)

        everything = np.ones(len(samples), bool)
        final = cls._fit_measures(samples, everything, draw, coreset, rng)

        # Measure each fold without its own pictures. Corrections, and classes of one picture, are
        # in no fold, and the final scorer measures them.
        in_a_fold = np.zeros(len(samples), bool)
        for fold in folds:
            in_a_fold |= fold
        in_no_fold = ~in_a_fold
        parts = [*folds, in_no_fold] if in_no_fold.any() else folds
        whitenings = []
        evidence_by_part = []
        for part in progress.track(parts, "Scoring the training pictures"):
            if part is in_no_fold:
                scorer = final
            else:
                scorer = cls._fit_measures(samples, ~part, draw, coreset, rng)
            whitenings.append(scorer.bank.whitening)
            evidence_by_part.append(scorer._evidence(samples[part].outputs))
        evidence = _in_table_order(evidence_by_part, parts)

        # Learn the faulty examples, and measure each fold by what was learned against the others.
        taught_terms = np.zeros(len(samples))
        if faulty is not None and len(faulty) and folds:
            drawn = subsample(np.zeros(len(faulty), int), rng, taught_faults.MOST_FAULTY)
            teacher = _Teacher(final._evidence(faulty[drawn].outputs).strangest, evidence, rng)
            final = replace(final, taught=teacher.fit(in_a_fold, final.bank.whitening))
            for part, whitening in zip(parts, whitenings, strict=True):
                # With a single fold, no other good pictures are left to learn against.
                good = in_a_fold & ~part if len(folds) > 1 else in_a_fold
                taught = teacher.fit(good, whitening)
                patches = directions(evidence.strangest[part], whitening)
                taught_terms[part] = taught_faults.evidence_of(taught.responses(patches))

        # The weights are learned too, so each fold is weighed by those of the other folds.
        terms = np.column_stack([evidence.terms, taught_terms])
        usual_place = float(final.weights.usual[Sign.PLACE])
        novelty = np.empty(len(samples))
        for part in parts:
            weights = Weights.fit(terms[in_a_fold & ~part], usual_place)
            novelty[part] = weights.novelty(terms[part])

        cells = _cells_in_use(evidence.maps, draw, coreset).reshape(-1, *grid_shape)
        return replace(
            final,
            weights=Weights.fit(terms[in_a_fold], usual_place),
            own=Scores(novelty[:given_count], evidence.probabilities[:given_count]),
            own_cells=dict(zip(samples.digests.tolist(), cells, strict=True)),
        )

    @classmethod
    def _fit_measures(
        cls,
        samples: Samples,
        rows: Mask,
        draw: DrawnPatches,
        coreset: Coreset,
        rng: np.random.Generator,
    ) -> "Defects":
        """Fit the bank, the whole look and the amount on only these rows of the table.

        The result can measure evidence, but knows no faults and has only provisional weights. These
        guess the usual peak from a patch that lies the widest spacing away from the bank.
        """
        patches = draw.patches[rows[draw.owners]]
        bank = coreset.bank(patches, rows)
        no_evidence = np.zeros((0, len(Sign)))
        return cls(
            bank=bank,
            whole=WholePicture.fit(samples[rows], rng),
            amount=Amount.fit(samples[rows], patches),
            taught=TaughtFaults.none(len(bank.whitening)),
            weights=Weights.fit(no_evidence, usual_place=float(np.sqrt(bank.spacing.max()))),
        )

    def score(self, features: Floats) -> Scores:
        """Score embeddings alone, as if every patch of each picture were usual."""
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
            maps=[
                self._map_to_show(distances, picture_responses)
                for distances, picture_responses in zip(evidence.maps, responses, strict=True)
            ],
            reasons=[_reason(shares) for shares in self.weights.shares(terms)],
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
            # The masks of the changed copies follow those of the pictures. A row with no copy has
            # only NaN patches, so any mask keeps none of them.
            wanted_of_copies = iter(wanted[len(samples) :])
            cells = (next(wanted_of_copies) if copy.any() else wanted[0] for copy in copies)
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
        if self.taught:  # these lines follow ``score_outputs`` and ``_map_to_show``
            flat = g.Reshape(anomaly_map, [-1])
            _, cells = g.multi_output(2, "TopK", flat, g.Min(g.Shape(flat), [STRANGEST]))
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
        """Measure the place, the whole look and the amount of some pictures."""
        embeddings = outputs[EMBEDDING].array
        whole, probabilities = self.whole.score(embeddings)
        labels: Ints = probabilities.argmax(axis=1)
        maps = []
        strangest = []
        for grid, mean, label in zip(
            outputs[PATCHES], mean_patches(embeddings), labels, strict=True
        ):
            anomaly_map = self.bank.map(grid, mean, label)
            patches = grid.reshape(-1, len(mean))[strangest_cells(anomaly_map)]
            maps.append(anomaly_map)
            strangest.append(patches - mean.astype(np.float32))
        places = np.array([peak(anomaly_map) for anomaly_map in maps])
        terms = np.column_stack([places, whole, self.amount.score(embeddings, labels)])
        return _Evidence(terms, probabilities, maps, np.array(strangest))

    def _map_to_show(self, distances: Floats, responses: Floats) -> Floats:
        """Bring a map to the unit of the novelty, and lift the places that look like a fault."""
        anomaly_map: Floats = distances / np.float32(self.weights.usual[Sign.PLACE])
        excess = (responses - self.weights.usual[Sign.TAUGHT]).clip(0)
        anomaly_map.flat[strangest_cells(distances)] += self.weights.gains[0, Sign.TAUGHT] * excess
        return anomaly_map

    def _cells_to_keep(self, samples: Samples) -> Iterator[Mask]:
        """Mark, for each picture in turn, the cells whose patches a model should store."""
        cells_by_digest = self.own_cells or {}
        for row, grid in enumerate(samples.outputs[PATCHES]):
            digest = int(samples.digests[row])
            if digest in cells_by_digest:  # the picture was learned
                yield cells_by_digest[digest]
            elif np.isnan(grid[..., 0]).any():  # an earlier fit has dropped what it could
                yield np.ones(grid.shape[:2], bool)
            else:
                (anomaly_map,) = self._evidence(samples[np.array([row])].outputs).maps
                yield _near_peaks(anomaly_map) | _lattice(grid.shape[:2])


@dataclass(frozen=True, kw_only=True)
class WithTaughtFaults(Recipe):
    """A recipe that lets ``Defects`` learn from the patches of the examples of the unknown."""

    def fit_plain(self, training: Samples, rng: np.random.Generator) -> Scorer:
        assert isinstance(self.settings, DefectSettings)
        return Defects.fit(training, self.settings, rng, self.unknown)


class _Teacher:
    """The strangest patches of the faulty and the good pictures, from which faults are learned.

    The good pictures are shuffled once, so that the fits for all folds draw much the same ones.
    """

    def __init__(self, faulty: Floats, good: _Evidence, rng: np.random.Generator) -> None:
        self._faulty = faulty
        self._good = good.strangest
        self._order = rng.permutation(len(good.strangest))

    def fit(self, rows: Mask, whitening: Floats) -> TaughtFaults:
        """Learn the faults against the good pictures that ``rows`` marks."""
        shuffled_rows = self._order[rows[self._order]]
        good = self._good[shuffled_rows[: taught_faults.MOST_GOOD]]
        return TaughtFaults.fit(directions(self._faulty, whitening), directions(good, whitening))


def _in_table_order(by_part: Sequence[_Evidence], parts: Sequence[Mask]) -> _Evidence:
    """Join the evidence of these parts of a table, in the order of the table's rows."""
    order = np.argsort(np.concatenate([np.flatnonzero(part) for part in parts]))
    maps = [anomaly_map for evidence in by_part for anomaly_map in evidence.maps]
    return _Evidence(
        terms=np.concatenate([evidence.terms for evidence in by_part])[order],
        probabilities=np.concatenate([evidence.probabilities for evidence in by_part])[order],
        maps=[maps[row] for row in order],
        strangest=np.concatenate([evidence.strangest for evidence in by_part])[order],
    )


def _cells_in_use(maps: Sequence[Floats], draw: DrawnPatches, coreset: Coreset) -> Mask:
    """Mark the patches that a fit rested on, in an array of shape (n_pictures, n_cells)."""
    in_use: Mask = np.array([_near_peaks(anomaly_map).ravel() for anomaly_map in maps])
    in_use[coreset.owners, coreset.cells] = True
    in_use[draw.owners, draw.cells] = True
    return in_use


def _reason(shares: Floats) -> str:
    """Say in words which evidence counts most against a picture, given what each kind adds."""
    strongest, *others = np.argsort(-shares, kind="stable").tolist()
    named = [strongest]
    least_share = _LEAST_NAMED * shares.max()
    if least_share > 0:
        named += [sign for sign in others if shares[sign] > least_share]
    if Sign.TAUGHT in named and Sign.PLACE in named:  # both are most likely the same place
        named.remove(Sign.PLACE)
    return "; ".join(_REASONS[Sign(sign)] for sign in named)


def _near_peaks(anomaly_map: Floats) -> Mask:
    """Mark the highest cells of a map, and those that their smoothing reads."""
    highest = np.zeros(anomaly_map.shape, bool)
    highest.flat[strangest_cells(anomaly_map)] = True
    return box_sums(highest) > 0


def _lattice(shape: tuple[int, ...]) -> Array:
    """Mark an even spread of cells, for a picture that may be learned at a later fit."""
    rows = np.arange(shape[0]) % _LATTICE_STEP == 0
    columns = np.arange(shape[1]) % _LATTICE_STEP == 0
    return np.outer(rows, columns)

"""The model file. docs/model-file.md describes the format."""

import hashlib
import io
import json
import zipfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from openset import __version__
from openset.base.archive import members_in, pack_arrays, unpack_arrays, write_archive, zip_into
from openset.base.arrays import Array
from openset.base.errors import OpensetError, cause_of
from openset.base.settings import Record
from openset.conformal.calibration import Calibration, CalibrationKind
from openset.encoders.choice import encoder_from
from openset.encoders.classifier.classifier import ClassifierSpec, GraphClassifier
from openset.encoders.classifier.encoder import GuardEncoder
from openset.encoders.networks.network import network_in
from openset.encoders.networks.specs import BackboneSpec, TailSpec
from openset.modalities.registry import MODALITIES
from openset.model.config import Config
from openset.model.migrations import MIGRATIONS
from openset.model.model import EstimatorKind, Model
from openset.model.outlook import Outlook
from openset.samples.outputs import (
    CHANGED,
    CHANGED_PATCHES,
    GRIDS,
    KEPT_WHOLE,
    LOGITS,
    PATCHES,
    VIEWS,
    Output,
)
from openset.samples.patch_store import PatchStore
from openset.samples.remote import without_secrets
from openset.samples.table import NUMBERS, Label, Samples
from openset.samples.tabular.schema import Schema
from openset.scorers.patches.patch_bank import mean_patches
from openset.scorers.registry import STORED_SCORERS, WRAPPERS
from openset.scorers.scorer import Scorer, Scores, from_arrays, to_arrays

FORMAT_VERSION = len(MIGRATIONS) + 1

_TRIALS = 7  # examples that are scored on loading
_MANIFEST = "manifest.json"
_ARRAYS = "arrays.safetensors"
_NAMES = "examples.json"
_THUMBNAILS = "thumbnails.safetensors"
_FAULT_NAMES = "faults.json"
_REFERENCE = "examples.reference"
_EMBEDDINGS = "examples.embeddings"
_OUTLOOK = "outlook"
_TRAINED_ON = "examples.trained_on"
_CALIBRATION = ("scores", "labels", "groups", "closest", "rivalries")  # the last two may be absent
_ID_DIGITS = 16


class _CalibrationNotes(Record):
    """The fields of a calibration that are no arrays."""

    kind: CalibrationKind
    removal_risk: float = Field(ge=0, lt=0.5)
    least_rank: float = Field(ge=1)
    interpolated: bool


class _Manifest(Record):
    format_version: int
    written_by: str
    estimator: EstimatorKind
    config: Config
    classes: list[Label] = Field(min_length=1)
    origins: list[dict[str, int]] | None
    columns: Schema | None
    calibration: _CalibrationNotes
    modality: str
    preprocessing: dict[str, Any]
    network: BackboneSpec | None
    tail: TailSpec | None = None
    classifier: ClassifierSpec | None = None


def save_model(model: Model, path: Path) -> None:
    write_archive(path, _members_of(model))


def id_of(model: Model) -> str | None:
    """Give the start of the SHA-256 of a model's file, or of the file that it would be saved as.

    A model that cannot be saved has no id.
    """
    if model.file_id:
        return model.file_id
    try:
        zip_into(file := io.BytesIO(), _members_of(model))
    except OpensetError:
        return None
    return _id_of_file(file)


def _id_of_file(file: io.BufferedIOBase) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()[:_ID_DIGITS]


def _members_of(model: Model) -> dict[str, bytes]:
    model.check_storable()
    guarded = model.classifier.network() if model.classifier else None
    trunk, tail, examples = model.encoder.trunk, model.encoder.tail, model.samples
    manifest = _Manifest(
        format_version=FORMAT_VERSION,
        written_by=f"openset {__version__}",
        estimator=model.estimator,
        config=model.config,
        classes=[*model.classes],
        origins=model.origins,
        columns=examples.schema,
        calibration=_CalibrationNotes(
            **{name: getattr(model.calibration, name) for name in _CalibrationNotes.model_fields}
        ),
        modality=model.modality.name,
        preprocessing=model.modality.model_dump(),
        network=trunk.spec if trunk else None,
        tail=tail.spec if tail else None,
        classifier=guarded.spec if guarded else None,
    )
    arrays = _scorer_arrays(model.scorer)
    for name in _CALIBRATION:
        if (column := getattr(model.calibration, name)) is not None:
            arrays[f"calibration.{name}"] = column
    arrays |= {f"examples.{name}": getattr(examples, name) for name in (*NUMBERS, "embeddings")}
    for name in examples.outputs.keys() & GRIDS:
        means = mean_patches(examples.outputs[GRIDS[name]].array)
        arrays |= to_arrays(PatchStore.of(examples.outputs[name], means), f"examples.{name}")
    for name in examples.outputs.keys() & KEPT_WHOLE:
        arrays[f"examples.{name}"] = examples.outputs[name].array
    arrays |= to_arrays(model.outlook, _OUTLOOK)
    if examples.reference is not None:
        arrays[_REFERENCE] = examples.reference
    if examples.trained_on is not None:
        arrays[_TRAINED_ON] = examples.trained_on
    members = {
        _MANIFEST: json.dumps(_public(manifest.model_dump()), indent=1).encode(),
        _ARRAYS: pack_arrays(arrays),
        _NAMES: json.dumps([without_secrets(name) for name in examples.ids]).encode(),
    }
    if any(examples.fault_names):
        members[_FAULT_NAMES] = json.dumps(examples.fault_names).encode()
    if examples.thumbnails:
        jpegs = np.frombuffer(b"".join(examples.thumbnails), np.uint8)
        offsets = np.cumsum([0, *map(len, examples.thumbnails)])
        members[_THUMBNAILS] = pack_arrays({"jpegs": jpegs, "offsets": offsets})
    for network in filter(None, (trunk, tail, guarded)):
        members |= network.members()
    return members


def _public(value: Any) -> Any:
    """Take the password and the signature out of every address, such as a setting's."""
    if isinstance(value, dict):
        return {key: _public(each) for key, each in value.items()}
    return without_secrets(value) if isinstance(value, str) else value


def check_model_path(path: Path) -> None:
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise OpensetError(f"the model {path} {cause}; give a file made by 'openset fit'")


def load_model(path: Path) -> Model:
    check_model_path(path)
    try:
        with path.open("rb") as file:  # opened once, since another program may replace it
            members = members_in(file)
            file_id = _id_of_file(file)
        model = _assemble(members, path)
        object.__setattr__(model, "file_id", file_id)
        return model
    except OpensetError:
        raise
    except PermissionError as error:
        raise OpensetError(f"cannot read {path}: permission denied; make it readable") from error
    except Exception as error:  # damage can surface in any of the parsers
        cause = f"it lacks {error}" if isinstance(error, KeyError) else cause_of(error)
        if isinstance(error, zipfile.BadZipFile) and not zipfile.is_zipfile(path):
            cause = "it is cut short, or another kind of file"
        raise OpensetError(
            f"{path} is damaged or not an openset model ({cause}); copy it again, or fit again"
        ) from error


def _assemble(members: dict[str, bytes], path: Path) -> Model:
    entries = json.loads(members[_MANIFEST])
    if (version := entries["format_version"]) > FORMAT_VERSION:
        raise OpensetError(
            f"{path} has format {version}, newer than the {FORMAT_VERSION} that openset "
            f"{__version__} reads; upgrade openset"
        )
    arrays = unpack_arrays(members[_ARRAYS])
    # NaN stands for an empty cell among a table's examples, which are checked once they are filled.
    others = (array for name, array in arrays.items() if name != _EMBEDDINGS)
    if not all(np.isfinite(array).all() for array in others):
        raise ValueError("it holds numbers that are not finite")
    for migrate in MIGRATIONS[version - 1 :]:
        migrate(entries, arrays, members)
    manifest = _Manifest(**entries)
    scorer, modality = manifest.config.chosen_scorer, manifest.modality
    for name, registry in ((scorer, STORED_SCORERS), (modality, MODALITIES)):
        if name not in registry:
            raise OpensetError(
                f"{path} uses {name!r}, which is newer than openset {__version__}; upgrade openset"
            )
    trunk = network_in(members, manifest.network) if manifest.network else None
    tail = network_in(members, manifest.tail) if manifest.tail else None
    guarded = network_in(members, manifest.classifier) if manifest.classifier else None
    if not all(network.nodes for network in filter(None, (trunk, tail, guarded))):
        raise ValueError("its network is empty")
    columns: dict[str, Any] = {name: arrays[f"examples.{name}"] for name in NUMBERS}
    kept = (name for name in KEPT_WHOLE if f"examples.{name}" in arrays)
    outputs = {name: Output.of(arrays[f"examples.{name}"]) for name in kept}
    for name in GRIDS:
        if f"examples.{name}.kept" in arrays:
            outputs[name] = Output.of(from_arrays(PatchStore, arrays, f"examples.{name}"))
    examples = Samples(
        ids=[str(name) for name in json.loads(members[_NAMES])],
        fault_names=[str(name) for name in json.loads(members.get(_FAULT_NAMES, "[]"))],
        classes=manifest.classes,
        thumbnails=_thumbnails(members[_THUMBNAILS]) if _THUMBNAILS in members else (),
        outputs=outputs,
        reference=arrays.get(_REFERENCE),
        trained_on=arrays.get(_TRAINED_ON),
        schema=manifest.columns,
        **columns,
    )
    calibration = Calibration(
        scores=arrays["calibration.scores"],
        labels=arrays["calibration.labels"],
        groups=arrays["calibration.groups"],
        closest=arrays.get("calibration.closest"),
        rivalries=arrays.get("calibration.rivalries"),
        **manifest.calibration.model_dump(),
    )
    encoder = encoder_from(MODALITIES[modality](**manifest.preprocessing), trunk, tail)
    model = Model(
        manifest.config,
        GuardEncoder(encoder, GraphClassifier(guarded)) if guarded else encoder,
        _scorer_in(arrays, STORED_SCORERS[scorer]),
        calibration,
        examples.with_embeddings(arrays[_EMBEDDINGS]),
        manifest.origins,
        manifest.estimator,
        from_arrays(Outlook, arrays, _OUTLOOK),
    )
    _check_parts_agree(model)
    return model


def _scorer_arrays(scorer: Scorer, depth: int = 0) -> dict[str, Array]:
    """Name each wrapper by its depth, from the outermost."""
    for name, kind in WRAPPERS.items():
        if isinstance(scorer, kind):
            arrays = _scorer_arrays(scorer.inner, depth + 1)
            for field in {*kind.__match_args__} - {"inner"}:
                arrays |= to_arrays(getattr(scorer, field), f"{name}.{depth}.{field}")
            return arrays
    return to_arrays(scorer, "scorer")


def _scorer_in(arrays: dict[str, Array], kind: type[Scorer], depth: int = 0) -> Scorer:
    for name, wrapper in WRAPPERS.items():
        if any(key.startswith(f"{name}.{depth}.") for key in arrays):
            inner = _scorer_in(arrays, kind, depth + 1)
            return from_arrays(wrapper, arrays, f"{name}.{depth}", inner=inner)
    return from_arrays(kind, arrays, "scorer")


def _thumbnails(member: bytes) -> list[bytes]:
    packed = unpack_arrays(member)
    if (np.diff(packed["offsets"].astype(np.int64), prepend=0) < 0).any():
        raise ValueError("its thumbnails overlap")
    return [packed["jpegs"][a:b].tobytes() for a, b in pairwise(packed["offsets"])]


def _check_parts_agree(model: Model) -> None:
    examples, calibration, names = model.samples, model.calibration, model.classes
    classes, rows, scores = len(names), len(examples.ids), len(calibration.scores)
    novelty, probabilities, *_ = _scores_of_a_few(model)
    closest = calibration.labels if calibration.closest is None else calibration.closest
    answers = model.outlook.answers
    backdrops = model.outlook.own_backdrops
    sound = [
        (novelty.shape, probabilities.shape) == ((_TRIALS,), (_TRIALS, classes)),
        len(set(names)) == classes and len({isinstance(name, str) for name in names}) == 1,
        model.origins is None or (len(model.origins) == classes and all(model.origins)),
        examples.embeddings.shape == (rows, model.width),
        examples.embeddings.dtype in (np.float32, np.float64),
        np.isfinite(model.modality.rescaled(examples.embeddings)).all(),
        model.schema is None or len(model.schema.used) == model.width,
        {*model.known.labels.tolist()} == {*model.examples.labels.tolist()} == {*range(classes)},
        (model.unknown.labels == -1).all(),
        all(len(output) == rows for output in examples.outputs.values()),
        not model.is_augmented or examples.outputs[VIEWS].array.shape[2:] == (model.width,),
        examples.reference is None or examples.reference.shape[1:] == (model.width,),
        calibration.least_rank <= scores,
        model.outlook.rehearsal.known.ndim == model.outlook.rehearsal.hidden.ndim == 1,
        answers.shape[1:] == (2,) and answers.dtype.kind == "i",
        _is_column(backdrops, len(backdrops), "i"),
        *(
            0 <= each.min(initial=0) <= each.max(initial=0) < classes
            for each in (answers, backdrops)
        ),
        (LOGITS in examples.outputs) == bool(model.classifier),
        not model.classifier or set(model.classifier.spec.classes) == set(names),
        not model.classifier or max(model.classifier.spec.columns, default=0) < model.width,
        len(examples.thumbnails) in (0, rows),
        len(examples.fault_names) in (0, rows),
        (CHANGED in examples.outputs) == (CHANGED_PATCHES in examples.outputs),
        examples.counts.min() > 0 and examples.groups.min() >= 0,
        *(0 <= column.min() <= column.max() < classes for column in (calibration.labels, closest)),
        *(_is_column(getattr(examples, name), rows, "i") for name in NUMBERS),
        _is_column(calibration.scores, scores, "f"),
        calibration.rivalries is None or _is_column(calibration.rivalries, scores, "f"),
        *(_is_column(c, scores, "i") for c in (calibration.labels, calibration.groups, closest)),
    ]
    if not all(sound):
        raise ValueError("its parts do not agree")


def _scores_of_a_few(model: Model) -> Scores:
    """Score a few of the examples. Their patches are left out, since they would take long."""
    trials = model.samples[np.arange(_TRIALS) * len(model.samples.ids) // _TRIALS]
    trials = trials.with_embeddings(model.modality.rescaled(trials.embeddings))
    if PATCHES in model.encoder.outputs:
        return model.scorer.score(trials.embeddings)
    return model.scorer.score_outputs(trials.outputs)


def _is_column(array: Array, length: int, kind: str) -> bool:
    return array.shape == (length,) and array.dtype.kind == kind

"""Saving a model to its file, and loading it again. docs/model-file.md describes the format.

The file is a zip of JSON, arrays and networks. It holds no Python code.
"""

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
from openset.base.archive import (
    pack_arrays,
    read_members,
    unpack_arrays,
    write_archive,
    write_members,
)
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
from openset.samples.table import INTEGER_COLUMNS, Label, Samples
from openset.samples.tabular.schema import Schema
from openset.scorers.patches.patch_bank import mean_patches
from openset.scorers.registry import STORED_SCORERS, WRAPPERS
from openset.scorers.scorer import Scorer, Scores, from_arrays, to_arrays

FORMAT_VERSION = len(MIGRATIONS) + 1

_TRIAL_EXAMPLES = 7  # so many examples are scored on loading, to see that the scorer works
_ID_DIGITS = 16  # of the file's SHA-256, which make the model's id

# The members of the zip file, apart from the networks.
_MANIFEST = "manifest.json"
_ARRAYS = "arrays.safetensors"
_NAMES = "examples.json"
_THUMBNAILS = "thumbnails.safetensors"
_FAULT_NAMES = "faults.json"

# The names, or the starts of the names, of some of the arrays.
_REFERENCE = "examples.reference"
_EMBEDDINGS = "examples.embeddings"
_OUTLOOK = "outlook"
_TRAINED_ON = "examples.trained_on"
# The last two of these may be absent.
_CALIBRATION_ARRAYS = ("scores", "labels", "groups", "closest", "rivalries")


class _CalibrationFields(Record):
    """The fields of a ``Calibration`` that are not arrays, as the manifest holds them."""

    kind: CalibrationKind
    removal_risk: float = Field(ge=0, lt=0.5)
    least_rank: float = Field(ge=1)
    interpolated: bool


class _Manifest(Record):
    """The content of ``manifest.json``, which says what the model is and which parts it has."""

    format_version: int
    written_by: str
    estimator: EstimatorKind
    config: Config
    classes: list[Label] = Field(min_length=1)
    origins: list[dict[str, int]] | None
    columns: Schema | None
    calibration: _CalibrationFields
    modality: str
    preprocessing: dict[str, Any]
    network: BackboneSpec | None
    tail: TailSpec | None = None
    classifier: ClassifierSpec | None = None


def save_model(model: Model, path: Path) -> None:
    """Write a model to a file, which replaces any earlier model only once it is complete.

    Parameters
    ----------
    model : Model
        A fitted model.
    path : Path
        Where to write, by convention with the suffix ``.openset``.

    Raises
    ------
    OpensetError
        If the model holds a user's own Python object, if the file cannot be written, or if it
        would replace a file that is not a model.
    """
    write_archive(path, _members_of(model))


def id_of(model: Model) -> str | None:
    """Compute the id that tells this model from every other, as in a log of decisions.

    Parameters
    ----------
    model : Model
        A fitted model, which need not have been saved.

    Returns
    -------
    str or None
        The first 16 digits of the SHA-256 of the model's file, or of the file that it would be
        saved as. None if the model cannot be saved.
    """
    if model.file_id:
        return model.file_id
    file = io.BytesIO()
    try:
        write_members(file, _members_of(model))
    except OpensetError:
        return None
    return _id_of_file(file)


def _id_of_file(file: io.BufferedIOBase) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()[:_ID_DIGITS]


def _members_of(model: Model) -> dict[str, bytes]:
    """Turn a model into the members of its zip file, by name."""
    model.check_storable()
    guarded = model.classifier.network() if model.classifier else None
    trunk = model.encoder.trunk
    tail = model.encoder.tail
    examples = model.samples
    manifest = _Manifest(
        format_version=FORMAT_VERSION,
        written_by=f"openset {__version__}",
        estimator=model.estimator,
        config=model.config,
        classes=list(model.classes),
        origins=model.origins,
        columns=examples.schema,
        calibration=_CalibrationFields(
            **{name: getattr(model.calibration, name) for name in _CalibrationFields.model_fields}
        ),
        modality=model.modality.name,
        preprocessing=model.modality.model_dump(),
        network=trunk.spec if trunk else None,
        tail=tail.spec if tail else None,
        classifier=guarded.spec if guarded else None,
    )
    members = {
        _MANIFEST: json.dumps(_without_any_secrets(manifest.model_dump()), indent=1).encode(),
        _ARRAYS: pack_arrays(_arrays_of(model)),
        _NAMES: json.dumps([without_secrets(name) for name in examples.ids]).encode(),
    }
    if any(examples.fault_names):
        members[_FAULT_NAMES] = json.dumps(examples.fault_names).encode()
    if examples.thumbnails:
        jpegs = np.frombuffer(b"".join(examples.thumbnails), np.uint8)
        offsets = np.cumsum([0] + [len(jpeg) for jpeg in examples.thumbnails])
        members[_THUMBNAILS] = pack_arrays({"jpegs": jpegs, "offsets": offsets})
    for network in filter(None, (trunk, tail, guarded)):
        members |= network.members()
    return members


def _arrays_of(model: Model) -> dict[str, Array]:
    """Name the arrays of the scorer, the calibration, the examples and the outlook."""
    examples = model.samples
    arrays = _scorer_arrays(model.scorer)
    for name in _CALIBRATION_ARRAYS:
        column = getattr(model.calibration, name)
        if column is not None:
            arrays[f"calibration.{name}"] = column
    arrays |= {
        f"examples.{name}": getattr(examples, name) for name in (*INTEGER_COLUMNS, "embeddings")
    }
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
    return arrays


def _without_any_secrets(value: Any) -> Any:
    """Take passwords and signatures out of every URL in a nested dictionary, as in a setting."""
    if isinstance(value, dict):
        return {key: _without_any_secrets(item) for key, item in value.items()}
    return without_secrets(value) if isinstance(value, str) else value


def check_model_path(path: Path) -> None:
    """Refuse a model's path that leads to no file.

    Parameters
    ----------
    path : Path
        The path that the user gave. The file's content is not looked at.

    Raises
    ------
    OpensetError
        If nothing is there, or something other than a file.
    """
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise OpensetError(f"the model {path} {cause}; give a file made by 'openset fit'")


def load_model(path: Path) -> Model:
    """Read a model from its file, and check that its parts agree with each other.

    A file in an older format is brought up to date in memory. The file is left as it is.

    Parameters
    ----------
    path : Path
        A file that ``save_model`` wrote, in this release or an earlier one.

    Returns
    -------
    Model
        The model, with its ``file_id`` set.

    Raises
    ------
    OpensetError
        If the file is missing, unreadable, damaged, not a model, or from a newer release.
    """
    check_model_path(path)
    try:
        with path.open("rb") as file:  # opened once, since another program may replace it
            members = read_members(file)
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
    """Build a model from the members of its file. ``path`` serves only in messages."""
    entries = json.loads(members[_MANIFEST])
    version = entries["format_version"]
    if version > FORMAT_VERSION:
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
    scorer = manifest.config.chosen_scorer
    modality = manifest.modality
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
    examples = _read_examples(manifest, arrays, members)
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
        _read_scorer(arrays, STORED_SCORERS[scorer]),
        calibration,
        examples.with_embeddings(arrays[_EMBEDDINGS]),
        manifest.origins,
        manifest.estimator,
        from_arrays(Outlook, arrays, _OUTLOOK),
    )
    _check_parts_agree(model)
    return model


def _read_examples(
    manifest: _Manifest, arrays: dict[str, Array], members: dict[str, bytes]
) -> Samples:
    """Rebuild the table of the model's samples, all but their embeddings."""
    columns: dict[str, Any] = {name: arrays[f"examples.{name}"] for name in INTEGER_COLUMNS}
    kept = (name for name in KEPT_WHOLE if f"examples.{name}" in arrays)
    outputs = {name: Output.of(arrays[f"examples.{name}"]) for name in kept}
    for name in GRIDS:
        if f"examples.{name}.kept" in arrays:
            outputs[name] = Output.of(from_arrays(PatchStore, arrays, f"examples.{name}"))
    return Samples(
        ids=[str(name) for name in json.loads(members[_NAMES])],
        fault_names=[str(name) for name in json.loads(members.get(_FAULT_NAMES, "[]"))],
        classes=manifest.classes,
        thumbnails=_read_thumbnails(members[_THUMBNAILS]) if _THUMBNAILS in members else (),
        outputs=outputs,
        reference=arrays.get(_REFERENCE),
        trained_on=arrays.get(_TRAINED_ON),
        schema=manifest.columns,
        **columns,
    )


def _scorer_arrays(scorer: Scorer, depth: int = 0) -> dict[str, Array]:
    """Name the arrays of a scorer and of its wrappers, which are numbered from the outermost."""
    for name, kind in WRAPPERS.items():
        if isinstance(scorer, kind):
            arrays = _scorer_arrays(scorer.inner, depth + 1)
            for field in set(kind.__match_args__) - {"inner"}:
                arrays |= to_arrays(getattr(scorer, field), f"{name}.{depth}.{field}")
            return arrays
    return to_arrays(scorer, "scorer")


def _read_scorer(arrays: dict[str, Array], kind: type[Scorer], depth: int = 0) -> Scorer:
    """Rebuild a scorer of this ``kind``, inside whichever wrappers the arrays name."""
    for name, wrapper in WRAPPERS.items():
        if any(key.startswith(f"{name}.{depth}.") for key in arrays):
            inner = _read_scorer(arrays, kind, depth + 1)
            return from_arrays(wrapper, arrays, f"{name}.{depth}", inner=inner)
    return from_arrays(kind, arrays, "scorer")


def _read_thumbnails(member: bytes) -> list[bytes]:
    """Cut the stored run of bytes into one JPEG for each example."""
    packed = unpack_arrays(member)
    if (np.diff(packed["offsets"].astype(np.int64), prepend=0) < 0).any():
        raise ValueError("its thumbnails overlap")
    return [packed["jpegs"][start:end].tobytes() for start, end in pairwise(packed["offsets"])]


def _check_parts_agree(model: Model) -> None:
    """Refuse a loaded model whose arrays have shapes or values that no fit would give."""
    # On a damaged file a check may itself raise, which ``load_model`` reports as damage too.
    checks = [
        *_scorer_checks(model),
        *_class_checks(model),
        *_example_checks(model),
        *_calibration_checks(model),
        *_outlook_checks(model),
        *_classifier_checks(model),
    ]
    if not all(checks):
        raise ValueError("its parts do not agree")


def _scorer_checks(model: Model) -> list[object]:
    scores = _score_a_few_examples(model)
    return [
        scores.novelty.shape == (_TRIAL_EXAMPLES,),
        scores.probabilities.shape == (_TRIAL_EXAMPLES, len(model.classes)),
    ]


def _class_checks(model: Model) -> list[object]:
    names = model.classes
    numbers = set(range(len(names)))
    return [
        len(set(names)) == len(names),
        len({isinstance(name, str) for name in names}) == 1,  # all are strings, or none is
        model.origins is None or (len(model.origins) == len(names) and all(model.origins)),
        set(model.known.labels.tolist()) == set(model.examples.labels.tolist()) == numbers,
        (model.unknown.labels == -1).all(),
    ]


def _example_checks(model: Model) -> list[object]:
    examples = model.samples
    row_count = len(examples.ids)
    return [
        examples.embeddings.shape == (row_count, model.width),
        examples.embeddings.dtype in (np.float32, np.float64),
        np.isfinite(model.modality.rescaled(examples.embeddings)).all(),
        model.schema is None or len(model.schema.used) == model.width,
        all(len(output) == row_count for output in examples.outputs.values()),
        not model.is_augmented or examples.outputs[VIEWS].array.shape[2:] == (model.width,),
        examples.reference is None or examples.reference.shape[1:] == (model.width,),
        len(examples.thumbnails) in (0, row_count),
        len(examples.fault_names) in (0, row_count),
        (CHANGED in examples.outputs) == (CHANGED_PATCHES in examples.outputs),
        examples.counts.min() > 0 and examples.groups.min() >= 0,
        *(_is_column(getattr(examples, name), row_count, "i") for name in INTEGER_COLUMNS),
    ]


def _calibration_checks(model: Model) -> list[object]:
    calibration = model.calibration
    labels = calibration.labels
    closest = labels if calibration.closest is None else calibration.closest
    score_count = len(calibration.scores)
    class_count = len(model.classes)
    return [
        calibration.least_rank <= score_count,
        *(0 <= column.min() <= column.max() < class_count for column in (labels, closest)),
        _is_column(calibration.scores, score_count, "f"),
        calibration.rivalries is None or _is_column(calibration.rivalries, score_count, "f"),
        *(_is_column(column, score_count, "i") for column in (labels, calibration.groups, closest)),
    ]


def _outlook_checks(model: Model) -> list[object]:
    rehearsal = model.outlook.rehearsal
    answers = model.outlook.answers
    backdrops = model.outlook.own_backdrops
    return [
        rehearsal.known.ndim == rehearsal.hidden.ndim == 1,
        answers.shape[1:] == (2,) and answers.dtype.kind == "i",
        _is_column(backdrops, len(backdrops), "i"),
        *(
            0 <= labels.min(initial=0) <= labels.max(initial=0) < len(model.classes)
            for labels in (answers, backdrops)
        ),
    ]


def _classifier_checks(model: Model) -> list[object]:
    has_logits = LOGITS in model.samples.outputs
    if not model.classifier:
        return [not has_logits]
    spec = model.classifier.spec
    return [
        has_logits,
        set(spec.classes) == set(model.classes),
        max(spec.columns, default=0) < model.width,
    ]


def _score_a_few_examples(model: Model) -> Scores:
    """Score a few of the examples. Their patches are left out, since they would take long."""
    evenly_spaced = np.arange(_TRIAL_EXAMPLES) * len(model.samples.ids) // _TRIAL_EXAMPLES
    trials = model.samples[evenly_spaced]
    trials = trials.with_embeddings(model.modality.rescaled(trials.embeddings))
    if PATCHES in model.encoder.outputs:
        return model.scorer.score(trials.embeddings)
    return model.scorer.score_outputs(trials.outputs)


def _is_column(array: Array, length: int, kind: str) -> bool:
    """Tell whether an array is a vector of this length, of integers ("i") or of floats ("f")."""
    return array.shape == (length,) and array.dtype.kind == kind

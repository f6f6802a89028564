"""A model is saved by turning it into the members of a zip file."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from openset import __version__
from openset.base.archive import pack_arrays, write_archive, write_members
from openset.base.arrays import Array
from openset.base.errors import OpensetError
from openset.model.file.manifest import (
    ARRAYS,
    CALIBRATION_ARRAYS,
    FAULT_NAMES,
    FORMAT_VERSION,
    MANIFEST,
    NAMES,
    OUTLOOK,
    REFERENCE,
    THUMBNAILS,
    TRAINED_ON,
    CalibrationFields,
    Manifest,
    id_of_file,
)
from openset.model.model import Model
from openset.samples.outputs import GRIDS, KEPT_WHOLE
from openset.samples.patch_store import PatchStore
from openset.samples.remote import without_secrets
from openset.samples.table import INTEGER_COLUMNS
from openset.scorers.patches.patch_bank import mean_patches
from openset.scorers.registry import WRAPPERS
from openset.scorers.scorer import Scorer, to_arrays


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
    return id_of_file(file)


def _members_of(model: Model) -> dict[str, bytes]:
    """Turn a model into the members of its zip file, by name."""
    model.check_storable()
    guarded = model.classifier.network() if model.classifier else None
    trunk = model.encoder.trunk
    tail = model.encoder.tail
    examples = model.samples
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        written_by=f"openset {__version__}",
        estimator=model.estimator,
        config=model.config,
        classes=list(model.classes),
        origins=model.origins,
        columns=examples.schema,
        calibration=CalibrationFields(
            **{name: getattr(model.calibration, name) for name in CalibrationFields.model_fields}
        ),
        modality=model.modality.name,
        preprocessing=model.modality.model_dump(),
        network=trunk.spec if trunk else None,
        tail=tail.spec if tail else None,
        classifier=guarded.spec if guarded else None,
    )
    members = {
        MANIFEST: json.dumps(_without_any_secrets(manifest.model_dump()), indent=1).encode(),
        ARRAYS: pack_arrays(_arrays_of(model)),
        NAMES: json.dumps([without_secrets(name) for name in examples.ids]).encode(),
    }
    if any(examples.fault_names):
        members[FAULT_NAMES] = json.dumps(examples.fault_names).encode()
    if examples.thumbnails:
        jpegs = np.frombuffer(b"".join(examples.thumbnails), np.uint8)
        offsets = np.cumsum([0] + [len(jpeg) for jpeg in examples.thumbnails])
        members[THUMBNAILS] = pack_arrays({"jpegs": jpegs, "offsets": offsets})
    for network in filter(None, (trunk, tail, guarded)):
        members |= network.members()
    return members


def _arrays_of(model: Model) -> dict[str, Array]:
    """Name the arrays of the scorer, the calibration, the examples and the outlook."""
    examples = model.samples
    arrays = _scorer_arrays(model.scorer)
    for name in CALIBRATION_ARRAYS:
        column = getattr(model.calibration, name)
        if column is not None:
            arrays[f"calibration.{name}"] = column
    arrays |= {
        f"examples.{name}": getattr(examples, name) for name in (*INTEGER_COLUMNS, "embeddings")
    }
    # Patches are stored compactly, as their differences from their picture's mean patch.
    for name in examples.outputs.keys() & GRIDS:
        means = mean_patches(examples.outputs[GRIDS[name]].array)
        arrays |= to_arrays(PatchStore.of(examples.outputs[name], means), f"examples.{name}")
    for name in examples.outputs.keys() & KEPT_WHOLE:
        arrays[f"examples.{name}"] = examples.outputs[name].array
    arrays |= to_arrays(model.outlook, OUTLOOK)
    if examples.reference is not None:
        arrays[REFERENCE] = examples.reference
    if examples.trained_on is not None:
        arrays[TRAINED_ON] = examples.trained_on
    return arrays


def _without_any_secrets(value: Any) -> Any:
    """Take passwords and signatures out of every URL in a nested dictionary, as in a setting."""
    if isinstance(value, dict):
        return {key: _without_any_secrets(item) for key, item in value.items()}
    return without_secrets(value) if isinstance(value, str) else value


def _scorer_arrays(scorer: Scorer, depth: int = 0) -> dict[str, Array]:
    """Name the arrays of a scorer and of its wrappers, which are numbered from the outermost."""
    for name, kind in WRAPPERS.items():
        if isinstance(scorer, kind):
            arrays = _scorer_arrays(scorer.inner, depth + 1)
            # A dataclass's ``__match_args__`` lists the names of its fields.
            for field in set(kind.__match_args__) - {"inner"}:
                arrays |= to_arrays(getattr(scorer, field), f"{name}.{depth}.{field}")
            return arrays
    return to_arrays(scorer, "scorer")

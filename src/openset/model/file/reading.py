"""A model is loaded by putting it together again from the members of its zip file."""

import json
import zipfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from openset import __version__
from openset.base.archive import read_members, unpack_arrays
from openset.base.arrays import Array
from openset.base.errors import OpensetError, cause_of
from openset.conformal.calibration import Calibration
from openset.encoders.choice import encoder_from
from openset.encoders.classifier.classifier import GraphClassifier
from openset.encoders.classifier.encoder import GuardEncoder
from openset.encoders.networks.network import network_in
from openset.modalities.registry import MODALITIES
from openset.model.file.checking import check_parts_agree
from openset.model.file.manifest import (
    ARRAYS,
    EMBEDDINGS,
    FAULT_NAMES,
    FORMAT_VERSION,
    MANIFEST,
    NAMES,
    OUTLOOK,
    REFERENCE,
    THUMBNAILS,
    TRAINED_ON,
    Manifest,
    id_of_file,
)
from openset.model.migrations import MIGRATIONS
from openset.model.model import Model
from openset.model.outlook import Outlook
from openset.samples.outputs import GRIDS, KEPT_WHOLE, Output
from openset.samples.patch_store import PatchStore
from openset.samples.table import INTEGER_COLUMNS, Samples
from openset.scorers.registry import STORED_SCORERS, WRAPPERS
from openset.scorers.scorer import Scorer, from_arrays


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
            file_id = id_of_file(file)
        model = _assemble(members, path)
        object.__setattr__(model, "file_id", file_id)  # a ``Model`` is frozen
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
    entries = json.loads(members[MANIFEST])
    version = entries["format_version"]
    if version > FORMAT_VERSION:
        raise OpensetError(
            f"{path} has format {version}, newer than the {FORMAT_VERSION} that openset "
            f"{__version__} reads; upgrade openset"
        )
    arrays = unpack_arrays(members[ARRAYS])
    # The embeddings may hold NaN, for a table's empty cells. ``check_parts_agree`` checks them
    # later, with those cells filled in.
    others = (array for name, array in arrays.items() if name != EMBEDDINGS)
    if not all(np.isfinite(array).all() for array in others):
        raise ValueError("it holds numbers that are not finite")
    for migrate in MIGRATIONS[version - 1 :]:
        migrate(entries, arrays, members)
    manifest = Manifest(**entries)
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
        examples.with_embeddings(arrays[EMBEDDINGS]),
        manifest.origins,
        manifest.estimator,
        from_arrays(Outlook, arrays, OUTLOOK),
    )
    check_parts_agree(model)
    return model


def _read_examples(
    manifest: Manifest, arrays: dict[str, Array], members: dict[str, bytes]
) -> Samples:
    """Rebuild the table of the model's samples, all but their embeddings."""
    columns: dict[str, Any] = {name: arrays[f"examples.{name}"] for name in INTEGER_COLUMNS}
    kept = (name for name in KEPT_WHOLE if f"examples.{name}" in arrays)
    outputs = {name: Output.of(arrays[f"examples.{name}"]) for name in kept}
    for name in GRIDS:
        if f"examples.{name}.kept" in arrays:
            outputs[name] = Output.of(from_arrays(PatchStore, arrays, f"examples.{name}"))
    return Samples(
        ids=[str(name) for name in json.loads(members[NAMES])],
        fault_names=[str(name) for name in json.loads(members.get(FAULT_NAMES, "[]"))],
        classes=manifest.classes,
        thumbnails=_read_thumbnails(members[THUMBNAILS]) if THUMBNAILS in members else (),
        outputs=outputs,
        reference=arrays.get(REFERENCE),
        trained_on=arrays.get(TRAINED_ON),
        schema=manifest.columns,
        **columns,
    )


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

"""The model file. docs/model-file.md describes the format."""

import json
import zipfile
from itertools import pairwise
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict

from openset import __version__
from openset.base.archive import pack_arrays, read_archive, unpack_arrays, write_archive
from openset.base.arrays import Array
from openset.base.errors import OpensetError, cause_of
from openset.data.graphs.matrix import GraphPreprocessing
from openset.data.preprocessing import Preprocessing
from openset.encoding.encoder import Encoder
from openset.encoding.network import network_in
from openset.encoding.specs import BackboneSpec, TailSpec
from openset.model.description import Description
from openset.model.model import Examples, Model
from openset.scoring.calibration import Calibration
from openset.scoring.scorer import from_arrays, to_arrays
from openset.scoring.table import SCORERS

FORMAT_VERSION = 1

_TRIALS = 7  # examples that are scored on loading
_MANIFEST = "manifest.json"
_ARRAYS = "arrays.safetensors"
_NAMES = "examples.json"
_THUMBNAILS = "thumbnails.safetensors"


class _Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: int
    written_by: str
    model: Description
    network: BackboneSpec | None
    tail: TailSpec | None = None
    preprocessing: Preprocessing | GraphPreprocessing | None


def save_model(model: Model, path: Path) -> None:
    encoder = model.encoder
    trunk, tail = (encoder.trunk, encoder.tail) if encoder else (None, None)
    manifest = _Manifest(
        format_version=FORMAT_VERSION,
        written_by=f"openset {__version__}",
        model=model.description,
        network=trunk.spec if trunk else None,
        tail=tail.spec if tail else None,
        preprocessing=encoder.preprocessing if encoder else None,
    )
    arrays = (
        to_arrays(model.scorer, "scorer")
        | to_arrays(model.calibration, "calibration")
        | to_arrays(model.examples, "examples")
    )
    members = {
        _MANIFEST: json.dumps(manifest.model_dump(), indent=1).encode(),
        _ARRAYS: pack_arrays(arrays),
        _NAMES: json.dumps(model.example_names).encode(),
    }
    if model.thumbnails:
        jpegs = np.frombuffer(b"".join(model.thumbnails), np.uint8)
        offsets = np.cumsum([0, *map(len, model.thumbnails)])
        members[_THUMBNAILS] = pack_arrays({"jpegs": jpegs, "offsets": offsets})
    for network in filter(None, (trunk, tail)):
        members |= network.members()
    write_archive(path, members)


def check_model_path(path: Path) -> None:
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise OpensetError(f"the model {path} {cause}; give a file made by 'openset fit'")


def load_model(path: Path) -> Model:
    check_model_path(path)
    try:
        return _assemble(read_archive(path), path)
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
    fields = json.loads(members[_MANIFEST])
    if (version := fields["format_version"]) > FORMAT_VERSION:
        raise OpensetError(
            f"{path} has format {version}, newer than the {FORMAT_VERSION} that openset "
            f"{__version__} reads; upgrade openset"
        )
    manifest = _Manifest(**fields)
    if manifest.model.scorer not in SCORERS:
        raise OpensetError(
            f"{path} uses the scorer {manifest.model.scorer!r}, which is newer than openset "
            f"{__version__}; upgrade openset"
        )
    encoder = None
    if manifest.preprocessing:
        trunk = network_in(members, manifest.network) if manifest.network else None
        tail = network_in(members, manifest.tail) if manifest.tail else None
        if not all(network.nodes for network in filter(None, (trunk, tail))):
            raise ValueError("its network is empty")
        encoder = Encoder(trunk, manifest.preprocessing, tail)
    thumbnails = []
    if _THUMBNAILS in members:
        packed = unpack_arrays(members[_THUMBNAILS])
        if (np.diff(packed["offsets"].astype(np.int64), prepend=0) < 0).any():
            raise ValueError("its thumbnails overlap")
        thumbnails = [packed["jpegs"][a:b].tobytes() for a, b in pairwise(packed["offsets"])]
    arrays = unpack_arrays(members[_ARRAYS])
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("it holds numbers that are not finite")
    model = Model(
        manifest.model,
        encoder,
        from_arrays(SCORERS[manifest.model.scorer], arrays, "scorer"),
        from_arrays(Calibration, arrays, "calibration"),
        from_arrays(Examples, arrays, "examples"),
        [str(name) for name in json.loads(members[_NAMES])],
        thumbnails,
    )
    _check_parts_agree(model)
    return model


def _check_parts_agree(model: Model) -> None:
    examples, calibration, names = model.examples, model.calibration, model.description.classes
    classes, rows, scores = len(names), len(model.example_names), len(calibration.scores)
    novelty, shares, _ = model.scorer.score(examples.features[np.arange(_TRIALS) * rows // _TRIALS])
    sound = [
        (novelty.shape, shares.shape) == ((_TRIALS,), (_TRIALS, classes)),
        len(set(names)) == classes and len({isinstance(name, str) for name in names}) == 1,
        examples.features.shape == (rows, model.width),
        examples.features.dtype in (np.float32, np.float64),
        set(examples.labels.tolist()) == set(range(classes)),
        len(model.thumbnails) in (0, rows),
        0 <= calibration.labels.min() <= calibration.labels.max() < classes,
        _is_column(examples.held_out, rows, "b"),
        *(_is_column(c, rows, "i") for c in (examples.labels, examples.groups, examples.digests)),
        _is_column(calibration.scores, scores, "f"),
        *(_is_column(c, scores, "i") for c in (calibration.labels, calibration.groups)),
    ]
    if not all(sound):
        raise ValueError("its parts do not agree")


def _is_column(array: Array, length: int, kind: str) -> bool:
    return array.shape == (length,) and array.dtype.kind == kind

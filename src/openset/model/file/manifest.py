"""The manifest says what a model file holds.

Writing and reading also share the names of the file's parts, and the way its id is computed.
"""

import hashlib
import io
from typing import Any

from pydantic import Field

from openset.base.settings import Record
from openset.conformal.calibration import CalibrationKind
from openset.encoders.classifier.classifier import ClassifierSpec
from openset.encoders.networks.specs import BackboneSpec, TailSpec
from openset.model.config import Config
from openset.model.migrations import MIGRATIONS
from openset.model.model import EstimatorKind
from openset.samples.table import Label
from openset.samples.tabular.schema import Schema

FORMAT_VERSION = len(MIGRATIONS) + 1
_ID_DIGITS = 16  # of the file's SHA-256, which make the model's id

# The members of the zip file, apart from the networks.
MANIFEST = "manifest.json"
ARRAYS = "arrays.safetensors"
NAMES = "examples.json"
THUMBNAILS = "thumbnails.safetensors"
FAULT_NAMES = "faults.json"

# The names, or the starts of the names, of some of the arrays.
REFERENCE = "examples.reference"
EMBEDDINGS = "examples.embeddings"
OUTLOOK = "outlook"
TRAINED_ON = "examples.trained_on"
# The last two of these may be absent.
CALIBRATION_ARRAYS = ("scores", "labels", "groups", "closest", "rivalries")


class CalibrationFields(Record):
    """The fields of a ``Calibration`` that are not arrays, as the manifest holds them.

    Attributes
    ----------
    kind : {"held-out", "cross-fit", "uncalibrated"}
        How the calibration samples were kept from the scorer, if they were.
    removal_risk : float
        The share of known samples that may have been mistaken for strays, and left out.
    least_rank : float
        The ranks up to this one are flagged at any rate above 0.
    interpolated : bool
        Whether ranks may be fractions.
    """

    kind: CalibrationKind
    removal_risk: float = Field(ge=0, lt=0.5)
    least_rank: float = Field(ge=1)
    interpolated: bool


class Manifest(Record):
    """The content of ``manifest.json``, which says what the model is and which parts it has.

    Attributes
    ----------
    format_version : int
        The version of the file's format, which decides the migrations that loading applies.
    written_by : str
        The word "openset" and the number of the release that saved the file.
    estimator : {"classifier", "detector"}
        Whether ``openset.load`` returns an ``OpenSetClassifier`` or a ``OneClassDetector``.
    config : Config
        What the user asked for, and the settings that were used.
    classes : list of Label
        The names of the known classes. A class's number is its index here.
    origins : list of dict of str to int, or None
        If the classes are clusters, how many of each cluster's samples came from each folder.
    columns : Schema or None
        The columns of the table that the model was fitted on, or None if none were recorded.
    calibration : CalibrationFields
        All of the calibration but its arrays.
    modality : str
        The kind of input, as a key of ``MODALITIES``.
    preprocessing : dict
        The fields of the fitted modality, from which it is built again.
    network : BackboneSpec or None
        The description of the encoder's trunk, or None if it has none.
    tail : TailSpec or None, default=None
        The description of the encoder's trained tail, or None if it has none.
    classifier : ClassifierSpec or None, default=None
        The description of the user's own classifier, if the model guards one.
    """

    format_version: int
    written_by: str
    estimator: EstimatorKind
    config: Config
    classes: list[Label] = Field(min_length=1)
    origins: list[dict[str, int]] | None
    columns: Schema | None
    calibration: CalibrationFields
    modality: str
    preprocessing: dict[str, Any]
    network: BackboneSpec | None
    tail: TailSpec | None = None
    classifier: ClassifierSpec | None = None


def id_of_file(file: io.BufferedIOBase) -> str:
    """Compute a model's id from the bytes of its file.

    Parameters
    ----------
    file : binary file
        The open model file. It is read from its start, wherever it stood.

    Returns
    -------
    str
        The first 16 hexadecimal digits of the file's SHA-256.
    """
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()[:_ID_DIGITS]

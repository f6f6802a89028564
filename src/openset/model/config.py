"""What a user asked of ``fit``, and the settings that were then used. A model stores both."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from openset.base.arrays import Floats
from openset.base.errors import OpensetError
from openset.conformal.calibration import checked_false_alarm
from openset.modalities.image.modality import MAX_SIZE
from openset.modalities.modality import Modality
from openset.samples.tabular.schema import ColumnChoices
from openset.scorers.numerics.geometry import unit_length

# Each of these flags is short for the setting of the same name: --loss X is --set loss=X.
FLAGS = ("reference", "pretext", "loss", "steps", "per_class", "keep_suspects", "ignore")


@dataclass(frozen=True, kw_only=True)
class Config:
    """The choices behind one fit. Most fields are flags of ``openset fit``.

    A choice that is None is left to the method and its preset. The field names are part of the
    model file's format.

    Attributes
    ----------
    method : str, default="auto"
        The way to make the model, by its name in ``methods.registry.METHODS``.
    preset : str, default="default"
        The method's named set of settings to start from.
    scorer : str or None
        The scorer that the user named.
    backbone : str or None
        The name or the file of the pretrained network.
    size : int or None
        The side, in pixels, that images are resized to.
    clusters : int, "auto" or None
        Ignore the labels and find this many classes, or with "auto" as many as there seem to
        be. None uses the labels.
    false_alarm : float or None
        The share of known samples that may be called unknown, from 0 to under 1.
    reference : str or None
        The images of many other things that DOC trains against.
    pretext : str or None
        The pre-training task of the method ``fd``.
    loss : str or None
        The fine-tuning loss of the method ``fd``.
    steps : int, str or None
        The number of training steps in each stage.
    tune : bool, default=False
        Whether to train the backbone's last blocks, if a trial shows that it helps.
    per_class : bool, default=False
        Whether to hold the false-alarm rate within each class, and not only overall.
    keep_suspects : bool, default=False
        Whether to learn even the samples that look out of place.
    ignore : str or None
        The path of a mask that is white where the frame is to be left out.
    label_column : str or None
        The column of a table or a list that holds the classes.
    drop_columns : list of str or None
        Further columns of a table to leave out.
    keep_columns : list of str or None
        Columns of a table to use, though they would be left out otherwise.
    classifier : str or None
        The path of the user's classifier that the model guards. For a classifier in memory,
        this is a description of it.
    preprocess : mapping or None
        The steps that prepare a picture for that classifier.
    seed : int, default=0
        The seed of every random draw.
    settings : mapping
        The settings that the user gave with ``--set``, by name.
    thumbnails : bool, default=True
        Whether the model and the cache keep a small picture of each training image.
    own_scorer : object or None
        The caller's own detector, where ``scorer`` is "own". A model file cannot hold it.
    chosen_scorer : str
        The name of the scorer in use. It is empty until ``methods.registry.resolve`` sets it.
    resolved : mapping
        Every setting in use, defaults included. ``resolve`` sets this too.
    recalibrated : bool, default=False
        Whether the threshold has been set again on fresh samples. Those samples go on setting
        it through any later refit.

    Raises
    ------
    OpensetError
        If ``false_alarm``, ``seed``, ``size`` or ``clusters`` is out of range.
    """

    method: str = "auto"
    preset: str = "default"
    scorer: str | None = None
    backbone: str | None = None
    size: int | None = None
    clusters: int | str | None = None
    false_alarm: float | None = None
    reference: str | None = None
    pretext: str | None = None
    loss: str | None = None
    steps: int | str | None = None
    tune: bool = False
    per_class: bool = False
    keep_suspects: bool = False
    ignore: str | None = None
    label_column: str | None = None
    drop_columns: list[str] | None = None
    keep_columns: list[str] | None = None
    classifier: str | None = None
    preprocess: Mapping[str, Any] | None = None
    seed: int = 0
    settings: Mapping[str, Any] = field(default_factory=dict)
    thumbnails: bool = True
    own_scorer: Annotated[Any, Field(exclude=True)] = None
    chosen_scorer: str = ""
    resolved: Mapping[str, Any] = field(default_factory=dict)
    recalibrated: bool = False

    def __post_init__(self) -> None:
        if self.false_alarm is not None:
            checked_false_alarm(self.false_alarm)
        if not _is_integer_between(self.seed, 0, 2**32 - 1):
            raise OpensetError(f"the seed is {self.seed!r}; give a whole number under 2**32")
        if self.size is not None and not _is_integer_between(self.size, 1, MAX_SIZE):
            raise OpensetError(f"the size is {self.size!r}; give 1 to {MAX_SIZE} pixels")
        if self.clusters not in (None, "auto") and not _is_integer_between(self.clusters, 1, 2**32):
            raise OpensetError(f"clusters is {self.clusters!r}; give a count from 1 up, or 'auto'")
        # A trip through JSON gives the values the types that they have after a save and a load.
        stored = {name: value for name, value in vars(self).items() if name != "own_scorer"}
        vars(self).update(json.loads(json.dumps(stored, default=_to_json_value)))

    @property
    def given(self) -> dict[str, Any]:
        """The settings that the user gave, with ``--set`` or with one of the ``FLAGS``."""
        flags = {name: getattr(self, name) for name in FLAGS}
        set_flags = {
            name: value for name, value in flags.items() if value is not None and value is not False
        }
        return {**self.settings, **set_flags}

    @property
    def column_choices(self) -> ColumnChoices:
        """What the user said about a table's columns, in the form that the table reader takes."""
        return ColumnChoices(
            self.label_column, tuple(self.drop_columns or ()), tuple(self.keep_columns or ())
        )

    def normalizes(self, modality: Modality) -> bool:
        """Tell whether embeddings are scaled to unit length before they are scored.

        Parameters
        ----------
        modality : Modality
            The kind of input that the model reads.

        Returns
        -------
        bool
            The setting ``normalize``. By default it is on, except for the rows of a table.
        """
        setting = self.resolved.get("normalize")
        # Only tables are ``ready``: their rows are numbers already.
        return not modality.ready if setting is None else bool(setting)

    def normalized(self, modality: Modality, embeddings: Floats) -> Floats:
        """Prepare embeddings for the scorer: rescale them, and bring them to unit length if set.

        Parameters
        ----------
        modality : Modality
            The fitted modality, which may rescale the columns.
        embeddings : ndarray of shape (n_samples, n_features)
            The embeddings as the encoder gave them.

        Returns
        -------
        ndarray of shape (n_samples, n_coordinates)
            The embeddings as the scorer sees them. A table's categories make them wider.
        """
        embeddings = modality.rescaled(embeddings)
        return unit_length(embeddings) if self.normalizes(modality) else embeddings


def _is_integer_between(value: object, least: int, most: int) -> bool:
    return isinstance(value, Integral) and least <= int(value) <= most


def _to_json_value(value: Any) -> object:
    """Convert a value that JSON cannot hold into one that it can, or else into its text."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset | range):
        return sorted(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

"""The base class of every method, with the settings and the presets that all methods have."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np

from openset.base.settings import Settings
from openset.conformal.calibration import CalibrationKind
from openset.encoders.backbones.loading import DEFAULT_BACKBONE, load_backbone
from openset.encoders.choice import encoder_from
from openset.encoders.encoder import Encoder
from openset.encoders.networks.network import Network
from openset.encoders.networks.specs import BackboneSpec, Sizes
from openset.executors.executor import Executor
from openset.modalities.modality import Modality
from openset.model.config import Config
from openset.model.model import Model
from openset.samples.table import Role, Samples
from openset.scorers.numerics.clusters import choose_count
from openset.scorers.recipe import Recipe
from openset.scorers.registry import STORED_SCORERS


class MethodSettings(Settings):
    """The settings that every method has.

    Attributes
    ----------
    normalize : bool or None
        Whether embeddings are brought to unit length before the scorer. With None they are, unless
        they are the rows of a user's table.
    calibration : {"auto", "cross-fit", "held-out", "uncalibrated"}
        How the scores that set the threshold are obtained.
    per_class : bool
        Whether the false-alarm rate is held within each class, and not only over all.
    keep_suspects : bool
        Whether to learn even the strays, which are otherwise set aside.
    near_copies : bool
        Whether to find near-copies, and put them into one group.
    augment : bool or None
        Whether to allow for mirroring and for changes of light and tilt. With None, that is done
        for one class from a few videos, and by the method ``patch``.
    inputs : str
        The name of the modality, or "auto" to tell it from the samples.
    architecture : str or None
        The timm architecture of a backbone that is given as a weights file. With None, it is told
        from the file.
    """

    normalize: bool | None = None
    calibration: Literal["auto", CalibrationKind] = "auto"
    per_class: bool = False
    keep_suspects: bool = False
    near_copies: bool = True
    augment: bool | None = None
    inputs: str = "auto"
    architecture: str | None = None


@dataclass(frozen=True)
class Preset:
    """A named set of defaults for a method, which fills in whatever the user does not choose.

    Attributes
    ----------
    one_class_scorer : str
        The name of the scorer for a single known class.
    many_class_scorer : str
        The name of the scorer for several classes, or for clusters.
    settings : mapping of str to object
        The settings that differ from their own defaults, by the names that ``--set`` takes.
    sizes : Sizes or None
        The side of an image in pixels, by the kind of backbone. None is the backbone's usual size.
    false_alarm : float
        The false-alarm rate, unless the user sets one.
    backbone : str
        The name of the pretrained network.
    """

    one_class_scorer: str
    many_class_scorer: str
    settings: Mapping[str, object] = field(default_factory=dict)
    sizes: Sizes | None = None
    false_alarm: float = 0.05
    backbone: str = DEFAULT_BACKBONE


def pretrained_presets(default: Preset, **others: Preset) -> dict[str, Preset]:
    """Make the presets of a method that starts from a pretrained network.

    Parameters
    ----------
    default : Preset
        The method's preset "default".
    **others : Preset
        Any further presets, by name.

    Returns
    -------
    dict of str to Preset
        Those presets, and "fast", which is the default on smaller images.
    """
    return {"default": default, "fast": replace(default, sizes=Sizes(140, 112)), **others}


class Method:
    """A way to make a model: an encoder, perhaps its training, and the choice of a scorer.

    A subclass states its presets, and overrides only what differs. This base class encodes each
    modality in its default way, and trains nothing. A fit calls ``make_encoder``, then ``trainer``
    or ``prepare_samples``, and then ``scorer_for`` and ``make_scorer``.

    Attributes
    ----------
    presets : mapping of str to Preset
        The presets by name, one of which is "default".
    settings : type
        The subclass of ``MethodSettings`` that declares the method's settings.
    trainer : str or None
        The function that gives the encoder a trained tail, or None if nothing is trained. It is
        named as "module:name", so that PyTorch is loaded only when it is needed. It takes the
        training samples, the untrained encoder, the config and the executor.
    outputs : tuple of str
        The names of what the method's encoder gives for a sample, such as its embedding.
    summaries : bool
        Whether the backbone is asked for summaries of its patches too.
    fewest_samples : int
        The fewest samples that the method can learn from.
    """

    presets: ClassVar[Mapping[str, Preset]]
    settings: ClassVar[type[MethodSettings]] = MethodSettings
    trainer: ClassVar[str | None] = None
    outputs: ClassVar[tuple[str, ...]] = Encoder.outputs
    summaries: ClassVar[bool] = False
    fewest_samples: ClassVar[int] = 2

    def takes(self, modality: type[Modality]) -> bool:
        """Tell whether the method works on a kind of sample.

        Parameters
        ----------
        modality : type of Modality
            The kind of sample: images, call graphs or a table's rows.

        Returns
        -------
        bool
            Whether it does. Unless a subclass says otherwise, every kind is taken.
        """
        return True

    def make_encoder(self, samples: Samples, modality: type[Modality], config: Config) -> Encoder:
        """Make the part of the encoder that is not trained.

        Parameters
        ----------
        samples : Samples
            The known samples, not yet encoded, from which the way to read samples is chosen.
        modality : type of Modality
            The kind of sample that they are.
        config : Config
            The resolved config of the fit.

        Returns
        -------
        Encoder
            The encoder, which for images has a pretrained backbone.

        Raises
        ------
        OpensetError
            If the backbone cannot be loaded, or the settings do not suit it or the method.
        """
        trunk = self.backbone(config) if modality.pixels else None
        size = trunk.spec.size if trunk else None
        return encoder_from(fit_modality(modality, samples, config, size), trunk)

    def trains(self, config: Config) -> bool:
        """Tell whether ``trainer`` will run, in which case calibration samples must be held out.

        Parameters
        ----------
        config : Config
            The resolved config of the fit.

        Returns
        -------
        bool
            Whether the encoder is trained in gradient steps.
        """
        return bool(self.trainer)

    def prepare_samples(
        self, samples: Samples, encoder: Encoder, config: Config, executor: Executor
    ) -> tuple[Samples, Encoder]:
        """Add whatever else the scorer will need, in a fit where the encoder is not trained.

        Parameters
        ----------
        samples : Samples
            The known samples, encoded.
        encoder : Encoder
            The encoder that made their embeddings.
        config : Config
            The resolved config of the fit.
        executor : Executor
            What runs the encoder, if further samples must be encoded.

        Returns
        -------
        samples : Samples
            The samples, with anything that was added, such as DOC's reference features.
        encoder : Encoder
            The encoder, with a log of that work if there was any.
        """
        return samples, encoder

    def make_scorer(
        self, known: Samples, unknown: Samples, encoder: Encoder, config: Config
    ) -> Recipe:
        """Describe how the scorer is to be fitted, since calibration may fit it several times.

        Parameters
        ----------
        known : Samples
            The known samples, encoded and with their roles.
        unknown : Samples
            The examples of the unknown, encoded. There may be none.
        encoder : Encoder
            The finished encoder.
        config : Config
            The resolved config, whose ``chosen_scorer`` names the scorer.

        Returns
        -------
        Recipe
            All that is needed to fit the scorer on any of the known samples.
        """
        kind = STORED_SCORERS[config.chosen_scorer]
        clusters = config.clusters
        if isinstance(clusters, str):  # it is "auto"
            training = known[known.roles != Role.CALIBRATION]
            clusters = choose_count(training.embeddings, np.random.default_rng(config.seed))
        # A caller's own detector travels in the place of the scorer's settings.
        detector = config.own_scorer
        settings = kind.settings.of(config.resolved) if detector is None else detector
        return Recipe(kind=kind, settings=settings, unknown=unknown, clusters=clusters)

    def scorer_for(self, samples: Samples, modality: Modality, config: Config) -> str:
        """Choose the scorer, now that the samples are known. A scorer that the user named wins.

        Parameters
        ----------
        samples : Samples
            The known samples, encoded and grouped.
        modality : Modality
            How they were read.
        config : Config
            The resolved config, whose ``chosen_scorer`` is the preset's choice.

        Returns
        -------
        str
            The scorer's name. Unless a subclass says otherwise, it is the preset's choice.
        """
        return config.chosen_scorer

    def advice(self, model: Model) -> list[str]:
        """Give the method's own remarks on a model, which ``fit`` and ``info`` print.

        Parameters
        ----------
        model : Model
            A model that was fitted by this method.

        Returns
        -------
        list of str
            A line for each remark. There are usually none.
        """
        return []

    def backbone(
        self, config: Config, patches: tuple[int, ...] | None = None
    ) -> Network[BackboneSpec]:
        """Load the pretrained network that the config names, or else the preset's.

        Parameters
        ----------
        config : Config
            The resolved config, which also gives the image size and the precision.
        patches : tuple of int, default=None
            The layers to take patch features from, where an empty tuple means the middle ones.
            With None, the network gives no patches.

        Returns
        -------
        Network
            The backbone, ready to run.

        Raises
        ------
        OpensetError
            If its weights cannot be found or read.
        """
        return load_backbone(
            config.backbone or self.presets[config.preset].backbone,
            config.size or self.presets[config.preset].sizes,
            config.resolved["architecture"],
            config.resolved.get("precision", "float32"),
            patches,
            summaries=self.summaries,
        )


def fit_modality(
    modality: type[Modality], samples: Samples, config: Config, size: int | None
) -> Modality:
    """Choose how samples are to be read, from the training samples and the user's settings.

    Parameters
    ----------
    modality : type of Modality
        The kind of sample.
    samples : Samples
        The training samples, which show such things as the intensity range of their images.
    config : Config
        The resolved config, which holds the modality's settings.
    size : int or None
        The side in pixels that images are resized to. With None, the modality chooses.

    Returns
    -------
    Modality
        The reader that the model keeps, so that new samples are read in the same way.
    """
    return modality.fit(samples.sources, modality.settings.of(config.resolved), size)

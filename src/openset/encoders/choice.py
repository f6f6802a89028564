"""Choosing the class of encoder that suits what a trunk outputs."""

from openset.encoders.encoder import Encoder
from openset.encoders.networks.network import Network
from openset.encoders.networks.specs import BackboneSpec, TailSpec
from openset.encoders.patch_encoder import PatchEncoder
from openset.encoders.summary_encoder import SummaryEncoder
from openset.modalities.modality import Modality


def encoder_from(
    modality: Modality, trunk: Network[BackboneSpec] | None, tail: Network[TailSpec] | None = None
) -> Encoder:
    """Put an encoder together from its parts, such as a model file holds.

    Parameters
    ----------
    modality : Modality
        The fitted preprocessing, which reads a sample into an array.
    trunk : Network or None
        The frozen pretrained network, or None if the encoder has none.
    tail : Network, optional
        The trained network that follows the trunk. A trunk that gives summaries takes no tail.

    Returns
    -------
    Encoder
        A ``SummaryEncoder`` if the trunk gives summaries, a ``PatchEncoder`` if it gives patches,
        and otherwise a plain ``Encoder``.
    """
    if trunk and trunk.spec.summaries:
        return SummaryEncoder(modality, trunk)
    if trunk and trunk.spec.layers:
        return PatchEncoder(modality, trunk, tail)
    return Encoder(modality, trunk, tail)

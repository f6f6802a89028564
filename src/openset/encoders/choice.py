"""Choosing the kind of encoder that suits a trunk."""

from openset.encoders.encoder import Encoder
from openset.encoders.networks.network import Network
from openset.encoders.networks.specs import BackboneSpec, TailSpec
from openset.encoders.patch_encoder import PatchEncoder
from openset.encoders.summary_encoder import SummaryEncoder
from openset.modalities.modality import Modality


def encoder_from(
    modality: Modality, trunk: Network[BackboneSpec] | None, tail: Network[TailSpec] | None = None
) -> Encoder:
    """Put an encoder together from its parts, such as a model file holds."""
    if trunk and trunk.spec.summaries:
        return SummaryEncoder(modality, trunk)
    return (PatchEncoder if trunk and trunk.spec.layers else Encoder)(modality, trunk, tail)

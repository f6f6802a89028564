"""From a Network back to a PyTorch module."""

import safetensors.torch
import torch
from torch import nn

from openset.encoders.adapted import blank_adapted
from openset.encoders.embedder import Embedder, Pair, blank_backbone
from openset.encoders.network import Network
from openset.encoders.quantization import load_rounded
from openset.encoders.small import SmallTail
from openset.encoders.specs import AdaptedSpec, BackboneSpec, SmallSpec, Spec


def rebuild(network: Network[Spec]) -> nn.Module:
    with torch.device("meta"):  # takes no memory, whatever sizes a model file claims
        claimed = sum(each.numel() for each in _blank(network.spec).parameters())
    if claimed > len(network.weights):
        raise ValueError("its weights are too few for its architecture")
    with torch.random.fork_rng(devices=[]):
        module = _blank(network.spec)
    load_rounded(module, safetensors.torch.load(network.weights))
    return module.eval()


def _blank(spec: Spec) -> nn.Module:
    if isinstance(spec, AdaptedSpec):
        return blank_adapted(spec)
    if isinstance(spec, SmallSpec):
        return SmallTail(spec)
    assert isinstance(spec, BackboneSpec)
    first, *second = (Embedder(blank_backbone(each), each) for each in (spec, spec.partner) if each)
    return Pair(first, *second) if second else first

"""AlexNet, which timm lacks, laid out like timm's VGG and registered as ``alexnet``."""

from typing import Any

import torchvision
from timm.layers import ClassifierHead  # type: ignore[attr-defined]
from timm.models._builder import build_model_with_cfg
from timm.models._registry import generate_default_cfgs, register_model
from timm.models.vgg import ConvMlp
from torch import Tensor, nn

_WIDTH, _CHANNELS, _SIDE = 4096, 256, 6
_DENSE = {"classifier.1": "pre_logits.fc1", "classifier.4": "pre_logits.fc2"}

# timm looks this name up. Its other defaults, 224 px and ImageNet's statistics, are AlexNet's.
default_cfgs = generate_default_cfgs({"alexnet.local": {"classifier": "head.fc"}})


class AlexNet(nn.Module):
    def __init__(self, num_classes: int = 1000, in_chans: int = 3) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.features = torchvision.models.AlexNet(num_classes=1).features
        self.pre_logits = ConvMlp(_CHANNELS, _WIDTH, _SIDE, drop_rate=0)
        self.head = ClassifierHead(_WIDTH, num_classes)

    def get_classifier(self) -> nn.Module:
        classifier: nn.Module = self.head.fc
        return classifier

    def forward_features(self, pixels: Tensor) -> Tensor:
        maps: Tensor = self.features(pixels)
        return maps

    def forward_head(self, maps: Tensor, pre_logits: bool = False) -> Tensor:
        output: Tensor = self.head(self.pre_logits(maps), pre_logits=pre_logits)
        return output


def _from_torchvision(tensors: dict[str, Tensor], model: AlexNet) -> dict[str, Tensor]:
    """Rename torchvision's weights. Its dense layers fc6 and fc7 are convolutions here."""
    shapes, renamed = model.state_dict(), {}
    for name, tensor in tensors.items():
        layer, _, part = name.rpartition(".")
        name = f"{(_DENSE | {'classifier.6': 'head.fc'}).get(layer, layer)}.{part}"
        renamed[name] = tensor.reshape(shapes[name].shape) if layer in _DENSE else tensor
    return renamed


@register_model
def alexnet(pretrained: bool = False, **arguments: Any) -> nn.Module:
    return build_model_with_cfg(
        AlexNet, "alexnet", pretrained, pretrained_filter_fn=_from_torchvision, **arguments
    )

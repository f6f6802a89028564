"""AlexNet, which timm lacks. Importing this module registers it with timm as ``alexnet``."""

from typing import Any

import torchvision
from timm.layers import ClassifierHead  # type: ignore[attr-defined]
from timm.models._builder import build_model_with_cfg
from timm.models._registry import generate_default_cfgs, register_model
from timm.models.vgg import ConvMlp
from torch import Tensor, nn

# The width of the dense layers fc6 and fc7.
_WIDTH = 4096
# The channels and the side of the last convolution's pooled maps, which fc6 takes.
_CHANNELS = 256
_SIDE = 6
# torchvision's names for fc6 and fc7, with the names that they have here.
_DENSE = {"classifier.1": "pre_logits.fc1", "classifier.4": "pre_logits.fc2"}
_RENAMES = _DENSE | {"classifier.6": "head.fc"}

# timm looks for a variable of this name. Its defaults of 224 px and ImageNet's statistics are right
# for AlexNet.
default_cfgs = generate_default_cfgs({"alexnet.local": {"classifier": "head.fc"}})


class AlexNet(nn.Module):
    """torchvision's AlexNet, laid out like timm's VGG so that both can be cut in the same way.

    Parameters
    ----------
    num_classes : int, default=1000
        The number of outputs of the classifier head.
    in_chans : int, default=3
        timm passes this to every network. It is ignored, and pictures must have three channels.
    """

    def __init__(self, num_classes: int = 1000, in_chans: int = 3) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.features = torchvision.models.AlexNet(num_classes=1).features
        self.pre_logits = ConvMlp(_CHANNELS, _WIDTH, _SIDE, drop_rate=0)
        self.head = ClassifierHead(_WIDTH, num_classes)

    def get_classifier(self) -> nn.Module:
        """Give the classifier head, as every timm network does.

        Returns
        -------
        torch.nn.Module
            The layer fc8, which maps 4096 features to logits.
        """
        classifier: nn.Module = self.head.fc
        return classifier

    def forward_features(self, pixels: Tensor) -> Tensor:
        """Run the convolutional layers.

        Parameters
        ----------
        pixels : Tensor of shape (n_samples, 3, size, size)
            Normalised pictures.

        Returns
        -------
        Tensor of shape (n_samples, 256, side, side)
            The last maps. Their side is 6 for pictures of 224 px.
        """
        maps: Tensor = self.features(pixels)
        return maps

    def forward_head(self, maps: Tensor, pre_logits: bool = False) -> Tensor:
        """Run the dense layers.

        Parameters
        ----------
        maps : Tensor of shape (n_samples, 256, side, side)
            The output of ``forward_features``.
        pre_logits : bool, default=False
            Whether to stop before the classifier head.

        Returns
        -------
        Tensor of shape (n_samples, num_classes) or (n_samples, 4096)
            The logits, or with ``pre_logits`` the features of fc7.
        """
        output: Tensor = self.head(self.pre_logits(maps), pre_logits=pre_logits)
        return output


def _from_torchvision(tensors: dict[str, Tensor], model: AlexNet) -> dict[str, Tensor]:
    """Rename torchvision's weights. Its dense layers fc6 and fc7 are convolutions here."""
    expected = model.state_dict()
    renamed = {}
    for name, tensor in tensors.items():
        layer, _, part = name.rpartition(".")
        name = f"{_RENAMES.get(layer, layer)}.{part}"
        renamed[name] = tensor.reshape(expected[name].shape) if layer in _DENSE else tensor
    return renamed


@register_model
def alexnet(pretrained: bool = False, **arguments: Any) -> nn.Module:
    """Build AlexNet. ``timm.create_model("alexnet")`` calls this.

    Parameters
    ----------
    pretrained : bool, default=False
        Whether to load the weights that come with the arguments, which may be in torchvision's
        layout.
    **arguments
        What timm passes on, such as ``num_classes`` and ``pretrained_cfg_overlay``.

    Returns
    -------
    AlexNet
        The network.
    """
    return build_model_with_cfg(
        AlexNet, "alexnet", pretrained, pretrained_filter_fn=_from_torchvision, **arguments
    )

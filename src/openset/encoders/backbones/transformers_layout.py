"""Renaming the weights of a vision transformer from the transformers library's layout to timm's."""

from collections.abc import Callable, Iterable
from typing import Any

# Weights by name, as PyTorch tensors or as NumPy arrays.
Tensors = dict[str, Any]

# Parts of names, and what timm calls them. Each rule is applied to the result of the one before.
_RENAMES = (
    ("embeddings.patch_embeddings.projection", "patch_embed.proj"),
    ("embeddings.position_embeddings", "pos_embed"),
    ("embeddings.cls_token", "cls_token"),
    ("encoder.layer.", "blocks."),
    ("attention.output.dense", "attn.proj"),
    ("intermediate.dense", "mlp.fc1"),
    ("output.dense", "mlp.fc2"),
    ("layer_scale1.lambda1", "ls1.gamma"),
    ("layer_scale2.lambda1", "ls2.gamma"),
    ("layernorm_before", "norm1"),
    ("layernorm_after", "norm2"),
    ("layernorm", "norm"),
    ("classifier", "head"),
)
_QUERY = "attention.attention.query"
# SigLIP has one network for images and one for text, which are called towers. These rules turn the
# image tower's names into timm's, or into names that ``_RENAMES`` and ``to_timm`` then deal with.
_TOWER = "vision_model."
_POOL = "attn_pool."
_TOWER_RENAMES = (
    ("embeddings.patch_embedding", "patch_embed.proj"),
    ("embeddings.position_embedding.weight", "pos_embed"),
    ("encoder.layers.", "blocks."),
    ("self_attn.q_proj", _QUERY),
    ("self_attn.k_proj", "attention.attention.key"),
    ("self_attn.v_proj", "attention.attention.value"),
    ("self_attn.out_proj", "attn.proj"),
    ("layer_norm", "norm"),
    ("post_layernorm", "norm"),
    ("head.probe", "head.latent"),
    ("head.attention.out_proj", "head.proj"),
    ("head.", _POOL),
)


def is_text_tower(name: str) -> bool:
    """Tell whether a weight belongs to SigLIP's network for text, which openset does not use.

    Parameters
    ----------
    name : str
        The weight's name in the safetensors file.

    Returns
    -------
    bool
        True if the weight need not be read.
    """
    return name.startswith("text_model.")


def to_timm(tensors: Tensors, join: Callable[[Any], Any]) -> Tensors:
    """Rename weights to timm's layout, and join each block's query, key and value into one layer.

    Parameters
    ----------
    tensors : dict of str to ndarray or Tensor
        The weights as they lie in the file.
    join : callable
        ``numpy.concatenate`` or ``torch.cat``, whichever suits the tensors.

    Returns
    -------
    dict of str to ndarray or Tensor
        The weights in timm's layout. If they were not in the transformers layout, they are
        unchanged.
    """
    if f"{_TOWER}head.probe" in tensors:
        tensors = _image_tower(tensors)
    if not any(_QUERY in name for name in tensors):
        return tensors
    unprefixed = {name.removeprefix("vit."): tensor for name, tensor in tensors.items()}
    renamed = _rename(unprefixed, _RENAMES)
    for name in [name for name in renamed if _QUERY in name]:
        parts = [renamed.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        renamed[name.replace(_QUERY, "attn.qkv")] = join(parts)
    renamed.pop("embeddings.mask_token", None)
    return renamed


def _image_tower(tensors: Tensors) -> Tensors:
    """Take SigLIP's image tower, and split its pooling layer into the two that timm has."""
    tower = {
        name.removeprefix(_TOWER): tensor
        for name, tensor in tensors.items()
        if name.startswith(_TOWER)
    }
    tower = _rename(tower, _TOWER_RENAMES)
    for part in ("weight", "bias"):
        joined = tower.pop(f"{_POOL}attention.in_proj_{part}")
        width = len(joined) // 3
        tower[f"{_POOL}q.{part}"] = joined[:width]
        tower[f"{_POOL}kv.{part}"] = joined[width:]
    # timm's position embeddings have a batch axis.
    return tower | {"pos_embed": tower["pos_embed"][None]}


def _rename(tensors: Tensors, renames: Iterable[tuple[str, str]]) -> Tensors:
    for old, new in renames:
        tensors = {name.replace(old, new): tensor for name, tensor in tensors.items()}
    return tensors

"""Vision transformers saved by the transformers library, renamed to timm's layout."""

import torch
from torch import Tensor

# Applied in order, each to the result of the one before.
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


def to_timm(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename the tensors to timm's layout. Those in any other layout come back as they are."""
    if not any(_QUERY in name for name in tensors):
        return tensors
    renamed = {}
    for name, tensor in tensors.items():
        name = name.removeprefix("vit.")
        for old, new in _RENAMES:
            name = name.replace(old, new)
        renamed[name] = tensor
    for name in [name for name in renamed if _QUERY in name]:
        parts = [renamed.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        renamed[name.replace(_QUERY, "attn.qkv")] = torch.cat(parts)
    renamed.pop("embeddings.mask_token", None)
    return renamed

"""Vision transformers saved by the transformers library, renamed to timm's layout."""

from collections.abc import Callable, Iterable
from typing import Any

Tensors = dict[str, Any]  # of PyTorch or NumPy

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
# SigLIP's image tower, to the names above or else to timm's.
_TOWER, _POOL = "vision_model.", "attn_pool."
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
    return name.startswith("text_model.")


def to_timm(tensors: Tensors, join: Callable[[Any], Any]) -> Tensors:
    """Rename the tensors to timm's layout. Those in any other layout come back as they are."""
    if f"{_TOWER}head.probe" in tensors:
        tensors = _image_tower(tensors)
    if not any(_QUERY in name for name in tensors):
        return tensors
    renamed = _renamed({name.removeprefix("vit."): v for name, v in tensors.items()}, _RENAMES)
    for name in [name for name in renamed if _QUERY in name]:
        parts = [renamed.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        renamed[name.replace(_QUERY, "attn.qkv")] = join(parts)
    renamed.pop("embeddings.mask_token", None)
    return renamed


def _image_tower(tensors: Tensors) -> Tensors:
    tower = {k.removeprefix(_TOWER): v for k, v in tensors.items() if k.startswith(_TOWER)}
    tower = _renamed(tower, _TOWER_RENAMES)
    for part in ("weight", "bias"):
        joined = tower.pop(f"{_POOL}attention.in_proj_{part}")
        width = len(joined) // 3
        tower[f"{_POOL}q.{part}"], tower[f"{_POOL}kv.{part}"] = joined[:width], joined[width:]
    return tower | {"pos_embed": tower["pos_embed"][None]}


def _renamed(tensors: Tensors, renames: Iterable[tuple[str, str]]) -> Tensors:
    for old, new in renames:
        tensors = {name.replace(old, new): tensor for name, tensor in tensors.items()}
    return tensors

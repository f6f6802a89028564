"""Writing the ONNX graph of a plain vision transformer, node by node, for one image.

Tracing the PyTorch module would take many seconds. It would also compute every token of the last
block, where only the class token is needed.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from openset.base.arrays import Array
from openset.base.graph_builder import GraphBuilder
from openset.encoders.networks import quantization
from openset.encoders.networks.network import OUTPUT
from openset.encoders.networks.specs import MOST_PATCH_WIDTH, BackboneSpec
from openset.encoders.networks.summaries import (
    SUMMARY_COUNT,
    TUNED_COUNT,
    patch_weights,
    summarised_blocks,
)


def depth_of(tensors: Mapping[str, Array]) -> int:
    """Count the blocks of a transformer, each of which has one weight named ``norm1.weight``.

    Parameters
    ----------
    tensors : mapping of str to ndarray
        The weights by name. The backbone's names start with "backbone.". Tuning adds trained copies
        of the last blocks under other names, and those are not counted.

    Returns
    -------
    int
        The number of blocks in the backbone.
    """
    return sum(name.startswith("backbone.") and name.endswith(".norm1.weight") for name in tensors)


def transformer_graph(
    spec: BackboneSpec, tensors: Mapping[str, Array], heads: int, epsilon: float
) -> onnx.ModelProto:
    """Write the ONNX graph of a plain vision transformer.

    Parameters
    ----------
    spec : BackboneSpec
        The size of the picture, and which features the graph gives.
    tensors : mapping of str to ndarray
        The weights as they are stored: named as in ``Embedder``, and quantized already for int8.
    heads : int
        The number of attention heads in each block.
    epsilon : float
        What layer normalisation adds to the variance.

    Returns
    -------
    onnx.ModelProto
        The graph, with the weights that it uses inside. It takes bytes of shape (1, size, size, 3),
        and gives what ``Embedder.forward`` does.
    """
    writer = _Writer(spec, tensors, heads, epsilon)
    g = writer.g
    has_class_token = "backbone.cls_token" in tensors
    # The pooled features stand for the whole picture. If only patches are wanted, the blocks after
    # their last layer are left out.
    needs_pooled = spec.whole or not spec.layers
    depth = depth_of(tensors) if needs_pooled else max(spec.layers)

    tokens_after = [writer.embed_patches()]  # the tokens after 0, 1, 2, ... blocks
    patch_maps = []
    for number in range(1, depth + 1):
        class_only = number == depth and number not in spec.layers and has_class_token
        block = f"backbone.blocks.{number - 1}"
        tokens_after.append(writer.block(tokens_after[-1], block, class_only=class_only))
        if number in spec.layers:
            patch_maps.append(writer.fold(writer.patches(tokens_after[-1])))

    tokens = tokens_after[-1]
    shape = [1, writer.width]
    features = ""
    if needs_pooled and has_class_token:
        features = writer.norm(g.Slice(tokens, [0], [1], [0]), "backbone.norm")
    elif needs_pooled:
        features = writer.attention_pool(writer.norm(tokens, "backbone.norm"), "backbone.attn_pool")
    if spec.summaries:
        vectors = [features, *writer.summaries(tokens_after)]
        vector_count = 1 + SUMMARY_COUNT
        if spec.tuned:
            vectors.append(writer.tuned_branch(tokens_after))
            vector_count += TUNED_COUNT
        shape = [1, writer.width * vector_count]
        features = g.Concat(*vectors, axis=0)
    if patch_maps:
        row_count = writer.side + 1 if spec.whole else writer.side
        shape = [1, row_count, writer.side, min(writer.width, MOST_PATCH_WIDTH)]
        pooled_row = [g.Tile(writer.fold(features), [writer.side, 1])] if spec.whole else []
        features = g.Concat(*pooled_row, g.Mean(*patch_maps), axis=0)
    g.add_alias(g.Reshape(features, shape), OUTPUT)

    used_names = {name for node in g.nodes for name in node.input}
    for name in sorted(used_names & tensors.keys()):
        g.constant(tensors[name], name)
    image = np.uint8, [1, spec.size, spec.size, 3]
    return g.model({spec.input: image}, {OUTPUT: (np.float32, shape)})


class _Writer:
    """The writer of a transformer's layers. Its methods take and return the names of tensors.

    Tokens are a matrix of shape (token_count, width), with any class token in the first row. The
    patches form a grid with ``side`` of them along each edge. Nodes are numbered as they are
    written, so changing their order changes the network's fingerprint.
    """

    def __init__(
        self, spec: BackboneSpec, tensors: Mapping[str, Array], heads: int, epsilon: float
    ) -> None:
        self.g = GraphBuilder()
        self._spec = spec
        self._tensors = tensors
        self._heads = heads
        self._epsilon = epsilon
        _, self.token_count, self.width = tensors["backbone.pos_embed"].shape
        self.side = spec.size // tensors["backbone.patch_embed.proj.weight"].shape[-1]

    def embed_patches(self) -> str:
        """Turn the picture's bytes into the tokens that the first block takes."""
        g = self.g
        spec = self._spec
        side = self.side
        mean, std = (255 * np.array(each, np.float32) for each in (spec.mean, spec.std))
        # The patches do not overlap, so their convolution is a matrix product with a row for each.
        squares = g.Reshape(spec.input, [side, spec.size // side, side, -1, 3])
        squares = g.cast(g.Transpose(squares, perm=[0, 2, 4, 1, 3]), np.float32)
        area = (spec.size // side) ** 2
        rows = g.Reshape(squares, [side**2, -1])
        rows = g.Div(g.Sub(rows, mean.repeat(area)), std.repeat(area))
        layer = "backbone.patch_embed.proj"
        rows = g.Gemm(rows, g.Flatten(f"{layer}.weight"), f"{layer}.bias", transB=1)
        if "backbone.cls_token" in self._tensors:
            rows = g.Concat(g.Flatten("backbone.cls_token"), rows, axis=0)
        return g.Add(rows, g.Flatten("backbone.pos_embed", axis=2))

    def block(self, tokens: str, block: str, *, class_only: bool) -> str:
        """Write one block. With ``class_only``, the output holds the class token alone."""
        g = self.g
        normed = self.norm(tokens, f"{block}.norm1")
        if class_only:
            tokens = g.Slice(tokens, [0], [1], [0])
        attend = self._class_attention if class_only else self._attention
        change = self._linear(attend(normed, f"{block}.attn.qkv"), f"{block}.attn.proj")
        tokens = self._add_residual(tokens, change, f"{block}.ls1.gamma")
        change = self._mlp(self.norm(tokens, f"{block}.norm2"), f"{block}.mlp")
        return self._add_residual(tokens, change, f"{block}.ls2.gamma")

    def attention_pool(self, tokens: str, pool: str) -> str:
        """Let one learned query attend to the tokens, as SigLIP does in place of a class token."""
        g = self.g
        query = self._linear(g.Flatten(f"{pool}.latent"), f"{pool}.q")
        key_weight, value_weight = g.multi_output(2, "Split", f"{pool}.kv.weight", num_outputs=2)
        value_bias = g.multi_output(2, "Split", f"{pool}.kv.bias", num_outputs=2)[1]
        mixed = g.Add(
            self._single_query_attention(query, tokens, key_weight, value_weight), value_bias
        )
        token = self._linear(mixed, f"{pool}.proj")
        return g.Add(token, self._mlp(self.norm(token, f"{pool}.norm"), f"{pool}.mlp"))

    def patches(self, tokens: str) -> str:
        """Take the patches' tokens, without any class token, through the network's final norm."""
        patches = self.g.Slice(tokens, [self.token_count - self.side**2], [self.token_count], [0])
        return self.norm(patches, "backbone.norm")

    def summaries(self, tokens_after: Sequence[str]) -> list[str]:
        """Summarise the patches as ``summary_features`` does, from the tokens after each block."""
        return [
            self.g.Add(
                self._statistics(tokens_after[first]), self._statistics(tokens_after[second])
            )
            for first, second in summarised_blocks(len(tokens_after) - 1)
        ]

    def tuned_branch(self, tokens_after: Sequence[str]) -> str:
        """Run the tuned copies of the last blocks, and pool them as ``tuned_features`` does."""
        g = self.g
        depth = len(tokens_after) - 1
        tokens = tokens_after[depth - self._spec.tuned]
        for number in range(depth - self._spec.tuned, depth):
            tokens = self.block(tokens, f"tuned.{number}", class_only=False)
        class_token = self.norm(g.Slice(tokens, [0], [1], [0]), "backbone.norm")
        means = g.MatMul(patch_weights(self.side), self.patches(tokens))
        return g.LpNormalization(g.Concat(class_token, means, axis=0))

    def _statistics(self, tokens: str) -> str:
        """Compute the patches' two means and their standard deviation, each at unit length."""
        g = self.g
        weights = patch_weights(self.side)
        patches = self.patches(tokens)
        means = g.MatMul(weights, patches)
        gaps = g.Sub(patches, g.Slice(means, [1], [2], [0]))
        deviation = g.Sqrt(g.MatMul(weights[1:], g.Mul(gaps, gaps)))
        return g.LpNormalization(g.Concat(means, deviation, axis=0))

    def fold(self, tokens: str) -> str:
        """Narrow the tokens to ``MOST_PATCH_WIDTH`` as ``patch_features`` does, at unit length."""
        if self.width > MOST_PATCH_WIDTH:
            signs = (-1) ** np.arange(self.width // MOST_PATCH_WIDTH)[:, None]
            folding = np.pad(
                np.kron(signs, np.eye(MOST_PATCH_WIDTH)),
                ((0, self.width % MOST_PATCH_WIDTH), (0, 0)),
            )
            tokens = self.g.MatMul(tokens, folding.astype(np.float32))
        return self.g.LpNormalization(tokens)

    def norm(self, tokens: str, layer: str) -> str:
        weights = f"{layer}.weight", f"{layer}.bias"
        return self.g.LayerNormalization(tokens, *weights, epsilon=self._epsilon)

    def _add_residual(self, tokens: str, change: str, gain: str) -> str:
        """Add a block's change to the tokens, scaled by the weight ``gain`` if there is one."""
        scaled = self.g.Mul(change, gain) if gain in self._tensors else change
        return self.g.Add(tokens, scaled)

    def _linear(self, tokens: str, layer: str) -> str:
        if f"{layer}.{quantization.STEP}" in self._tensors:
            return quantization.write_quantized_linear(self.g, tokens, self.token_count, layer)
        return self.g.Gemm(tokens, f"{layer}.weight", f"{layer}.bias", transB=1)

    def _attention(self, tokens: str, layer: str) -> str:
        """Compute self-attention for all the tokens, up to the block's output projection."""
        g = self.g
        parts = g.Reshape(self._linear(tokens, layer), [self.token_count, 3 * self._heads, -1])
        parts = g.Transpose(parts, perm=[1, 0, 2])
        queries, keys, values = g.multi_output(3, "Split", parts, num_outputs=3)
        weights = self._attention_weights(queries, g.Transpose(keys, perm=[0, 2, 1]))
        mixed = g.Transpose(g.MatMul(weights, values), perm=[1, 0, 2])
        return g.Reshape(mixed, [self.token_count, self.width])

    def _mlp(self, tokens: str, mlp: str) -> str:
        return self._linear(self.g.Gelu(self._linear(tokens, f"{mlp}.fc1")), f"{mlp}.fc2")

    def _class_attention(self, tokens: str, layer: str) -> str:
        """Compute self-attention for the class token alone."""
        g = self.g
        query_weight, key_weight, value_weight = g.multi_output(
            3, "Split", f"{layer}.weight", num_outputs=3
        )
        query_bias, _, value_bias = g.multi_output(3, "Split", f"{layer}.bias", num_outputs=3)
        query = g.Gemm(g.Slice(tokens, [0], [1], [0]), query_weight, query_bias, transB=1)
        return g.Add(
            self._single_query_attention(query, tokens, key_weight, value_weight), value_bias
        )

    def _single_query_attention(
        self, query: str, tokens: str, key_weight: str, value_weight: str
    ) -> str:
        """Attend with one query, without computing any token's key or value.

        For a query q, a weight W and a token x, q (W x) equals (q W) x, which is far cheaper. The
        keys' bias has no effect after the softmax. The caller adds the values' bias.
        """
        g = self.g
        heads = self._heads
        width = self.width
        key_weight = g.Reshape(key_weight, [heads, -1, width])
        value_weight = g.Reshape(value_weight, [heads, -1, width])
        probes = g.Flatten(g.MatMul(g.Reshape(query, [heads, 1, -1]), key_weight))
        mixed = g.MatMul(self._attention_weights(probes, g.Transpose(tokens)), tokens)
        return g.Reshape(g.MatMul(value_weight, g.Unsqueeze(mixed, [2])), [1, width])

    def _attention_weights(self, queries: str, keys: str) -> str:
        scale = (self.width / self._heads) ** -0.5
        return self.g.Softmax(self.g.Mul(self.g.MatMul(queries, keys), scale))

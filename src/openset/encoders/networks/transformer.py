"""The ONNX graph of a plain vision transformer, for one image, with no arithmetic to spare.

Tracing would take many seconds, and would compute every token of the last block.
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
    return sum(name.startswith("backbone.") and name.endswith(".norm1.weight") for name in tensors)


def transformer_graph(
    spec: BackboneSpec, tensors: Mapping[str, Array], heads: int, epsilon: float
) -> onnx.ModelProto:
    """Write the graph, given the network's weights as they are stored."""
    writer, by_token = _Writer(spec, tensors, heads, epsilon), "backbone.cls_token" in tensors
    g, pooling = writer.g, spec.whole or not spec.layers
    depth = depth_of(tensors) if pooling else max(spec.layers)
    after, maps = [writer.embedded()], []  # the tokens after so many blocks
    for number in range(1, depth + 1):
        last = number == depth and number not in spec.layers and by_token
        after.append(writer.block(after[-1], f"backbone.blocks.{number - 1}", class_only=last))
        if number in spec.layers:
            maps.append(writer.folded(writer.patches(after[-1])))
    tokens = after[-1]
    shape, features = [1, writer.width], ""
    if pooling and by_token:
        features = writer.norm(g.Slice(tokens, [0], [1], [0]), "backbone.norm")
    elif pooling:
        features = writer.pooled(writer.norm(tokens, "backbone.norm"), "backbone.attn_pool")
    if spec.summaries:
        vectors = [features, *writer.summaries(after)]
        if spec.tuned:
            vectors.append(writer.tuned_branch(after))
        shape = [1, writer.width * (1 + SUMMARY_COUNT + TUNED_COUNT * bool(spec.tuned))]
        features = g.Concat(*vectors, axis=0)
    if maps:
        shape = [1, writer.side + spec.whole, writer.side, min(writer.width, MOST_PATCH_WIDTH)]
        top = [g.Tile(writer.folded(features), [writer.side, 1])] if spec.whole else []
        features = g.Concat(*top, g.Mean(*maps), axis=0)
    g.call(g.Reshape(features, shape), OUTPUT)
    for name in sorted({name for node in g.nodes for name in node.input} & tensors.keys()):
        g.constant(tensors[name], name)
    image = np.uint8, [1, spec.size, spec.size, 3]
    return g.model({spec.input: image}, {OUTPUT: (np.float32, shape)})


class _Writer:
    """It writes the layers. Tokens are the rows of a matrix, with any class token first."""

    def __init__(
        self, spec: BackboneSpec, tensors: Mapping[str, Array], heads: int, epsilon: float
    ) -> None:
        self.g, self._spec, self._tensors = GraphBuilder(), spec, tensors
        self._heads, self._epsilon = heads, epsilon
        _, self.count, self.width = tensors["backbone.pos_embed"].shape
        self.side = spec.size // tensors["backbone.patch_embed.proj.weight"].shape[-1]

    def embedded(self) -> str:
        g, spec, side = self.g, self._spec, self.side
        mean, std = (255 * np.array(each, np.float32) for each in (spec.mean, spec.std))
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
        g, normed = self.g, self.norm(tokens, f"{block}.norm1")
        if class_only:
            tokens = g.Slice(tokens, [0], [1], [0])
        attend = self._class_attention if class_only else self._attention
        change = self._linear(attend(normed, f"{block}.attn.qkv"), f"{block}.attn.proj")
        tokens = self._added(tokens, change, f"{block}.ls1.gamma")
        change = self._mlp(self.norm(tokens, f"{block}.norm2"), f"{block}.mlp")
        return self._added(tokens, change, f"{block}.ls2.gamma")

    def pooled(self, tokens: str, pool: str) -> str:
        """Let one learned query attend to the tokens, as SigLIP does in place of a class token."""
        g = self.g
        query = self._linear(g.Flatten(f"{pool}.latent"), f"{pool}.q")
        of_key, of_value = g.several(2, "Split", f"{pool}.kv.weight", num_outputs=2)
        value_bias = g.several(2, "Split", f"{pool}.kv.bias", num_outputs=2)[1]
        mixed = g.Add(self._attention_of_one(query, tokens, of_key, of_value), value_bias)
        token = self._linear(mixed, f"{pool}.proj")
        return g.Add(token, self._mlp(self.norm(token, f"{pool}.norm"), f"{pool}.mlp"))

    def patches(self, tokens: str) -> str:
        """Leave out any class token, and put the others through the network's final norm."""
        patches = self.g.Slice(tokens, [self.count - self.side**2], [self.count], [0])
        return self.norm(patches, "backbone.norm")

    def summaries(self, after: Sequence[str]) -> list[str]:
        """Summarise the patches as ``summary_features`` does, from the tokens after each block."""
        return [
            self.g.Add(self._statistics(after[first]), self._statistics(after[second]))
            for first, second in summarised_blocks(len(after) - 1)
        ]

    def tuned_branch(self, after: Sequence[str]) -> str:
        """Run the tuned copies of the last blocks, and pool them as ``tuned_features`` does."""
        g, depth = self.g, len(after) - 1
        tokens = after[depth - self._spec.tuned]
        for number in range(depth - self._spec.tuned, depth):
            tokens = self.block(tokens, f"tuned.{number}", class_only=False)
        class_token = self.norm(g.Slice(tokens, [0], [1], [0]), "backbone.norm")
        means = g.MatMul(patch_weights(self.side), self.patches(tokens))
        return g.LpNormalization(g.Concat(class_token, means, axis=0))

    def _statistics(self, tokens: str) -> str:
        g = self.g
        weights = patch_weights(self.side)
        patches = self.patches(tokens)
        means = g.MatMul(weights, patches)
        gaps = g.Sub(patches, g.Slice(means, [1], [2], [0]))
        deviation = g.Sqrt(g.MatMul(weights[1:], g.Mul(gaps, gaps)))
        return g.LpNormalization(g.Concat(means, deviation, axis=0))

    def folded(self, tokens: str) -> str:
        """Narrow the tokens as ``patch_features`` does, and bring them to unit length."""
        if self.width > MOST_PATCH_WIDTH:
            signs = (-1) ** np.arange(self.width // MOST_PATCH_WIDTH)[:, None]
            fold = np.pad(
                np.kron(signs, np.eye(MOST_PATCH_WIDTH)),
                ((0, self.width % MOST_PATCH_WIDTH), (0, 0)),
            )
            tokens = self.g.MatMul(tokens, fold.astype(np.float32))
        return self.g.LpNormalization(tokens)

    def norm(self, tokens: str, layer: str) -> str:
        weights = f"{layer}.weight", f"{layer}.bias"
        return self.g.LayerNormalization(tokens, *weights, epsilon=self._epsilon)

    def _added(self, tokens: str, change: str, gain: str) -> str:
        scaled = self.g.Mul(change, gain) if gain in self._tensors else change
        return self.g.Add(tokens, scaled)

    def _linear(self, tokens: str, layer: str) -> str:
        if f"{layer}.{quantization.STEP}" in self._tensors:
            return quantization.product(self.g, tokens, self.count, layer)
        return self.g.Gemm(tokens, f"{layer}.weight", f"{layer}.bias", transB=1)

    def _attention(self, tokens: str, layer: str) -> str:
        g = self.g
        parts = g.Reshape(self._linear(tokens, layer), [self.count, 3 * self._heads, -1])
        parts = g.Transpose(parts, perm=[1, 0, 2])
        queries, keys, values = g.several(3, "Split", parts, num_outputs=3)
        weights = self._weights(queries, g.Transpose(keys, perm=[0, 2, 1]))
        mixed = g.Transpose(g.MatMul(weights, values), perm=[1, 0, 2])
        return g.Reshape(mixed, [self.count, self.width])

    def _mlp(self, tokens: str, mlp: str) -> str:
        return self._linear(self.g.Gelu(self._linear(tokens, f"{mlp}.fc1")), f"{mlp}.fc2")

    def _class_attention(self, tokens: str, layer: str) -> str:
        g = self.g
        of_query, of_key, of_value = g.several(3, "Split", f"{layer}.weight", num_outputs=3)
        query_bias, _, value_bias = g.several(3, "Split", f"{layer}.bias", num_outputs=3)
        query = g.Gemm(g.Slice(tokens, [0], [1], [0]), of_query, query_bias, transB=1)
        return g.Add(self._attention_of_one(query, tokens, of_key, of_value), value_bias)

    def _attention_of_one(self, query: str, tokens: str, of_key: str, of_value: str) -> str:
        """With one query, no key or value need be made: q (W x) is (q W) x."""
        g, heads, width = self.g, self._heads, self.width
        of_key, of_value = (g.Reshape(w, [heads, -1, width]) for w in (of_key, of_value))
        probes = g.Flatten(g.MatMul(g.Reshape(query, [heads, 1, -1]), of_key))
        mixed = g.MatMul(self._weights(probes, g.Transpose(tokens)), tokens)
        return g.Reshape(g.MatMul(of_value, g.Unsqueeze(mixed, [2])), [1, width])

    def _weights(self, queries: str, keys: str) -> str:
        scale = (self.width / self._heads) ** -0.5
        return self.g.Softmax(self.g.Mul(self.g.MatMul(queries, keys), scale))

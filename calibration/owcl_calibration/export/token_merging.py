"""An image encoder that merges similar tokens in its later blocks, so that they compute fewer.

The matching is bipartite, as in Bolya et al., "Token Merging: Your ViT But Faster", 2023. Here a
pair is also weighted by the attention that its tokens receive, so those that are read most stay.
"""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from owcl_calibration.export.encoder_graph import EncoderGraph
from owcl_calibration.export.graph import Value
from owcl_calibration.export.transformer import Transformer

# Of the patches, over the second half of the blocks. Merging in the first half loses much more.
_MERGED_FRACTION = 0.6
_MIN_TOKENS = 150  # fewer are too unlike one another, as with --fast
_END = 2**31


def is_possible(model: Transformer, blocks: Sequence[int]) -> bool:
    """Whether the embedding is only the pooled output, of enough tokens."""
    is_pooled = not model.has_class_token and list(blocks) == [model.depth]
    return is_pooled and model.tensors["offset"].shape[1] >= _MIN_TOKENS


class MergingGraph(EncoderGraph):
    def __init__(self, model: Transformer) -> None:
        super().__init__(model, fuse=True)
        self._blocks = [f"blocks.{index}" for index in range(model.depth // 2, model.depth)]
        self._count = model.tensors["offset"].shape[1]  # N
        self._pairs = round(_MERGED_FRACTION * self._count / len(self._blocks))
        self._sizes: Value | None = None  # (batch, N, 1) the patches in each token
        self._attention = ""  # (batch, heads, N, N) of the last block

    def attend(self, name: str, query: Value, key: Value, value: Value) -> Value:
        """A merged token counts as often as it has patches."""
        if not (self._sizes or name in self._blocks):
            return super().attend(name, query, key, value)
        bias = self._sizes and self.op("Reshape", self.op("Log", self._sizes), [0, 1, 1, -1])
        self._attention = self.attention_weights(query, key, bias)
        return self.weighted_values(self._attention, value)

    def mlp(self, name: str, tokens: Value) -> Value:
        if name in self._blocks:
            tokens = self._merge(tokens, self.norm(f"{name}.norm2", tokens))
        return super().mlp(name, tokens)

    def _merge(self, tokens: Value, normed: Value) -> Value:
        """Average the even tokens that cost least into their nearest odd ones."""
        op, pairs = self.op, min(self._pairs, self._count // 2)
        sizes = self._sizes or op("Add", op("Mul", op("Slice", normed, [0], [1], [2]), 0.0), 1.0)
        costs = self._costs(normed, sizes)
        evens = [(self._count + 1) // 2]
        order = op("TopK", op("ReduceMin", costs, [2]), evens, axis=1, largest=0, output=1)
        targets = op("GatherND", op("ArgMin", costs, axis=2), self._cut(order, pairs), batch_dims=1)
        is_target = op("Equal", np.arange(self._count // 2)[:, None], self._transposed(targets))
        assignment = op("Cast", is_target, to=TensorProto.FLOAT)  # (batch, odd, pairs)

        def summed(rows: Value) -> Value:
            even, odd = self._halves(rows)
            even = op("GatherND", even, order, batch_dims=1)
            odd = op("Add", odd, op("MatMul", assignment, self._cut(even, pairs)))
            return op("Concat", op("Slice", even, [pairs], [_END], [1]), odd, axis=1)

        self._sizes, self._count = summed(sizes), self._count - pairs
        return op("Div", summed(op("Mul", tokens, sizes)), self._sizes)

    def _costs(self, normed: Value, sizes: Value) -> Value:
        """(batch, even, odd): the cosine distance times a b / (a + b), for attentions a and b."""
        op = self.op
        by_query = op("ReduceMean", self._attention, [1], keepdims=0)
        received = self._transposed(op("MatMul", self._transposed(sizes), by_query))
        even_inverse, odd_inverse = self._halves(op("Reciprocal", op("Add", received, 1e-6)))
        even, odd = self._halves(op("Div", normed, op("ReduceL2", normed, [2])))
        distances = op("Sub", 1.0, op("MatMul", even, self._transposed(odd)))
        return op("Div", distances, op("Add", even_inverse, self._transposed(odd_inverse)))

    def _halves(self, rows: Value) -> list[Value]:
        return [self.op("Slice", rows, [start], [_END], [1], [2]) for start in (0, 1)]

    def _cut(self, rows: Value, count: int) -> Value:
        return self.op("Slice", rows, [0], [count], [1])

    def _transposed(self, rows: Value) -> Value:
        return self.op("Transpose", rows, perm=[0, 2, 1])

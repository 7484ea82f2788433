"""Fusing the encoder's attention into one ONNX Runtime operator, which is faster on a CPU."""

from typing import Any

import onnx
from onnxscript import rewriter
from onnxscript.rewriter.pattern import RewriteRule

_BY_HEAD, _BY_HEAD_TRANSPOSED = [0, 2, 1, 3], [0, 2, 3, 1]


def fused(graph: onnx.ModelProto, heads: int) -> onnx.ModelProto:
    def split(op: Any, tokens: Any, order: list[int]) -> Any:
        return op.Transpose(op.Reshape(tokens, _allow_other_inputs=True), perm=order)

    def pattern(op: Any, query: Any, key: Any, value: Any) -> Any:
        logits = op.MatMul(split(op, query, _BY_HEAD), split(op, key, _BY_HEAD_TRANSPOSED))
        mixed = op.MatMul(op.Softmax(logits), split(op, value, _BY_HEAD))
        return op.Reshape(op.Transpose(mixed, perm=_BY_HEAD), _allow_other_inputs=True)

    def replacement(op: Any, query: Any, key: Any, value: Any) -> Any:
        return op.MultiHeadAttention(
            query, key, value, num_heads=heads, scale=1.0, _domain="com.microsoft"
        )

    return rewriter.rewrite(graph, [RewriteRule(pattern, replacement)])

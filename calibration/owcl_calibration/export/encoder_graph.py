"""The ONNX graph of a `Transformer`, in the form that runs fastest.

An image encoder takes uint8 images, and cuts patches with a matrix product. Its embedding
concatenates one vector of unit length for each chosen block: the class token after the final norm.
SigLIP has no class token, so it gives its pooled output for the last block, and the mean token for
any other. Where only one token of the last block is read, only that one is computed.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from owcl_calibration.export.graph import Graph, Value, images
from owcl_calibration.export.transformer import ADAPTER_SCALE, Transformer
from owcl_stream.domain.arrays import Floats
from owcl_stream.runtime.bundle import INPUT, TEXT_INPUT, Preprocessing


class EncoderGraph(Graph):
    """`fuse` selects ONNX Runtime's own attention operator, which is faster on a CPU."""

    def __init__(self, model: Transformer, fuse: bool = False) -> None:
        super().__init__()
        self.transformer, self._tensors, self._fuse = model, model.tensors, fuse
        self.layer_inputs: dict[str, Value] = {}  # of the linear layers

    def of_images(self, preprocessing: Preprocessing, blocks: Sequence[int]) -> onnx.ModelProto:
        tokens = self.patches(preprocessing)
        embeddings = self._embed(tokens, blocks)
        if "keys" in self._tensors:
            prompted = self.op("Concat", tokens, self._choose_prompts(embeddings), axis=1)
            embeddings = self._embed(prompted, blocks)
        size = self.transformer.width * len(blocks)
        return self.finish(images(preprocessing.size), embeddings, size)

    def of_text(self) -> onnx.ModelProto:
        """Token ids (batch, length) → embeddings of unit length, read at the last token."""
        depth, offset = self.transformer.depth, self._tensors["offset"]
        words = self.constant("words", self._tensors["words"].astype(np.float16))  # half the size
        tokens = self.op("Cast", self.op("Gather", words, TEXT_INPUT), to=TensorProto.FLOAT)
        tokens = self.op("Add", tokens, offset)
        last = None if "mask" in self._tensors else -1
        for index in range(depth):
            tokens = self.block(f"blocks.{index}", tokens, last if index == depth - 1 else None)
        tokens = tokens if last else self.token(tokens, -1)
        embeddings = self._unit(self.linear("projection", self.norm("norm", tokens)))
        shape = ["batch", offset.shape[1]]
        source = helper.make_tensor_value_info(TEXT_INPUT, TensorProto.INT64, shape)
        return self.finish(source, embeddings, len(self._tensors["projection.weight"]))

    def patches(self, preprocessing: Preprocessing) -> Value:
        size, patch = preprocessing.size, self.transformer.patch
        grid, mean, std = size // patch, np.array(preprocessing.mean), np.array(preprocessing.std)
        # Normalisation is a scale and a shift for each value in one row of pixels.
        rows = self.op("Reshape", self.op("Cast", INPUT, to=TensorProto.FLOAT), [0, size, size * 3])
        rows = self.op("Mul", rows, np.tile(1 / (255 * std), size))
        rows = self.op("Add", rows, np.tile(-mean / std, size))
        patches = self.op("Reshape", rows, [0, grid, patch, grid, patch * 3])
        patches = self.op("Transpose", patches, perm=[0, 1, 3, 2, 4])
        tokens = self.linear("patches", self.op("Reshape", patches, [0, grid**2, patch**2 * 3]))
        if self.transformer.has_class_token:
            # Not a Pad, which ONNX Runtime 1.23 would take from the GPU to the CPU and back.
            tokens = self.op("Concat", self._zeros(tokens), tokens, axis=1)
        return self.op("Add", tokens, self.stored("offset"))

    def _embed(self, tokens: Value, blocks: Sequence[int]) -> Value:
        model, parts = self.transformer, []
        for number in range(1, blocks[-1] + 1):
            only = 0 if model.has_class_token and number == blocks[-1] else None
            tokens = self.block(f"blocks.{number - 1}", tokens, only)
            if number not in blocks:
                continue
            if model.has_class_token:
                parts.append(self.norm("norm", self.token(tokens, 0)))
            elif number == model.depth:
                parts.append(self._pool(tokens))
            else:
                parts.append(self.op("ReduceMean", self.norm("norm", tokens), [1]))
        return self.op("Concat", *map(self._unit, parts), axis=1)

    def block(self, name: str, tokens: Value, only: int | None) -> Value:
        """(batch, tokens, W) → the same; or (batch, 1, W) for the one token at `only`."""
        queried = normed = self.norm(f"{name}.norm1", tokens)
        if only is not None:
            tokens, queried = self.token(tokens, only), self.token(normed, only)
        if f"{name}.prompts" in self._tensors:
            prompts = self.norm(f"{name}.norm1", self.stored(f"{name}.prompts"))
            normed = self.op("Concat", normed, self.op("Add", self._zeros(normed), prompts), axis=1)
        attended = self._attention_layer(name, self.linear(f"{name}.query", queried), normed)
        return self.mlp(name, self.op("Add", tokens, attended))

    def _pool(self, tokens: Value) -> Value:
        normed = self.norm("pool.norm1", tokens)
        query = self.op("Add", self._zeros(normed), self.stored("pool.probe"))
        return self.mlp("pool", self._attention_layer("pool", query, normed))

    def _attention_layer(self, name: str, query: Value, normed: Value) -> Value:
        key, value = self.linear(f"{name}.key", normed), self.linear(f"{name}.value", normed)
        return self.linear(f"{name}.out", self.attend(name, query, key, value))

    def attend(self, name: str, query: Value, key: Value, value: Value) -> Value:
        if self._fuse:
            options = {"num_heads": self.transformer.heads, "scale": 1.0, "domain": "com.microsoft"}
            return self.op("MultiHeadAttention", query, key, value, output=0, **options)
        mask = self.stored("mask") if "mask" in self._tensors else None
        return self.weighted_values(self.attention_weights(query, key, mask), value)

    def attention_weights(self, query: Value, key: Value, bias: Value | None) -> Value:
        """(batch, heads, queries, keys)."""
        logits = self.op("MatMul", self._by_head(query, 0, 2, 1, 3), self._by_head(key, 0, 2, 3, 1))
        return self.op("Softmax", self.op("Add", logits, bias) if bias else logits)

    def weighted_values(self, weights: Value, value: Value) -> Value:
        mixed = self.op("MatMul", weights, self._by_head(value, 0, 2, 1, 3))
        mixed = self.op("Transpose", mixed, perm=[0, 2, 1, 3])
        return self.op("Reshape", mixed, [0, 0, self.transformer.width])

    def _by_head(self, tokens: Value, *order: int) -> Value:
        heads, width = self.transformer.heads, self.transformer.width
        split = self.op("Reshape", tokens, [0, 0, heads, width // heads])
        return self.op("Transpose", split, perm=order)

    def mlp(self, name: str, tokens: Value) -> Value:
        hidden = self.linear(f"{name}.up", self.norm(f"{name}.norm2", tokens))
        if self.transformer.gelu == "sigmoid":
            hidden = self.op("Mul", hidden, self.op("Sigmoid", self.op("Mul", hidden, 1.702)))
        else:
            hidden = self.op("Gelu", hidden, approximate=self.transformer.gelu)
        change = self.linear(f"{name}.down", self.op("Mul", hidden, self.stored(f"{name}.gain")))
        if f"{name}.adapter.up.weight" in self._tensors:
            hidden = self.op("Relu", self.linear(f"{name}.adapter.down", tokens))
            adapted = self.op("Mul", self.linear(f"{name}.adapter.up", hidden), ADAPTER_SCALE)
            change = self.op("Add", change, adapted)
        return self.op("Add", tokens, change)

    def _choose_prompts(self, queries: Value) -> Value:
        """The tokens of the prompts with the nearest keys. It has no MatMul, which int8 rounds."""
        keys: Floats = self._tensors["keys"]
        directions = keys / np.linalg.norm(keys, axis=1, keepdims=True)
        products = self.op("Mul", self.op("Unsqueeze", queries, [1]), directions)
        cosines = self.op("ReduceSum", products, [2], keepdims=0)
        nearest = self.op("TopK", cosines, [self.transformer.top_k], output=1)
        prompts = self.op("Gather", self.stored("prompts"), nearest)
        return self.op("Reshape", prompts, [0, -1, self.transformer.width])

    def linear(self, name: str, inputs: Value) -> Value:
        self.layer_inputs[name] = inputs
        weight = self.constant(f"{name}.weight", self._tensors[f"{name}.weight"].T)
        outputs = self.op("MatMul", inputs, weight)
        has_bias = f"{name}.bias" in self._tensors
        return self.op("Add", outputs, self.stored(f"{name}.bias")) if has_bias else outputs

    def norm(self, name: str, tokens: Value) -> Value:
        parameters = self.stored(f"{name}.weight"), self.stored(f"{name}.bias")
        return self.op("LayerNormalization", tokens, *parameters, epsilon=self.transformer.epsilon)

    def _unit(self, token: Value) -> Value:
        """(batch, 1, W) → (batch, W), at unit length."""
        vector = self.op("Flatten", token)
        return self.op("Div", vector, self.op("ReduceL2", vector, [1]))

    def token(self, tokens: Value, index: int) -> Value:
        return self.op("Gather", tokens, [index], axis=1)

    def _zeros(self, tokens: Value) -> Value:
        """(batch, 1, W). Adding a constant to it repeats the constant for each image."""
        return self.op("Mul", self.token(tokens, 0), 0.0)

    def stored(self, name: str) -> Value:
        return self.constant(name, self._tensors[name])

"""ModernBERT as a quantised ONNX graph: the token rows of one text in, its first position's vector out."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from skillsearch.storage.arrays import Array

MAX_TOKENS = 512
BLOCK = 128
CONTRIB = "com.microsoft"


def build_graph(config: Mapping[str, Any], weight: Callable[[str], Array]) -> bytes:
    return _Builder(config, weight).model()


class _Builder:
    def __init__(self, config: Mapping[str, Any], weight: Callable[[str], Array]) -> None:
        self._config, self._weight = config, weight
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def model(self) -> bytes:
        config = self._config
        width, layers = config["hidden_size"], config["num_hidden_layers"]
        rotations = {kind: self._rotation(config[f"{kind}_rope_theta"]) for kind in ("global", "local")}
        start = self._constant(np.array([0]))
        hidden = self._norm("rows", "embeddings.norm")
        for number in range(layers):
            layer = f"layers.{number}"
            is_global = number % config["global_attn_every_n_layers"] == 0
            rotation, mask = (rotations["global"], "") if is_global else (rotations["local"], "window")
            normed = self._norm(hidden, f"{layer}.attn_norm") if number else hidden
            query, key, value = (self._linear(normed, part) for part in np.split(self._weight(f"{layer}.attn.Wqkv"), 3))
            query, key = (self._op("RotaryEmbedding", part, start, *rotation, domain=CONTRIB) for part in (query, key))
            heads = config["num_attention_heads"]
            attended = self._op("MultiHeadAttention", query, key, value, "", "", mask, domain=CONTRIB, num_heads=heads)
            if number == layers - 1:
                first = self._constant(np.array([0]))
                hidden, attended = (self._op("Gather", part, first, axis=1) for part in (hidden, attended))
            hidden = self._op("Add", hidden, self._linear(attended, self._weight(f"{layer}.attn.Wo")))
            normed = self._norm(hidden, f"{layer}.mlp_norm")
            signal, gate = (self._linear(normed, part) for part in np.split(self._weight(f"{layer}.mlp.Wi"), 2))
            gated = self._op("Mul", self._op("QuickGelu", signal, domain=CONTRIB, alpha=1.0), gate)
            hidden = self._op("Add", hidden, self._blockwise_linear(gated, self._weight(f"{layer}.mlp.Wo")))
        output = self._norm(hidden, "final_norm")
        describe = helper.make_tensor_value_info
        inputs = [
            describe("rows", TensorProto.FLOAT, [1, "tokens", width]),
            describe("window", TensorProto.FLOAT, [1, 1, "tokens", "tokens"]),
        ]
        graph = helper.make_graph(
            self._nodes, "encoder", inputs, [describe(output, TensorProto.FLOAT, [1, 1, width])], self._constants
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(CONTRIB, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()

    def _op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def _constant(self, value: Array) -> str:
        self._constants.append(numpy_helper.from_array(value, f"c{len(self._constants)}"))
        return self._constants[-1].name

    def _norm(self, source: str, name: str) -> str:
        return self._op(
            "LayerNormalization", source, self._constant(self._weight(name)), epsilon=self._config["norm_eps"]
        )

    def _rotation(self, theta: float) -> list[str]:
        size = self._config["hidden_size"] // self._config["num_attention_heads"]
        angles = np.outer(np.arange(MAX_TOKENS), theta ** -(np.arange(0, size, 2) / size))
        return [self._constant(turn(angles).astype(np.float32)) for turn in (np.cos, np.sin)]

    def _linear(self, source: str, matrix: Array) -> str:
        levels, scales = quantise(matrix, 63)
        return self._op(
            "DynamicQuantizeMatMul", source, self._constant(levels.T), self._constant(scales), domain=CONTRIB
        )

    def _blockwise_linear(self, source: str, matrix: Array) -> str:
        outputs, inputs = matrix.shape
        levels, scales = quantise(matrix.reshape(outputs, -1, BLOCK), 127)
        constants = self._constant(levels.view(np.uint8) ^ 128), self._constant(scales)
        settings = {"K": inputs, "N": outputs, "bits": 8, "block_size": BLOCK, "accuracy_level": 4}
        return self._op("MatMulNBits", source, *constants, domain=CONTRIB, **settings)


def quantise(values: Array, top: int) -> tuple[Array, Array]:
    """Whole numbers within ±`top`, and the scale of each run along the last axis."""
    scales = np.maximum(np.abs(values).max(axis=-1) / top, np.float32(1e-12))
    return np.rint(values / scales[..., None]).astype(np.int8), scales

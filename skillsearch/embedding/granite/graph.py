"""ModernBERT as a quantised ONNX graph: the token rows of one text in, its first position's unit vector out.

One text a run, because activations are quantised over the whole input: a batch would change its members' vectors.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, StringStringEntryProto, TensorProto, helper, numpy_helper

from skillsearch._util.arrays import Array
from skillsearch.embedding.granite.model_cache import MAX_TOKENS, WEIGHTS

BLOCK = 128
EXTERNAL_FROM = 1 << 16  # bytes; the runtime maps each such constant in turn, so it never holds them all twice
PAGE = 1 << 12
CONTRIB = "com.microsoft"
MASKED = -1e4


def quantise(values: Array, top: int) -> tuple[Array, Array]:
    """Whole numbers within ±`top`, and the scale of each run along the last axis."""
    scales = np.maximum(np.abs(values).max(axis=-1) / top, np.float32(1e-12))
    return np.rint(values / scales[..., None]).astype(np.int8), scales


def build_graph(
    config: Mapping[str, Any], weight: Callable[[str], Array], layers: Sequence[int], spiky: Container[int]
) -> tuple[bytes, bytes]:
    """The graph and its file of weights. `spiky` layers have a few huge activations, which need the slower kernel."""
    graph = _Graph(config, weight)
    start = graph.constant(np.array([0]))
    rotations = {kind: graph.rotation(config[f"{kind}_rope_theta"]) for kind in ("global", "local")}
    window = graph.window("levels", config["local_attention"] // 2)
    heads = dict.fromkeys(["q_num_heads", "kv_num_heads"], config["num_attention_heads"])

    hidden = graph.norm(graph.op("Mul", graph.op("Cast", "levels", to=TensorProto.FLOAT), "scales"), "embeddings.norm")
    for number in layers:
        layer = f"layers.{number}"
        kind = "local" if number % config["global_attn_every_n_layers"] else "global"
        asking = normed = graph.norm(hidden, f"{layer}.attn_norm") if number else hidden
        if number == layers[-1]:  # from here on only the first position matters
            hidden, asking = (graph.op("Gather", part, start, axis=1) for part in (hidden, normed))
            window = graph.op("Gather", window, start, axis=0)
        query, key, value = map(graph.linear, (asking, normed, normed), np.split(weight(f"{layer}.attn.Wqkv"), 3))
        query, key = (
            graph.op("RotaryEmbedding", part, start, *rotations[kind], domain=CONTRIB) for part in (query, key)
        )
        attended = graph.op("Attention", query, key, value, window if kind == "local" else "", **heads)
        hidden = graph.op("Add", hidden, graph.linear(attended, weight(f"{layer}.attn.Wo")))

        normed = graph.norm(hidden, f"{layer}.mlp_norm")
        signal, gate = (graph.linear(normed, part) for part in np.split(weight(f"{layer}.mlp.Wi"), 2))
        gated = graph.op("Mul", graph.op("QuickGelu", signal, domain=CONTRIB, alpha=1.0), gate)  # at 1 this is SiLU
        project = graph.blockwise_linear if number in spiky else graph.linear
        hidden = graph.op("Add", hidden, project(gated, weight(f"{layer}.mlp.Wo")))
    vector = graph.norm(hidden, "final_norm")
    return graph.finish(graph.op("Div", vector, graph.op("ReduceL2", vector)))


class _Graph:
    """Each method adds nodes or constants, and returns the name of its result."""

    def __init__(self, config: Mapping[str, Any], weight: Callable[[str], Array]) -> None:
        self._config, self._weight = config, weight
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._external = bytearray()

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def constant(self, value: Array) -> str:
        tensor = numpy_helper.from_array(value, f"c{len(self._constants)}")
        if value.nbytes >= EXTERNAL_FROM:
            place = {"location": WEIGHTS, "offset": len(self._external), "length": value.nbytes}
            self._external += tensor.raw_data + bytes(-value.nbytes % PAGE)
            tensor.ClearField("raw_data")
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.extend(StringStringEntryProto(key=key, value=str(at)) for key, at in place.items())
        self._constants.append(tensor)
        return tensor.name

    def norm(self, source: str, name: str) -> str:
        return self.op(
            "LayerNormalization", source, self.constant(self._weight(name)), epsilon=self._config["norm_eps"]
        )

    def rotation(self, theta: float) -> list[str]:
        size = self._config["hidden_size"] // self._config["num_attention_heads"]
        angles = np.outer(np.arange(MAX_TOKENS), theta ** -(np.arange(0, size, 2) / size))
        return [self.constant(turn(angles).astype(np.float32)) for turn in (np.cos, np.sin)]

    def window(self, tokens: str, reach: int) -> str:
        """The mask that lets each token see `reach` tokens either side."""
        positions = np.arange(MAX_TOKENS)
        whole = np.where(abs(positions[:, None] - positions) > reach, np.float32(MASKED), np.float32(0))
        count = self.op("Shape", tokens, start=1, end=2)
        corner = self.op("Concat", count, count, axis=0)
        return self.op("Slice", self.constant(whole), self.constant(np.array([0, 0])), corner)

    def linear(self, source: str, matrix: Array) -> str:
        levels, scales = quantise(matrix, 63)  # with 8 bits, sums saturate on CPUs that lack VNNI
        return self.op("DynamicQuantizeMatMul", source, self.constant(levels.T), self.constant(scales), domain=CONTRIB)

    def blockwise_linear(self, source: str, matrix: Array) -> str:
        outputs, inputs = matrix.shape
        levels, scales = quantise(matrix.reshape(outputs, -1, BLOCK), 127)
        constants = self.constant(levels.view(np.uint8) ^ 128), self.constant(scales)
        shape = {"K": inputs, "N": outputs, "bits": 8, "block_size": BLOCK}
        return self.op("MatMulNBits", source, *constants, domain=CONTRIB, accuracy_level=4, **shape)

    def finish(self, output: str) -> tuple[bytes, bytes]:
        describe, width = helper.make_tensor_value_info, self._config["hidden_size"]
        inputs = [
            describe("levels", TensorProto.INT8, [1, "tokens", width]),
            describe("scales", TensorProto.FLOAT, ["tokens", 1]),
        ]
        outputs = [describe(output, TensorProto.FLOAT, [1, 1, width])]
        graph = helper.make_graph(self._nodes, "encoder", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid(CONTRIB, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString(), bytes(self._external)

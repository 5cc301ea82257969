"""ModernBERT as a quantised ONNX graph: the token rows of one text in, its first position's unit vector out.

A run takes one text, because activations are quantised over the whole input: a batch would change its members' vectors.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xxhash
from onnx import NodeProto, StringStringEntryProto, TensorProto, helper, numpy_helper

from skillsearch._util.arrays import Array
from skillsearch.embedding.granite import pinned
from skillsearch.embedding.granite.encoder import WEIGHTS_FILE

CONTRIB = "com.microsoft"
MASKED = -1e4
OUTLIER_SCALE = 256


def quantise(values: Array, top: int) -> tuple[Array, Array]:
    """Each row as whole numbers within ±`top`, and its scale."""
    scales = np.maximum(np.abs(values).max(axis=-1) / top, np.float32(1e-12))
    return np.rint(values / scales[..., None]).astype(np.int8), scales


@dataclass
class GraphBuilder:
    """Builds graphs that share one file of `weights`. Each private method adds nodes and names their result."""

    config: Mapping[str, Any]
    tuned: Callable[[str], Array]  # a weight by its name
    layers: Sequence[int]
    weights: bytearray = field(default_factory=bytearray)
    matrices: dict[str, tuple[int, ...]] = field(default_factory=dict)  # each one's offset in `weights`, and shape

    def build(self, fixed: Array | None = None, *, probe: bool = False) -> bytes:
        """A serialised graph.

        With `probe`, it gives each layer's attention keys and values, in turn, in place of the vector.

        `fixed` holds those of a query's fixed prompt and end mark. The graph then takes the text without these tokens,
        which is a sixth less work for a short query. It has no local window, so it is for texts that fit within one.
        """
        self._nodes: list[NodeProto] = []
        self._constants: dict[str, TensorProto] = {}
        heads = self.config["num_attention_heads"]
        first = self._constant(np.array([0]))
        # The fixed prompt's keys are put before the start mark's, but keep their positions after it.
        prompt = 0 if fixed is None else fixed.shape[2] - 1
        positions = np.r_[1 : prompt + 1, 0, prompt + 1 : pinned.DOCUMENT_TOKENS]
        window = self._window() if fixed is None else ""
        keys_and_values: list[str] = []

        hidden = self._norm(self._op("Cast", "tokens", to=TensorProto.FLOAT), "embeddings.norm")
        for number in self.layers:
            layer = f"layers.{number}"
            kind = "local" if number % self.config["global_attn_every_n_layers"] else "global"
            normed = self._norm(hidden, f"{layer}.attn_norm") if number else hidden
            query, key, value = self._split(self._linear(normed, self.tuned(f"{layer}.attn.Wqkv")), 3)
            if number == self.layers[-1]:  # from here on only the first position matters
                hidden = self._op("Gather", hidden, first, axis=1)
                query = self._op("Gather", query, first, axis=1)
                if window:
                    window = self._op("Gather", window, first, axis=0)
            if fixed is not None:
                key = self._between(key, fixed[len(keys_and_values)])
                value = self._between(value, fixed[len(keys_and_values) + 1])
            keys_and_values += [key, value]
            query = self._rotate(query, positions[prompt:], kind)
            key = self._rotate(key, positions, kind)
            mask = window if kind == "local" else ""
            attended = self._op("Attention", query, key, value, mask, q_num_heads=heads, kv_num_heads=heads)
            hidden = self._op("Add", hidden, self._linear(attended, self.tuned(f"{layer}.attn.Wo")))
            hidden = self._op("Add", hidden, self._feed_forward(self._norm(hidden, f"{layer}.mlp_norm"), number))
        vector = self._norm(hidden, "final_norm")
        return self._serialise(keys_and_values if probe else [self._op("Div", vector, self._op("ReduceL2", vector))])

    def _feed_forward(self, source: str, number: int) -> str:
        signal, gate = np.split(self.tuned(f"layers.{number}.mlp.Wi"), 2)
        output = self.tuned(f"layers.{number}.mlp.Wo")
        outliers = pinned.OUTLIERS.get(number, [])
        # An outlier would leave the other neurons a few of the 256 levels. So it is scaled down and projected apart.
        gate[outliers] /= OUTLIER_SCALE
        outlier_output = output[:, outliers].T * OUTLIER_SCALE
        output[:, outliers] = 0
        silu = self._op("QuickGelu", self._linear(source, signal), domain=CONTRIB, alpha=1.0)
        gated = self._op("Mul", silu, self._linear(source, gate))
        result = self._linear(gated, output)
        if not outliers:
            return result
        apart = self._op("Gather", gated, self._constant(np.array(outliers)), axis=2)
        return self._op("Add", result, self._op("MatMul", apart, self._constant(outlier_output)))

    def _linear(self, source: str, matrix: Array) -> str:
        levels, scales = quantise(matrix, 63)  # with 8 bits, sums saturate on CPUs that lack VNNI
        constants = self._constant(levels.T), self._constant(scales)
        return self._op("DynamicQuantizeMatMul", source, *constants, domain=CONTRIB)

    def _norm(self, source: str, name: str) -> str:
        gain = self._constant(self.tuned(name))
        return self._op("LayerNormalization", source, gain, epsilon=self.config["norm_eps"])

    def _between(self, source: str, fixed: Array) -> str:
        return self._op("Concat", self._constant(fixed[:, :-1]), source, self._constant(fixed[:, -1:]), axis=1)

    def _rotate(self, source: str, positions: Array, kind: str) -> str:
        size = self.config["hidden_size"] // self.config["num_attention_heads"]
        angles = np.outer(positions, self.config[f"{kind}_rope_theta"] ** -(np.arange(0, size, 2) / size))
        tables = [self._constant(function(angles).astype(np.float32)) for function in (np.cos, np.sin)]
        return self._op("RotaryEmbedding", source, self._constant(np.array([0])), *tables, domain=CONTRIB)

    def _window(self) -> str:
        """The mask of a local layer, which lets each token see half a window either side."""
        positions = np.arange(pinned.DOCUMENT_TOKENS)
        is_far = abs(positions[:, None] - positions) > self.config["local_attention"] // 2
        whole = self._constant(np.where(is_far, np.float32(MASKED), np.float32(0)))
        count = self._op("Shape", "tokens", start=1, end=2)
        return self._op("Slice", whole, self._constant(np.array([0, 0])), self._op("Concat", count, count, axis=0))

    def _split(self, source: str, count: int) -> list[str]:
        outputs = [f"n{len(self._nodes)}.{part}" for part in range(count)]
        self._nodes.append(helper.make_node("Split", [source], outputs, axis=2, num_outputs=count))
        return outputs

    def _op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def _constant(self, value: Array) -> str:
        name = xxhash.xxh3_64_hexdigest(repr(value.shape).encode() + value.tobytes())  # equal values are stored once
        tensor = numpy_helper.from_array(value, name)
        self._constants[name] = tensor
        if value.dtype == np.int8:  # the runtime maps a constant in a file, where it would copy one in the graph
            offset = self.matrices.setdefault(name, (len(self.weights), *value.shape))[0]
            if offset == len(self.weights):
                self.weights += tensor.raw_data
            tensor.ClearField("raw_data")
            tensor.data_location = TensorProto.EXTERNAL
            place = {"location": WEIGHTS_FILE, "offset": offset, "length": value.nbytes}
            tensor.external_data.extend(StringStringEntryProto(key=key, value=str(at)) for key, at in place.items())
        return name

    def _serialise(self, outputs: list[str]) -> bytes:
        width = self.config["hidden_size"]
        inputs = [helper.make_tensor_value_info("tokens", TensorProto.INT8, [1, "length", width])]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None, width]) for name in outputs]
        graph = helper.make_graph(self._nodes, "encoder", inputs, results, list(self._constants.values()))
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid(CONTRIB, 1)]
        serialised: bytes = helper.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString()
        return serialised

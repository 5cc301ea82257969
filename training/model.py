"""A ModernBERT with a low-rank adapter, which gives the unit vector of each text's first token."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from transformers import AutoModel, AutoTokenizer

from skillsearch.embedding.granite.pinned import DOCUMENT_TOKENS, QUERY_PROMPT, QUERY_TOKENS

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def merge_adapter(model: nn.Module, adapter: Path) -> nn.Module:
    """Add an adapter to the weights of a ModernBERT, and drop the layers that it does not keep."""
    changes = {key: torch.from_numpy(value) for key, value in np.load(adapter).items()}
    for key, weight in model.state_dict().items():
        name = key.removesuffix(".weight")
        if name in changes:
            weight += changes[name].float()
        elif f"{name}:A" in changes:
            weight += changes[f"{name}:B"].float() @ changes[f"{name}:A"].float()
    model.layers = nn.ModuleList(model.layers[number] for number in changes["layers"])
    return model


class LowRank(nn.Module):
    def __init__(self, weight: Tensor, rank: int) -> None:
        super().__init__()
        self.A = nn.Parameter(torch.randn(rank, weight.shape[1]) * weight.shape[1] ** -0.5)
        self.B = nn.Parameter(torch.zeros(weight.shape[0], rank))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.B @ self.A


class Offset(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.offset = nn.Parameter(torch.zeros_like(weight))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.offset


class Encoder(nn.Module):
    """The published model with only `layers`, or all. With a `rank`, its matrices and norms can be trained."""

    def __init__(self, source: str, rank: int = 0, layers: Sequence[int] | None = None) -> None:
        super().__init__()
        self.tokenizer = AutoTokenizer.from_pretrained(source)
        self.model = AutoModel.from_pretrained(source, dtype=torch.float32).requires_grad_(False)
        self.layers = list(layers or range(len(self.model.layers)))
        self.adapter: dict[str, nn.Parameter] = {}  # under the keys of adapter.npz
        if rank:
            self._add_adapter(rank)
        self.model.layers = nn.ModuleList(self.model.layers[number] for number in self.layers)
        self.to(DEVICE).eval()

    def queries(self, texts: Sequence[str]) -> Tensor:
        return self._embed([QUERY_PROMPT + text for text in texts], QUERY_TOKENS)

    def documents(self, texts: Sequence[str]) -> Tensor:
        return self._embed(list(texts), DOCUMENT_TOKENS)

    @torch.no_grad()
    def average(self, adapters: Sequence[Mapping[str, Tensor]], gain: float) -> None:
        """Become `gain` times the mean of these adapters, whose ranks add up to this one's."""
        for key, parameter in self.adapter.items():
            parts = [adapter[key] for adapter in adapters]
            if key.endswith(":A"):
                parameter.copy_(torch.cat(parts))
            elif key.endswith(":B"):
                parameter.copy_(torch.cat(parts, dim=1) * gain / len(parts))
            else:
                parameter.copy_(sum(parts) * gain / len(parts))

    def _add_adapter(self, rank: int) -> None:
        for name, module in list(self.model.named_modules()):
            if name.startswith("layers.") and int(name.split(".")[1]) not in self.layers:
                continue
            if isinstance(module, nn.Linear):
                change = LowRank(module.weight, rank)
                self.adapter[f"{name}:A"] = change.A
                self.adapter[f"{name}:B"] = change.B
            elif isinstance(module, nn.LayerNorm):
                change = Offset(module.weight)
                self.adapter[name] = change.offset
            else:
                continue
            parametrize.register_parametrization(module, "weight", change)

    def _embed(self, texts: list[str], budget: int) -> Tensor:
        tokens = self.tokenizer(texts, padding=True, truncation=True, max_length=budget, return_tensors="pt").to(DEVICE)
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            hidden = self.model(tokens.input_ids, tokens.attention_mask).last_hidden_state
        return nn.functional.normalize(hidden[:, 0].float(), dim=1)

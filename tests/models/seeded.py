"""Seven architectures with seeded weights, for machines that can download nothing.

Each comes at its published size, and as a miniature that has the same operators. The frameworks take
seconds to import, so each function imports its own: a warm cache needs none.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tests.models import inputs, zoo
from tests.models.exports import calibrated
from tests.models.inputs import Feeds

MINIATURE = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}
WORDS = 1000


def resnet(full: bool) -> Any:
    from transformers import ResNetConfig, ResNetForImageClassification

    small = ResNetConfig(embedding_size=8, hidden_sizes=[16, 32, 32, 64], depths=[1, 1, 1, 1], num_labels=10)
    return calibrated(ResNetForImageClassification(ResNetConfig(num_labels=1000) if full else small))


def mobilenet(full: bool) -> Any:
    from torchvision import models

    return calibrated(models.mobilenet_v3_large() if full else models.mobilenet_v3_small(width_mult=0.25))


def bert(full: bool) -> Any:
    from transformers import BertConfig, BertModel

    return BertModel(
        BertConfig() if full else BertConfig(vocab_size=WORDS, intermediate_size=64, **MINIATURE)
    )


def minilm(full: bool) -> Any:
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
    return BertModel(BertConfig(**sizes)) if full else bert(full)


def whisper(full: bool) -> Any:
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    small = {"d_model": 32, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 64}
    return WhisperEncoder(WhisperConfig() if full else WhisperConfig(max_source_positions=20, **small))


def vit(full: bool) -> Any:
    from transformers import ViTConfig, ViTForImageClassification

    sizes = {} if full else {"image_size": 32, "patch_size": 8, "intermediate_size": 64, **MINIATURE}
    return ViTForImageClassification(ViTConfig(num_labels=1000, **sizes))


def gpt2(full: bool) -> Any:
    from transformers import GPT2Config, GPT2LMHeadModel

    return GPT2LMHeadModel(
        GPT2Config() if full else GPT2Config(vocab_size=WORDS, bos_token_id=0, eos_token_id=0, **MINIATURE)
    )


def decode(network: Any, ids: Any, mask: Any, *past: Any) -> tuple[Any, ...]:
    from transformers import DynamicCache

    cache = DynamicCache()
    for layer in range(len(past) // 2):
        cache.update(past[2 * layer], past[2 * layer + 1], layer)
    logits = network(input_ids=ids, attention_mask=mask, past_key_values=cache).logits
    return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def images(full: bool, batch: int, _length: int) -> Feeds:
    return inputs.images(batch, 224 if full else 32)


def spectra(full: bool, batch: int, _length: int) -> Feeds:
    return {"features": inputs.normal(batch, 80, 3000 if full else 40)}


def words(_full: bool, batch: int, length: int) -> Feeds:
    feeds = inputs.tokens(batch, length)
    return feeds | {"input_ids": feeds["input_ids"] % WORDS}


def words_and_cache(full: bool, batch: int, length: int, fresh: int = 1) -> Feeds:
    """`length` counts the cached tokens and the fresh ones."""
    layers, heads, size = (12, 12, 64) if full else (2, 2, 16)
    feeds = words(full, batch, length)
    past = inputs.normal(2 * layers, batch, heads, length - fresh, size)
    return (
        feeds
        | {"input_ids": feeds["input_ids"][:, :fresh].copy()}
        | {f"past_{i}": p for i, p in enumerate(past)}
    )


@dataclass(frozen=True)
class Seeded:
    build: Callable[[bool], Any]
    call: Callable[..., tuple[Any, ...]]
    """Runs the network on plain tensors."""
    make_inputs: Callable[[bool, int, int], Feeds]
    exporter: str
    full: bool = False
    half: bool = False

    def inputs(self, batch: int = 1, length: int = 128) -> Feeds:
        return self.typed(self.make_inputs(self.full, batch, length))

    def typed(self, feeds: Feeds) -> Feeds:
        return {
            k: v.astype(np.float16) if self.half and v.dtype == np.float32 else v for k, v in feeds.items()
        }

    def module(self) -> Any:
        import torch

        torch.manual_seed(0)
        network, call = self.build(self.full), self.call

        class Plain(torch.nn.Module):  # type: ignore[misc]
            def __init__(self) -> None:
                super().__init__()
                self.network = network

            def forward(self, *tensors: Any) -> tuple[Any, ...]:
                return call(self.network, *tensors)

        return Plain().eval().to(torch.float16 if self.half else torch.float32)

    def export(self, path: Path) -> None:
        import torch

        # Exporters take a dimension of 1 for a constant.
        decodes = self.call is decode
        example = self.typed(words_and_cache(self.full, 2, 8, 3)) if decodes else self.inputs(2, 8)
        free = {name: {0: "batch", 1: name} if x.ndim == 2 else {0: "batch"} for name, x in example.items()}
        free |= {name: {0: "batch", 2: "past"} for name in example if name.startswith("past")}
        dynamo = self.exporter == "dynamo"
        shapes = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in free.values())
        torch.onnx.export(
            self.module(),
            tuple(map(torch.from_numpy, example.values())),
            path,
            input_names=list(example),
            dynamo=dynamo,
            dynamic_shapes=(shapes,) if dynamo else None,
            dynamic_axes=None if dynamo else free,
            external_data=False,
            verbose=False,
        )

    def path(self) -> Path:
        size, dtype = "full" if self.full else "miniature", "float16" if self.half else "float32"
        return zoo.cached(f"seeded-{self.build.__name__}-{size}-{dtype}-{self.exporter}", self.export)


MODELS = {
    "resnet": Seeded(resnet, lambda network, x: (network(x).logits,), images, "torchscript"),
    "mobilenet": Seeded(mobilenet, lambda network, x: (network(x),), images, "torchscript"),
    "bert": Seeded(bert, lambda network, ids, mask: network(ids, mask).to_tuple(), words, "torchscript"),
    "minilm": Seeded(minilm, lambda network, ids, mask: network(ids, mask).to_tuple(), words, "dynamo"),
    "whisper": Seeded(whisper, lambda network, x: (network(x).last_hidden_state,), spectra, "dynamo"),
    "vit": Seeded(vit, lambda network, x: (network(x).logits,), images, "dynamo"),
    "gpt2": Seeded(gpt2, decode, words_and_cache, "dynamo"),
}


def variant(name: str, *, full: bool = False, half: bool = False) -> Seeded:
    # The older exporter's float16 attention mixes types, which ONNX forbids.
    exporter = "dynamo" if half and name == "bert" else MODELS[name].exporter
    return replace(MODELS[name], exporter=exporter, full=full, half=half)

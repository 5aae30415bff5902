"""What `./dev bench` times. To add a case, add a row to SUITE or EXTRAS."""

import random
from dataclasses import dataclass
from typing import Literal

from tests.benchmarks.workloads import Changing, Decoding, Repeated, Workload
from tests.models import zoo
from tests.models.inputs import Feeds

# Fourteen groups of eight lengths. Each length from 16 to 128, but 72, comes once; each group's mean is 72.
LENGTHS = [[n for low in range(first, 72, 14) for n in (low, 144 - low)] for first in range(16, 30)]
UNSEEN_SHAPES = 40


@dataclass(frozen=True)
class Case:
    kind: str
    model: str
    """A name in the zoo."""
    size: tuple[int, ...] = ()
    """The model's free dimensions, as its inputs function takes them."""
    calls: Literal["repeated", "changing", "decoding"] = "repeated"
    unseen: bool = False
    """Whether to time Keel on new lengths near this one."""

    @property
    def name(self) -> str:
        size = [*self.size[:-1], "any"] if self.calls == "changing" else self.size
        return f"{self.model}:{'x'.join(map(str, size))}" if size else self.model

    def feeds(self, length: int | None = None) -> Feeds:
        return zoo.MODELS[self.model].inputs(*(self.size if length is None else (*self.size[:-1], length)))

    def workload(self) -> Workload:
        if self.calls == "changing":
            return Changing(self.feeds(), [list(map(self.feeds, group)) for group in LENGTHS])
        if self.calls == "decoding":
            # On a cache of noise, a quantised model's error is so large that anything would pass.
            model, (batch, past) = zoo.MODELS[self.model], self.size
            return Decoding(self.feeds(), model.inputs(batch, 0, past) if model.original else None)
        return Repeated(self.feeds())

    def unseen_feeds(self) -> list[Feeds]:
        """Decoding has met the lengths above its own."""
        step = -1 if self.calls == "decoding" else 1
        lengths = [self.size[-1] + step * n for n in range(1, UNSEEN_SHAPES + 1)]
        return list(map(self.feeds, random.Random(0).sample(lengths, len(lengths))))


SUITE = [
    Case("vision", "resnet18-dynamo", (1,)),
    Case("vision", "resnet50-torchscript", (1,)),
    Case("vision", "resnet50-torchscript", (8,)),
    Case("vision", "mobilenetv2", (1,)),
    Case("vision", "mobilenetv3", (1,)),
    Case("vision", "efficientnet", (1,)),
    Case("vision", "vit", (1,)),
    Case("text", "minilm", (1, 16), unseen=True),
    Case("text", "minilm", (1, 128), unseen=True),
    Case("text", "minilm", (8, 72), "changing"),
    Case("text", "bert", (1, 128)),
    Case("text", "gpt2", (1, 64), "decoding", unseen=True),
    Case("text", "gpt2", (1, 768), "decoding"),
    Case("speech", "whisper-encoder", (1,)),
    Case("speech", "piper", (80,)),
    Case("speech", "kokoro", (32,)),
    Case("speech", "silero", (1,)),
    Case("speech", "lstm", (1, 100)),
    Case("quantised", "minilm-int8", (1, 128)),
    Case("quantised", "resnet50-qdq", (1,)),
    Case("quantised", "smollm2-q4", (1, 64), "decoding"),
    Case("small", "mlp", (1,)),
    Case("small", "loop"),
    Case("small", "forest", (1,)),
    Case("small", "forest", (5000,)),
]

# These run only when their model or they themselves are named, and count in no mean.
EXTRAS = [
    Case("extra", "resnet18-torchscript", (1,)),
    Case("extra", "resnet50-dynamo", (1,)),
    Case("extra", "resnet50-dynamo", (8,)),
    Case("extra", "detr", (1,)),
    Case("extra", "distilbert-torchscript", (1, 128)),
    Case("extra", "distilbert-dynamo", (1, 128)),
    Case("extra", "t5-encoder", (1, 128)),
    Case("extra", "smollm2", (1, 64), "decoding"),
    *(Case("untuned", name, (1,)) for name in ("convnext", "swin", "shufflenet", "densenet", "unet")),
    Case("untuned", "wav2vec2", (1, 48000)),
    Case("untuned", "deberta", (1, 128)),
]


def select(word: str) -> list[Case]:
    """The cases of a class (text), a model (resnet50-dynamo) or a full name (minilm:1x16).

    A model's name may lack its exporter, which then is the suite's.
    """
    for cases in SUITE, EXTRAS:
        names = {case: case.model.removesuffix("-dynamo").removesuffix("-torchscript") for case in cases}
        if found := [case for case in cases if word in (case.kind, case.model, names[case], case.name)]:
            return found
    return []

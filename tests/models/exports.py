"""Exports published PyTorch checkpoints to ONNX, as their users would.

The frameworks take seconds to import, so each function imports its own: a warm cache needs none.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tests.models.inputs import Feeds

if TYPE_CHECKING:
    import torch

EXPORTERS = ("torchscript", "dynamo")
LSTM_WIDTH = 256


@dataclass(frozen=True)
class Network:
    module: "torch.nn.Module"
    outputs: list[str]
    free_axes: tuple[str, ...]
    """Names for the leading axes of every input and output, which stay dynamic."""
    other_axes: dict[str, dict[int, str]] = field(default_factory=dict)
    """The dynamic axes of those inputs and outputs that differ."""
    example: dict[str, int] = field(default_factory=dict)
    """Dimensions to trace with, besides the batch."""


def calling(network: "torch.nn.Module", call: Callable[..., Any]) -> "torch.nn.Module":
    """A module from plain tensors to plain tensors, which computes call(network, *tensors)."""
    import torch

    class Plain(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, *tensors: Any) -> Any:
            return call(self.network, *tensors)

    return Plain()


def calibrated(module: Any) -> Any:
    """Gives batch norms the statistics of real activations, without which a deep network's signal dies."""
    import torch

    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            torch.nn.init.uniform_(layer.weight, 0.2, 0.6)
            # Around zero, each Relu would amplify rounding errors far more than a trained network's does.
            torch.nn.init.uniform_(layer.bias, 0.1, 0.5)
    with torch.no_grad():
        module.train()(torch.randn(8, 3, 64, 64))
    return module


def timm_classifier(repository: str) -> Network:
    import timm

    return Network(timm.create_model(f"hf_hub:{repository}", pretrained=True), ["logits"], ("batch",))


def image_classifier(repository: str) -> Network:
    from transformers import AutoModelForImageClassification

    return Network(AutoModelForImageClassification.from_pretrained(repository), ["logits"], ("batch",))


def text_encoder(repository: str) -> Network:
    from transformers import AutoModel

    module = calling(AutoModel.from_pretrained(repository), lambda network, ids, mask: network(ids, mask)[0])
    return Network(module, ["last_hidden_state"], ("batch", "length"))


def object_detector(repository: str) -> Network:
    from transformers import AutoModelForObjectDetection

    network = AutoModelForObjectDetection.from_pretrained(repository)
    module = calling(network, lambda network, pixels: network(pixels).to_tuple()[:2])
    sides = {"pixel_values": {0: "batch", 2: "height", 3: "width"}}
    return Network(module, ["logits", "pred_boxes"], ("batch",), sides, {"side": 96})


def lstm() -> Network:
    import torch

    torch.manual_seed(0)
    network = torch.nn.LSTM(LSTM_WIDTH, LSTM_WIDTH, num_layers=2, batch_first=True)
    return Network(calling(network, lambda network, x: network(x)[0]), ["y"], ("batch", "length"))


def export(load: Callable[[], Network], inputs: Callable[..., Feeds], exporter: str, path: Path) -> None:
    """Each exporter keeps its defaults, so dynamo's weights go to an external file."""
    import torch

    network = load()
    # Exporters take a dimension of 1 for a constant, and drop a mask that hides nothing.
    example = inputs(batch=3, **network.example)
    leading = dict(enumerate(network.free_axes))
    axes = {name: network.other_axes.get(name, leading) for name in [*example, *network.outputs]}
    tensors = tuple(torch.from_numpy(array) for array in example.values())
    shapes = torch.export.ShapesCollection()
    for name, tensor in zip(example, tensors, strict=True):
        shapes[tensor] = axes[name]
    dynamo = exporter == "dynamo"
    with torch.no_grad():
        torch.onnx.export(
            network.module.eval(),
            tensors,
            path,
            input_names=list(example),
            output_names=network.outputs,
            dynamo=dynamo,
            dynamic_shapes=shapes.dynamic_shapes(network.module, tensors) if dynamo else None,
            dynamic_axes=None if dynamo else axes,
            verbose=False,
        )

"""The runtimes that are timed, each called from Python in the fastest way that it offers.

To add one, write a class like OpenVino and add it to PEERS.
"""

import importlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np

from tests.checkout import PYTHON_PATH
from tests.models.inputs import Array, Feeds


class Engine(Protocol):
    title: ClassVar[str]
    package: ClassVar[str]

    def __init__(self, model: Path, threads: int, fixed: Feeds | None) -> None:
        """If `fixed` is given, every run will have its shapes."""

    def bind(self, feeds: Feeds) -> Callable[[], object]:
        """Gives a call that runs on these inputs, any number of times."""

    def feed_back(self, names: list[str]) -> None:
        """Makes the last run's outputs, after the first, these inputs of the next run, with no copy."""

    def outputs(self) -> list[Array]:
        """The results of the last run."""


def import_engine(package: str) -> Any:
    # OpenVINO reports each import of its model converter to Intel, and goes on without it if it is absent.
    sys.modules.update(dict.fromkeys(["openvino.tools.ovc", "openvino_telemetry"]))  # type: ignore[arg-type]
    if str(PYTHON_PATH) not in sys.path:
        sys.path.insert(0, str(PYTHON_PATH))
    return importlib.import_module(package)


class OnnxRuntime:
    title: ClassVar[str] = "ONNX Runtime"
    package: ClassVar[str] = "onnxruntime"

    def __init__(self, model: Path, threads: int, fixed: Feeds | None) -> None:
        module = import_engine(self.package)
        options = module.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = module.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._binding = self.session.io_binding()
        self._outputs = [output.name for output in self.session.get_outputs()]

    def bind(self, feeds: Feeds) -> Callable[[], object]:
        for name, array in feeds.items():
            self._binding.bind_cpu_input(name, array)
        # ONNX Runtime would otherwise write into the last run's outputs, whose shapes may differ.
        for name in self._outputs:
            self._binding.bind_output(name)
        return partial(self.session.run_with_iobinding, self._binding)

    def feed_back(self, names: list[str]) -> None:
        for name, value in zip(names, self._binding.get_outputs()[1:], strict=True):
            self._binding.bind_ortvalue_input(name, value)

    def outputs(self) -> list[Array]:
        return list(self._binding.copy_outputs_to_cpu())


class Keel(OnnxRuntime):
    title = "Keel"
    package = "keel"


class OnnxRuntimeCall(OnnxRuntime):
    """InferenceSession.run: arrays in, and new arrays out."""

    title = "ONNX Runtime, Python"

    def bind(self, feeds: Feeds) -> Callable[[], object]:
        self._run = partial(self.session.run, None, feeds)
        return self._run

    def outputs(self) -> list[Array]:
        return list(self._run())


class KeelCall(OnnxRuntimeCall):
    title = "Keel, Python"
    package = "keel"


class OpenVino:
    title: ClassVar[str] = "OpenVINO"
    package: ClassVar[str] = "openvino"

    def __init__(self, model: Path, threads: int, fixed: Feeds | None) -> None:
        self._module = import_engine(self.package)
        core = self._module.Core()
        network = core.read_model(model)
        if fixed:
            network.reshape({name: self._module.PartialShape(list(a.shape)) for name, a in fixed.items()})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            # Each of these defaults to less precision than the model states.
            "INFERENCE_PRECISION_HINT": "f32",
            "KV_CACHE_PRECISION": "f32",
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
        }
        self._compiled = core.compile_model(network, "CPU", settings)
        self._request = self._compiled.create_infer_request()
        self._spare: Any = None

    def bind(self, feeds: Feeds) -> Callable[[], object]:
        for name, array in feeds.items():
            self._request.set_tensor(name, self._module.Tensor(array, shared_memory=array.ndim > 0))
        return partial(self._request.infer, share_outputs=True)

    def feed_back(self, names: list[str]) -> None:
        # A request owns its outputs, so two take turns.
        self._request, self._spare = self._spare or self._compiled.create_infer_request(), self._request
        for index, name in enumerate(names, 1):
            self._request.set_tensor(name, self._spare.get_output_tensor(index))

    def outputs(self) -> list[Array]:
        return [np.array(tensor.data) for tensor in self._request.output_tensors]


PEERS: dict[str, type[Engine]] = {peer.package: peer for peer in (OnnxRuntime, OpenVino)}

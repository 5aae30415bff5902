"""The most that the machine can do, and how much of it a model needs."""

import json
import math
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.benchmarks.cases import Case
from tests.checkout import CACHE, ROOT
from tests.models import zoo
from tests.models.inputs import Feeds

PROGRAM = ROOT / "build" / "tests" / "ceiling"


@dataclass(frozen=True)
class Ceiling:
    gflops: float = 0
    gigabytes: float = 0
    """Both per second."""

    def raised(self, threads: int) -> "Ceiling":
        """Measures again, and keeps the best: a neighbour can only lower a figure."""
        now = json.loads(subprocess.run([PROGRAM, str(threads)], capture_output=True, check=True).stdout)
        return Ceiling(max(self.gflops, now["gflops"]), max(self.gigabytes, now["gigabytes"]))


@dataclass(frozen=True)
class Work:
    flops: int
    """Those of the products and convolutions, done in the textbook way."""
    bytes: int
    """The inputs, and the weights but for look-up tables."""


def multiplications(op: str, inputs: list[list[int]], output: list[int]) -> int:
    match op:
        case "Conv" | "ConvInteger":
            return math.prod(output) * math.prod(inputs[1][1:])
        case "ConvTranspose":
            return math.prod(inputs[0]) * math.prod(inputs[1][1:])
        case "MatMul" | "MatMulInteger" | "MatMulNBits":
            return math.prod(output) * inputs[0][-1]
        case "Gemm":
            return math.prod(inputs[0]) * output[1]
        case "LSTM":
            return math.prod(output) * 4 * (inputs[0][-1] + output[-1])
    return 0


def count_work(model: Path, feeds: Feeds) -> Work:
    """From the shapes that ONNX Runtime's profiler sees, with the graph left as it is."""
    import onnxruntime

    def shapes(tensors: list[dict[str, Any]]) -> list[list[int]]:
        return [shape for tensor in tensors for shape in tensor.values()]

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")  # it hides the weights' shapes
    options.enable_profiling = True
    with tempfile.TemporaryDirectory() as folder:
        options.profile_file_prefix = f"{folder}/profile"
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_text())
    flops = weights = 0
    for node in (event["args"] for event in events if event["args"].get("output_type_shape")):
        output = shapes(node["output_type_shape"])[0]
        flops += 2 * multiplications(node["op_name"], shapes(node["input_type_shape"]), output)
        weights += 0 if node["op_name"] == "Gather" else int(node["parameter_size"])
    # A weight that several nodes read was counted for each.
    weights = min(weights, sum(file.stat().st_size for file in model.parent.glob(f"{model.name}*")))
    return Work(flops, weights + sum(array.nbytes for array in feeds.values()))


def work_of(case: Case) -> Work:
    file = CACHE / "work" / f"{case.name}.json"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(vars(count_work(zoo.model_path(case.model), case.feeds()))))
    return Work(**json.loads(file.read_text()))

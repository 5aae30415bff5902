"""Checks that a pattern of nodes is fused as expected, and gives the same results with fusion on and off."""

import json
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.cases import OPSET, Case, Oracle, check, onnx_runtime, parse
from tests.checkout import KEEL

Operand = tuple[int, ...] | np.ndarray[Any, Any] | float
"""A tuple is the shape of random float32 values."""


def materialize(operand: Operand, random: np.random.Generator) -> np.ndarray[Any, Any]:
    if isinstance(operand, tuple):
        return random.standard_normal(operand, np.float32)
    return operand if isinstance(operand, np.ndarray) else np.array(operand, np.float32)


@dataclass
class Pattern:
    name: str
    nodes: str
    """In ONNX's text syntax."""
    kernels: Sequence[str] | None
    """The names of all its kernels, in any order; None if they do not matter."""
    runs: Sequence[Mapping[str, Operand]]
    """Inputs for one session. A dimension that differs between runs is declared as unknown."""
    weights: Mapping[str, Operand] = field(default_factory=dict)
    outputs: Sequence[str] = ("y",)
    opset: int = OPSET
    oracle: Oracle = onnx_runtime
    atol: float = 2e-5

    def case(self) -> Case:
        random = np.random.default_rng(0)
        runs = [[materialize(run[name], random) for name in self.runs[0]] for run in self.runs]
        model = parse(f"() => () {{ {self.nodes} }}", self.opset)
        if "com.microsoft" in self.nodes:
            model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        for name, values in zip(self.runs[0], zip(*runs, strict=True), strict=True):
            sizes = zip(*(value.shape for value in values), strict=True)
            dims = [size[0] if len(set(size)) == 1 else None for size in sizes]
            dtype = helper.np_dtype_to_tensor_dtype(values[0].dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, dtype, dims))
        for name, weight in self.weights.items():
            model.graph.initializer.append(numpy_helper.from_array(materialize(weight, random), name))
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in self.outputs)
        model = onnx.shape_inference.infer_shapes(model)
        return Case(self.name, model, runs[0], self.oracle, rtol=1e-4, atol=self.atol, more=runs[1:])


def kernels_of(case: Case, folder: Path) -> list[str]:
    assert isinstance(case.model, onnx.ModelProto)
    path = folder / "inspected.onnx"
    path.write_bytes(case.model.SerializeToString())
    command = [str(KEEL), "inspect", str(path), "--json"]
    for declared, value in zip(case.model.graph.input, case.inputs, strict=True):
        if value.ndim:
            command += ["--shape", f"{declared.name}={'x'.join(map(str, value.shape))}"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return sorted(kernel["name"] for segment in report["graph"]["segments"] for kernel in segment["kernels"])


def check_patterns(folder: Path, patterns: Iterable[Pattern]) -> None:
    table = [(pattern, pattern.case()) for pattern in patterns]
    cases = [case for _, case in table]
    check(folder, cases, "--no-fusion")
    for isa in "avx512", "avx2", "baseline":
        check(folder, cases, "--threads", "3", env={"KEEL_CPU_ISA": isa})
    stated = [(pattern, case) for pattern, case in table if pattern.kernels is not None]
    found = {pattern.name: kernels_of(case, folder) for pattern, case in stated}
    expected = {pattern.name: sorted(pattern.kernels or ()) for pattern, _ in stated}
    wrong = {name: kernels for name, kernels in found.items() if kernels != expected[name]}
    assert not wrong, f"unexpected kernels: {wrong}"

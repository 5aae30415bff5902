"""How Keel and ONNX Runtime scale: with callers that share a session, and with the size of a graph."""

import math
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.benchmarks.cases import select
from tests.benchmarks.engines import Keel, KeelCall, OnnxRuntime, OnnxRuntimeCall
from tests.benchmarks.measure import Method, Result, compare
from tests.benchmarks.report import ABSENT, cells, failures, figure, ratio, speed_up, table
from tests.benchmarks.worker import Worker
from tests.benchmarks.workloads import Repeated, Shared
from tests.cases import parse
from tests.models import inputs, zoo

SHARED = ["mlp:1", "lstm:1x100", "minilm:1x16", "minilm:1x128", "mobilenetv2:1", "resnet18"]
NODE_COUNTS = [1_000, 10_000, 100_000]
MOST_PEER_NODES = 10_000  # ONNX Runtime needs minutes for more
WIDTH = 8
Nodes = Iterator[onnx.NodeProto]


def callers(method: Method, part: str) -> tuple[str, list[Result]]:
    """`part` lists cases, with commas between."""
    results = {}
    with Worker(OnnxRuntimeCall) as peer, Worker(KeelCall) as ours:
        for case in (case for name in (part.split(",") if part else SHARED) for case in select(name)):
            results[case.name] = compare(
                [peer, ours], zoo.model_path(case.model), Shared(case.feeds()), method
            )
    titles = [KeelCall.title, OnnxRuntimeCall.title]
    rows = [[name, *cells(r, titles, "run_ms"), ratio(speed_up(r))] for name, r in results.items()]
    header = [f"{Shared.callers} callers, ms per result", Keel.title, OnnxRuntime.title, "speed-up"]
    return f"{table(header, rows)}\n{failures(results.items())}", list(results.values())


def chain(count: int) -> Nodes:
    """Element-wise operators only, which invite one endless fusion."""
    for n in range(count):
        op = ("Add", "Tanh", "Mul", "Neg")[n % 4]
        yield helper.make_node(op, [f"v{n}", "v0"] if n % 2 == 0 else [f"v{n}"], [f"v{n + 1}"])


def layers(count: int) -> Nodes:
    """Residual blocks, with a weight each and the shape arithmetic that exporters write."""
    for n in range(0, count, 8):
        x, v = f"v{n}", [f"v{n + step}" for step in range(1, 9)]
        weight = np.random.default_rng(n).standard_normal((WIDTH, WIDTH), np.float32) / 1000
        yield helper.make_node("Constant", [], v[:1], value=numpy_helper.from_array(weight))
        steps = [("MatMul", x, v[0]), ("Relu", v[1]), ("Shape", x), ("Reshape", v[2], v[3])]
        steps += [("Add", v[4], x), ("Add", v[5], "v0"), ("Softmax", v[6])]
        yield from (helper.make_node(op, reads, [y]) for (op, *reads), y in zip(steps, v[1:], strict=True))


def fan(count: int) -> Nodes:
    """Branches that are all alive at once."""
    for n in range(1, count):
        yield helper.make_node("Softmax", [f"v{n - 1}"], [f"v{n}"], axis=n % 2)
    yield helper.make_node("Concat", [f"v{n}" for n in range(count)], [f"v{count}"], axis=0)


GRAPHS: list[Callable[[int], Nodes]] = [chain, layers, fan]


def graphs(method: Method, part: str) -> tuple[str, list[Result]]:
    """`part` is the largest number of nodes."""
    results, rows = {}, []
    workload = Repeated({"v0": inputs.normal(3, WIDTH)})
    for nodes, count in ((g, n) for g in GRAPHS for n in NODE_COUNTS if not part or n <= int(part)):
        model = parse(f"(float[N, {WIDTH}] v0) => (float[M, {WIDTH}] v{count}) {{}}")
        model.graph.node.extend(nodes(count))
        with (
            tempfile.NamedTemporaryFile(suffix=".onnx") as file,
            Worker(OnnxRuntime) as peer,
            Worker(Keel) as ours,
        ):
            onnx.save(model, file.name)
            workers = [peer, ours] if count <= MOST_PEER_NODES else [ours]
            name = f"{nodes.__name__}, {count:,} nodes"
            result = results[name] = compare(workers, Path(file.name), workload, replace(method, rounds=1))
        figures, titles = result.figures.get(Keel.title), [Keel.title, OnnxRuntime.title]
        unit = figure(figures.start_ms * 1e6 / (count * math.log2(count))) if figures else ABSENT
        rows.append([name, *cells(result, titles, "start_ms"), unit, *cells(result, titles, "run_ms")])
    header = ["graph", "start: Keel, ms", OnnxRuntime.title, "Keel, ns per n log n", "run: Keel, ms"]
    return f"{table([*header, OnnxRuntime.title], rows)}\n{failures(results.items())}", list(results.values())

"""Times single operators beside ONNX Runtime, on small and large inputs, with one thread and with several."""

import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from tests.benchmarks import agreement
from tests.benchmarks.engines import Keel, OnnxRuntime
from tests.benchmarks.measure import Method, Result, compare
from tests.benchmarks.operators import FAMILIES, SIZES, Row, Weight
from tests.benchmarks.report import ABSENT, failures, figure, ratio, speed_up, table
from tests.benchmarks.worker import Worker
from tests.benchmarks.workloads import Brief
from tests.cases import node_model
from tests.models.inputs import Array, Feeds

ROUND_SHARE = 0.05  # of a model's round


def array_of(value: object) -> Array | None:
    if value is None or isinstance(value, np.ndarray):
        return value if value is None else value.copy()
    if isinstance(value, Weight):
        return np.asarray(value.array)
    array = np.array(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def write(row: Row, path: Path) -> Feeds:
    arrays = list(map(array_of, row.inputs))
    fed = [index for index, value in enumerate(row.inputs) if isinstance(value, np.ndarray)]
    constants = [index for index in range(len(arrays)) if index not in fed]
    onnx.save(node_model(row.name.partition(",")[0], arrays, constants=constants, **row.more), path)
    return {f"x{index}": np.asarray(arrays[index]) for index in fed}


def time_row(row: Row, workers: list[Worker], methods: list[Method]) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.onnx"
        workload = Brief(write(row, model))
        return [
            compare(
                workers, model, workload, method, lambda expected: agreement.close_to(expected, row.limit)
            )
            for method in methods
        ]


def cell(result: Result) -> str:
    ours = result.figures.get(Keel.title)
    return f"{figure(ours.run_ms * 1e3)}, {ratio(speed_up(result))}" if ours else ABSENT


def family_row(name: str, rows: dict[str, list[Result]]) -> list[str]:
    gains = [(gain, row) for row, results in rows.items() for gain in map(speed_up, results) if gain]
    if not gains:
        return [name]
    slower = sum(gain < 1 for gain, _ in gains)
    mean = statistics.geometric_mean(gain for gain, _ in gains)
    return [name, str(len(gains)), str(slower), ratio(mean), f"{ratio(min(gains)[0])} ({min(gains)[1]})"]


def study(method: Method, part: str) -> tuple[str, list[Result]]:
    """`part` lists families and operators, with commas between; it is empty for all."""
    methods = [
        replace(method, threads=n, seconds=method.seconds * ROUND_SHARE) for n in sorted({1, method.threads})
    ]
    families: dict[str, dict[str, list[Result]]] = {}
    with Worker(OnnxRuntime) as peer, Worker(Keel) as ours:
        for family in FAMILIES:
            for row in (row for size in SIZES.values() for row in family(size)):
                if not part or {family.__name__, row.name.partition(",")[0]} & set(part.split(",")):
                    results = families.setdefault(family.__name__, {}).setdefault(row.name, [])
                    results += time_row(row, [peer, ours], methods)
    if not families:
        raise SystemExit(f"no operator or family is named '{part}'; see tests/benchmarks/operators.py")
    rows = {name: results for family in families.values() for name, results in family.items()}
    columns = [
        f"{size}, {each.threads} thread{'s' * (each.threads > 1)}" for size in SIZES for each in methods
    ]
    parts = [
        table(["Keel's µs, and speed-up", *columns], ([name, *map(cell, r)] for name, r in rows.items())),
        table(["family", "timings", "slower", "mean", "worst"], map(family_row, families, families.values())),
        failures((name, result) for name, results in rows.items() for result in results),
    ]
    return "\n\n".join(parts), [result for results in rows.values() for result in results]

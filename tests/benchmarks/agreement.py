"""Says whether an engine's outputs are right enough for its timing to count."""

from collections.abc import Callable
from pathlib import Path

import onnx

from tests.benchmarks.engines import Engine, OnnxRuntime
from tests.benchmarks.worker import EngineError, Trial, Worker
from tests.benchmarks.workloads import Repeated, Workload
from tests.models import outputs, synthesis, zoo
from tests.models.inputs import Array

Check = Callable[[Worker], float]
"""Gives the error of a worker that has started, or raises EngineError if that is too large."""


def results_of(kind: type[Engine], model: Path, threads: int, workload: Workload) -> list[Array]:
    with Worker(kind) as worker:
        worker.start(model, threads, workload)
        return worker.call(Trial.results)


def within(
    title: str, results: list[Array], expected: list[Array], limit: float = outputs.MAX_RELATIVE_ERROR
) -> float:
    error = outputs.relative_error(results, expected)
    if error > limit:
        raise EngineError(f"{title} has an error of {error:.1e}, and the limit is {limit:.1e}")
    return error


def close_to(expected: list[Array], limit: float = outputs.MAX_RELATIVE_ERROR) -> Check:
    return lambda worker: within(worker.kind.title, worker.call(Trial.results), expected, limit)


def as_close_to_original(exact: list[Array], reference: list[Array]) -> Check:
    return close_to(exact, outputs.MAX_QUANTIZED_ERROR_RATIO * outputs.relative_error(reference, exact))


def close_when_cut(name: str, threads: int, workload: Workload, reference: list[Array]) -> Check:
    """The whole model must give as many samples, and the cut one the same samples."""
    exposed = zoo.cached(f"{name}-exposed", lambda path: onnx.save(synthesis.exposed(name), path))
    cut = zoo.cached(f"{name}-cut", lambda path: onnx.save(synthesis.cut(name), path))
    expected = results_of(OnnxRuntime, exposed, threads, workload)
    helped = Repeated(workload.feeds | synthesis.given(expected))

    def check(worker: Worker) -> float:
        if worker.call(Trial.results)[0].shape != reference[0].shape:
            raise EngineError(f"{worker.kind.title} gives another number of samples")
        results = results_of(worker.kind, cut, threads, helped)
        return within(worker.kind.title, results, expected)

    return check


def check_for(name: str, threads: int, workload: Workload, reference: list[Array]) -> Check:
    """The rule for a model of the zoo, given ONNX Runtime's results."""
    if original := zoo.MODELS[name].original:
        exact = results_of(OnnxRuntime, zoo.model_path(original), threads, workload)
        return as_close_to_original(exact, reference)
    if name in synthesis.SENSITIVE:
        return close_when_cut(name, threads, workload, reference)
    return close_to(reference)

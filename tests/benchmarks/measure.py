"""Times one case on several engines: outputs are compared first, then rounds alternate between them."""

import json
import statistics
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tests.benchmarks import agreement
from tests.benchmarks.cases import Case
from tests.benchmarks.engines import Engine, Keel, OnnxRuntime
from tests.benchmarks.worker import EngineError, Trial, Worker
from tests.benchmarks.workloads import Workload
from tests.checkout import KEEL
from tests.models import zoo
from tests.models.inputs import Array, Feeds


@dataclass(frozen=True)
class Method:
    threads: int
    rounds: int
    seconds: float
    starts: int = 1


@dataclass
class Figures:
    """One engine's, on one case."""

    rounds_ms: list[float] = field(default_factory=list)
    starts_ms: list[float] = field(default_factory=list)
    peak_mib: float = 0
    error: float = 0

    @property
    def run_ms(self) -> float:
        return statistics.median(self.rounds_ms)

    @property
    def start_ms(self) -> float:
        return statistics.median(self.starts_ms)

    @property
    def spread(self) -> float:
        """The gap between the rounds' quartiles, as a share of their median."""
        if len(self.rounds_ms) < 2:
            return 0
        low, _, high = statistics.quantiles(self.rounds_ms, method="inclusive")
        return (high - low) / self.run_ms


@dataclass
class Result:
    figures: dict[str, Figures] = field(default_factory=dict)
    """By title, for the engines whose timing counts."""
    failures: dict[str, str] = field(default_factory=dict)
    arena: float | None = None
    """Keel's arena over the peak of live bytes."""
    unseen: float | None = None
    """Keel's time at a new shape over its time at a repeated one."""

    @contextmanager
    def trying(self, title: str) -> Iterator[None]:
        """An engine that fails in here loses its figures."""
        try:
            yield
        except EngineError as error:
            self.failures[title] = str(error)
            self.figures.pop(title, None)

    def alternate(self, count: int, steps: Mapping[str, Callable[[], float]], key: str = "rounds_ms") -> None:
        """Reversing every other round keeps a machine that warms up or slows down from favouring anyone."""
        for number in range(count):
            for title in [title for title in steps if title in self.figures][:: -1 if number % 2 else 1]:
                with self.trying(title):
                    getattr(self.figures[title], key).append(steps[title]())


def compare(
    workers: list[Worker],
    model: Path,
    workload: Workload,
    method: Method,
    check_for: Callable[[list[Array]], agreement.Check] = agreement.close_to,
) -> Result:
    """The first worker gives the reference outputs; if it cannot, nothing is timed."""
    result = Result()
    check: agreement.Check | None = None
    for worker in workers:
        with result.trying(worker.kind.title):
            figures = Figures(starts_ms=[worker.start(model, method.threads, workload)])
            worker.round(0)  # ONNX Runtime plans its memory on the second run
            figures.peak_mib = worker.call(Trial.peak_growth)
            if check is not None:
                figures.error = check(worker)
            else:
                check = check_for(worker.call(Trial.results))
            result.figures[worker.kind.title] = figures
        if check is None:
            return result
    result.alternate(method.rounds, {w.kind.title: partial(w.round, method.seconds) for w in workers})
    return result


def fresh_start(kind: type[Engine], model: Path, threads: int, workload: Workload) -> float:
    with Worker(kind) as worker:
        return worker.start(model, threads, workload)


def arena_over_live(model: Path, feeds: Feeds) -> float | None:
    """None if the model needs no arena, or if its sizes depend on its inputs' values."""
    shapes = [f"--shape={name}={'x'.join(map(str, a.shape))}" for name, a in feeds.items() if a.ndim]
    done = subprocess.run([KEEL, "inspect", model, *shapes, "--json"], capture_output=True, check=True)
    memory = json.loads(done.stdout).get("memory", {})
    spaces = memory["spaces"] if memory.get("complete") else []
    return max(
        (s["arena_bytes"] / s["peak_live_bytes"] for s in spaces if s["peak_live_bytes"]), default=None
    )


def measure(case: Case, peers: list[type[Engine]], method: Method) -> Result:
    """`peers` are those besides ONNX Runtime."""
    model, workload = zoo.model_path(case.model), case.workload()
    for file in model.parent.glob(f"{model.name}*"):
        file.read_bytes()  # or the first engine alone would wait for the disk
    with ExitStack() as stack:
        kinds: list[type[Engine]] = [OnnxRuntime, Keel, *peers]
        workers = [stack.enter_context(Worker(kind)) for kind in kinds]
        check_for = partial(agreement.check_for, case.model, method.threads, workload)
        result = compare(workers, model, workload, method, check_for)
        if Keel.title in result.figures:
            result.arena = arena_over_live(model, workload.feeds)
            if case.unseen:
                with result.trying(Keel.title):
                    result.unseen = workers[1].call(Trial.unseen_over_repeated, case.unseen_feeds())
    starts = {k.title: partial(fresh_start, k, model, method.threads, workload) for k in (Keel, OnnxRuntime)}
    result.alternate(method.starts - 1, starts, "starts_ms")
    return result

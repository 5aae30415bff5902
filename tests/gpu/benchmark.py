"""Times Keel beside PyTorch on one device. Each option picks a slice, which can be run alone.

Each engine has a process for each model and precision. They all export, compile and warm up at once; then
they are timed one at a time, in alternating rounds, while the others sleep.
"""

import argparse
import itertools
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from tests.gpu.api import Binding, Session, Value
from tests.models import seeded
from tests.models.inputs import Array
from tests.models.outputs import MAX_RELATIVE_ERROR, relative_error

PEERS = ("eager", "compiled")
MAX_ERRORS = {"float32": MAX_RELATIVE_ERROR, "tf32": 1e-2, "float16": 1e-2}
WARM_RUNS = 5
Runner = tuple[Callable[[], object], Callable[[], Array]]
"""Runs once and waits; reads the first output."""
Key = tuple[str, int, str]
"""The engine, the batch size, and where inputs and outputs are."""

# What a worker process keeps from one call to the next.
runners: dict[Key, Runner] = {}
operations: dict[int, int] = {}
"""In the products and convolutions of a batch."""
turn: Any = None


@dataclass(frozen=True)
class Case:
    name: str
    precision: str
    given: argparse.Namespace

    @property
    def model(self) -> seeded.Seeded:
        return seeded.variant(self.name, full=not self.given.miniature, half=self.precision == "float16")


def keel(case: Case) -> Iterator[tuple[Key, Runner]]:
    device = case.given.device
    tf32 = case.precision == "tf32" and device == "cuda"
    session = Session(case.model.path(), "cuda:precision=tf32" if tf32 else device)
    for batch, memory in itertools.product(case.given.batch, case.given.memory):
        space = "cpu" if memory == "host" else f"{device}:0"
        feeds = case.model.inputs(batch).items()
        inputs = {name: Value.of(x) if space == "cpu" else session.runtime.put(x, space) for name, x in feeds}
        binding = Binding(session, inputs, space)
        yield ("keel", batch, memory), (binding.run, binding.first)


def pytorch(case: Case) -> Iterator[tuple[Key, Runner]]:
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    device = "cuda" if case.given.device == "cuda" else "cpu"
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = case.precision == "tf32"
    torch.backends.cudnn.benchmark = True
    eager = case.model.module().to(device, memory_format=torch.channels_last)
    modules = {"eager": eager, "compiled": torch.compile(eager, mode="reduce-overhead", dynamic=False)}

    def runner(module: Any, batch: int, home: str) -> Runner:
        inputs = [torch.from_numpy(array).to(home) for array in case.model.inputs(batch).values()]
        for x in inputs if home == "cuda" else ():
            torch._dynamo.mark_static_address(x)  # or each run would first copy it, which Keel's does not

        def run() -> list[Any]:
            with torch.no_grad():
                outputs = [output.to(home) for output in module(*(x.to(device) for x in inputs))]
            if device == "cuda":
                torch.cuda.synchronize()
            return outputs

        return run, lambda: run()[0].cpu().numpy()

    # cuDNN times its algorithms on their first use, and must have the device to itself.
    with turn:
        for batch in case.given.batch:
            runner(eager, batch, device)[0]()
    for batch in case.given.batch:
        with FlopCounterMode(display=False) as counter:
            runner(eager, batch, device)[0]()
        operations[batch] = counter.get_total_flops()
    for peer, batch, memory in itertools.product(case.given.peer, case.given.batch, case.given.memory):
        yield (peer, batch, memory), runner(modules[peer], batch, "cpu" if memory == "host" else device)


def ceilings(case: Case) -> tuple[float, float]:
    """TFLOP/s of a large product in PyTorch, and TB/s that a copy reads and writes."""
    import torch

    device, size = ("cuda", 8192) if case.given.device == "cuda" else ("cpu", 256)
    a = torch.randn(size, size, device=device, dtype=torch.half if case.model.half else torch.float)
    tall = a.repeat(8, 1)

    def seconds(work: Callable[[], Any]) -> float:
        times = []
        for _ in range(4):
            start = time.perf_counter()
            [work() for _ in range(3)][-1][0, 0].item()
            times.append((time.perf_counter() - start) / 3)
        return min(times)

    return 2e-12 * size**3 / seconds(lambda: a @ a.T), 2e-12 * tall.nbytes / seconds(tall.clone)


def operations_of(batch: int) -> int:
    return operations[batch]


def join(lock: Any) -> None:
    global turn
    turn = lock


def warm_up(engine: Callable[[Case], Iterator[tuple[Key, Runner]]], case: Case) -> None:
    for key, runner in engine(case):
        runners[key] = runner
        for _ in range(WARM_RUNS):
            runner[0]()


def milliseconds(key: Key, seconds: float) -> list[float]:
    run = runners[key][0]
    run()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or not times:
        run()
        times.append(1000 * (time.perf_counter() - start))
    return times


def first_output(key: Key) -> Array:
    return runners[key][1]()


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--model", nargs="+", choices=seeded.MODELS, default=list(seeded.MODELS), help="networks")
    add("--precision", nargs="+", choices=MAX_ERRORS, default=["float32"], help="on both sides")
    add("--batch", nargs="+", type=int, default=[1, 32], help="sizes")
    add("--memory", nargs="+", choices=["device", "host"], default=["device"], help="of inputs and outputs")
    add("--peer", nargs="+", choices=PEERS, default=["eager"], help="compiling takes minutes")
    add("--rounds", type=int, default=3, help="for each figure")
    add("--seconds", type=float, default=0.1, help="of timed runs in a round")
    add("--device", choices=["cuda", "sim"], default="cuda", help="sim rehearses without a GPU")
    add("--miniature", action="store_true", help="small models, for a rehearsal")
    return parser.parse_args()


@dataclass(frozen=True)
class Row:
    case: Case
    batch: int
    memory: str
    times: dict[str, float]
    error: float
    operations: int

    @property
    def agrees(self) -> bool:
        return self.error <= MAX_ERRORS[self.case.precision]

    def ratio(self, peer: str) -> float:
        return self.times[peer] / self.times["keel"]

    def __str__(self) -> str:
        cells = [
            self.case.name,
            self.case.precision,
            str(self.batch),
            self.memory,
            f"{self.times['keel']:.3f}",
        ]
        for peer in self.case.given.peer:
            cells += [
                f"{self.times[peer]:.3f}",
                f"{self.ratio(peer):.2f}x" if self.agrees else "outputs differ",
            ]
        return (
            f"| {' | '.join(cells)} | {self.operations / self.times['keel'] / 1e9:.1f} | {self.error:.1e} |"
        )


def measure(
    case: Case, batch: int, memory: str, ours: ProcessPoolExecutor, theirs: ProcessPoolExecutor
) -> Row:
    workers = {"keel": ours} | dict.fromkeys(case.given.peer, theirs)
    times: dict[str, list[float]] = {engine: [] for engine in workers}
    for _, (engine, worker) in itertools.product(range(case.given.rounds), workers.items()):
        times[engine] += worker.submit(milliseconds, (engine, batch, memory), case.given.seconds).result()
    output, *expected = (
        worker.submit(first_output, (e, batch, memory)).result() for e, worker in workers.items()
    )
    error = max(relative_error([output], [other]) for other in expected)
    medians = {engine: statistics.median(all) for engine, all in times.items()}
    return Row(case, batch, memory, medians, error, theirs.submit(operations_of, batch).result())


def summarize(rows: list[Row], given: argparse.Namespace) -> None:
    print("\n| peer | memory | batch | geometric mean | worst |\n|---|---|---|--:|--:|")
    batches = [*([size] for size in given.batch), given.batch][: len(given.batch) + (len(given.batch) > 1)]
    for peer, memory, sizes in itertools.product(given.peer, given.memory, batches):
        if ratios := [
            row.ratio(peer) for row in rows if row.agrees and row.memory == memory and row.batch in sizes
        ]:
            mean = statistics.geometric_mean(ratios)
            print(
                f"| {peer} | {memory} | {' and '.join(map(str, sizes))} | {mean:.2f}x | {min(ratios):.2f}x |"
            )


def main() -> int:
    given = options()
    cases = [Case(name, precision, given) for name in given.model for precision in given.precision]
    # The workers are many, so each keeps to few threads.
    os.environ.setdefault("OMP_NUM_THREADS", "2")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    context = multiprocessing.get_context("spawn")
    lock = context.Lock()
    with ExitStack() as stack:
        workers = [
            [stack.enter_context(ProcessPoolExecutor(1, context, join, (lock,))) for _ in (keel, pytorch)]
            for _ in cases
        ]
        warming = [
            (ours.submit(warm_up, keel, case), theirs.submit(warm_up, pytorch, case))
            for case, (ours, theirs) in zip(cases, workers, strict=True)
        ]
        errors = [[error for future in pair if (error := future.exception())] for pair in warming]
        peers = "".join(f" {peer}, ms | speed-up |" for peer in given.peer)
        print(f"| model | precision | batch | memory | Keel, ms |{peers} Keel, TFLOP/s | error |")
        print("|---|---|--:|---" + "|--:" * (3 + 2 * len(given.peer)) + "|")
        rows = []
        for case, pair, failures in zip(cases, workers, errors, strict=True):
            if failures:
                print(f"{case.name} in {case.precision} failed: {failures!r}", file=sys.stderr)
                continue
            for batch, memory in itertools.product(given.batch, given.memory):
                rows.append(measure(case, batch, memory, *pair))
                print(rows[-1], flush=True)
        summarize(rows, given)
        print("\n| ceiling in | product, TFLOP/s | copy, TB/s |\n|---|--:|--:|")
        for case, (_, theirs) in zip(cases[: len(given.precision)], workers, strict=False):
            product, copy = theirs.submit(ceilings, case).result()
            print(f"| {case.precision} | {product:.0f} | {copy:.2f} |")
    return int(any(errors) or not all(row.agrees for row in rows))


if __name__ == "__main__":
    sys.exit(main())

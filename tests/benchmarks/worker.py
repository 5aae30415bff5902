"""An engine in a process of its own, which loads a model once and then times a round whenever it is asked."""

import contextlib
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

from tests.benchmarks import workloads
from tests.benchmarks.engines import Engine, import_engine
from tests.benchmarks.workloads import Workload
from tests.checkout import ROOT
from tests.models.inputs import Array, Feeds

T = TypeVar("T")


class EngineError(Exception):
    """An engine failed or gave wrong outputs, so its timing does not count."""


def memory_mib(key: str) -> float:
    return int(re.findall(rf"{key}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) / 1024


class Trial:
    """The worker's side."""

    def prepare(self, kind: type[Engine]) -> None:
        self._kind = kind
        import_engine(kind.package)

    def start(self, model: Path, threads: int, workload: Workload) -> float:
        """The milliseconds from the file to the first result. Imports and inputs are not counted."""
        self._workload = workload
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        self._resident = memory_mib("VmRSS")
        start = time.perf_counter()
        self._engine = self._kind(model, threads, workload.feeds if workload.fixed else None)
        self._engine.bind(workload.feeds)()
        return (time.perf_counter() - start) * 1e3

    def peak_growth(self) -> float:
        return memory_mib("VmHWM") - self._resident

    def results(self) -> list[Array]:
        return self._workload.results(self._engine)

    def round(self, seconds: float) -> float:
        return self._workload.round(self._engine, seconds)

    def unseen_over_repeated(self, inputs: list[Feeds]) -> float:
        return workloads.unseen_over_repeated(self._engine, inputs)


class Worker:
    """The caller's side. Between calls the process is stopped, so its spinning threads slow no rival."""

    def __init__(self, kind: type[Engine]) -> None:
        self.kind = kind

    def __enter__(self) -> Self:
        self._log = tempfile.TemporaryFile("w+")
        command = [sys.executable, "-c", f"from {__name__} import serve; serve()"]
        # NumPy's own threads spin for a while after it is imported.
        env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, cwd=ROOT, env=env, stdin=pipe, stdout=pipe, stderr=self._log
        )
        with contextlib.suppress(EngineError):  # `start` will fail for the same reason
            self.call(Trial.prepare, self.kind)
        return self

    def __exit__(self, *_: object) -> None:
        with self._log, contextlib.suppress(BrokenPipeError), self._process:
            self._process.kill()

    def start(self, model: Path, threads: int, workload: Workload) -> float:
        return self.call(Trial.start, model, threads, workload)

    def round(self, seconds: float) -> float:
        return self.call(Trial.round, seconds)

    def call(self, method: Callable[..., T], *arguments: object) -> T:
        assert self._process.stdin
        assert self._process.stdout
        self._process.send_signal(signal.SIGCONT)
        try:
            pickle.dump((method, arguments), self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
            result: T | EngineError = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            self._log.seek(0)
            last_line = self._log.read().strip().rpartition("\n")[2]
            result = EngineError(f"status {self._process.wait()}: {last_line}")
        self._process.send_signal(signal.SIGSTOP)
        if isinstance(result, EngineError):
            raise EngineError(f"{self.kind.title} failed: {result}")
        return result


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what an engine prints must not mix with them
    trial = Trial()
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        method, arguments = pickle.load(sys.stdin.buffer)
        workloads.spread_threads()
        try:
            result: Any = method(trial, *arguments)
        except Exception as error:
            result = EngineError(str(error).strip().rpartition("\n")[2])
        pickle.dump(result, replies)
        replies.flush()

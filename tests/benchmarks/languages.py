"""The cost of a call from each language, on a model so small that the call is much of its time."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.benchmarks import agreement
from tests.benchmarks.cases import select
from tests.benchmarks.engines import KeelCall, OnnxRuntimeCall
from tests.benchmarks.measure import Figures, Method, Result
from tests.benchmarks.report import failures, figure, table
from tests.benchmarks.worker import EngineError, Trial, Worker
from tests.bindings.csharp import programs
from tests.checkout import KEEL, ROOT
from tests.models import inputs, outputs, zoo
from tests.models.inputs import Array

CASE = select("mlp:1")[0]


@dataclass(frozen=True)
class Program:
    """A program with the command line of `keel run` and `keel bench`. Each call is a new process."""

    title: str
    command: tuple[str, ...]

    def call(self, *arguments: str) -> str:
        result = subprocess.run([*self.command, *arguments], cwd=ROOT, capture_output=True, text=True)
        if result.returncode != 0:
            last_line = result.stderr.strip().rpartition("\n")[2]
            raise EngineError(f"{self.title} exited with status {result.returncode}: {last_line}")
        return result.stdout

    def outputs(self, arguments: list[str]) -> list[Array]:
        with tempfile.TemporaryDirectory() as folder:
            self.call("run", *arguments, "-o", folder)
            return outputs.load(Path(folder))

    def round(self, arguments: list[str], seconds: float) -> float:
        return float(
            json.loads(self.call("bench", *arguments, "--seconds", str(seconds), "--json"))["median_ms"]
        )


# `keel bench` times keel::Session::run, so the command stands for C++.
PROGRAMS = [
    Program("Keel, C#", (*programs.command("Keel.Bench"), "plain")),
    Program("Keel, C#, bound", (*programs.command("Keel.Bench"), "bound")),
    Program("Keel, C++", (str(KEEL),)),
]


def measure_calls(method: Method) -> Result:
    programs.build("Bench")
    model, workload, result = zoo.model_path(CASE.model), CASE.workload(), Result()
    with Worker(OnnxRuntimeCall) as peer, Worker(KeelCall) as ours, tempfile.TemporaryDirectory() as folder:
        for worker in peer, ours:
            worker.start(model, method.threads, workload)
        expected = peer.call(Trial.results)
        files = inputs.save(workload.feeds, Path(folder))
        arguments = [str(model), *files, "--threads", str(method.threads)]
        results = {w.kind.title: partial(w.call, Trial.results) for w in (peer, ours)}
        results |= {p.title: partial(p.outputs, arguments) for p in PROGRAMS}
        for title, run in results.items():
            with result.trying(title):
                result.figures[title] = Figures(error=agreement.within(title, run(), expected))
        rounds = {w.kind.title: partial(w.round, method.seconds) for w in (peer, ours)}
        rounds |= {p.title: partial(p.round, arguments, method.seconds) for p in PROGRAMS}
        result.alternate(method.rounds, rounds)
    return result


def study(method: Method, part: str) -> tuple[str, list[Result]]:
    result = measure_calls(method)
    rows = [[title, figure(f.run_ms * 1e3), f"{f.spread:.0%}"] for title, f in result.figures.items()]
    header = [f"one call of {CASE.name}", "µs", "spread"]
    return "\n".join([table(header, rows), failures([(CASE.name, result)])]), [result]

"""`keel serve` beside ONNX Runtime behind FastAPI, under wrk's load. docs/serving.md has the method."""

import json
import math
import os
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.benchmarks.measure import Method, Result
from tests.benchmarks.report import figure, ratio, table
from tests.checkout import ROOT
from tests.models import outputs, zoo
from tests.models.inputs import Array, Feeds
from tests.serving import HOST, JSON_SIZE, Server, encode, send

SIZES = {"mlp": (1,), "minilm": (1, 16)}
CLIENTS = 64
PATH = "/v2/models/m/infer"
PEER = "ONNX Runtime, FastAPI"
PEER_WORKERS = 2
ENTRIES: dict[str, dict[str, object]] = {"Keel": {}, "Keel, batching": {"batching": {"max_size": 32}}}
# wrk does not count the requests that are under way when it stops, so its rounds are longer than the suite's.
LEAST_SECONDS = 3
MOST_ROUNDS = 3


@contextmanager
def fastapi_server(model: Path) -> Iterator[int]:
    """Gives its port."""
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "tests.benchmarks.fastapi_peer:app",
        f"--workers={PEER_WORKERS}",
    ]
    command += [f"--host={HOST}", f"--port={port}", "--loop=uvloop", "--http=httptools"]
    command += ["--no-access-log", "--no-proxy-headers"]
    environment = os.environ | {"MODEL": str(model), "ORT_DISABLE_TELEMETRY": "1"}
    with subprocess.Popen(command, cwd=ROOT, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            log = ""
            while log.count("startup complete") < PEER_WORKERS:
                log += (line := process.stderr.readline())
                if not line or "Traceback" in line:
                    raise RuntimeError(f"uvicorn did not start:\n{log}")
            yield port
        finally:
            process.terminate()
            process.communicate()


def answers(port: int, feeds: Feeds) -> list[list[Array]]:
    """One for each client, all asked for at once. This also warms a server up, and waits for its backlog."""
    with ThreadPoolExecutor(CLIENTS) as pool:
        received = pool.map(lambda _: send(port, PATH, *encode(feeds)), range(CLIENTS))
        return [list(answer.outputs().values()) for answer in received]


def load(port: int, feeds: Feeds, seconds: int) -> dict[str, float]:
    body, headers = encode(feeds)
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(body)
        command = ["wrk", "-t1", f"-c{CLIENTS}", f"-d{seconds}s", f"-s{Path(__file__).with_suffix('.lua')}"]
        command += [f"http://{HOST}:{port}{PATH}", "--", file.name, headers[JSON_SIZE]]
        return dict(json.loads(subprocess.check_output(command).splitlines()[-1]))


def measure(name: str, rounds: int, seconds: int, result: Result) -> dict[str, dict[str, float]]:
    """The medians of each server whose answers were all good; the others go to `result.failures`."""
    model, feeds = zoo.model_path(name), zoo.MODELS[name].inputs(*SIZES[name])
    with ExitStack() as stack:
        config = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "deploy.yaml"
        ports = {PEER: stack.enter_context(fastapi_server(model))}
        for title, entry in ENTRIES.items():
            config.write_text(json.dumps({"models": [{"name": "m", "path": str(model), **entry}]}))
            ports[title] = stack.enter_context(Server(config)).port
        expected = answers(ports[PEER], feeds)[0]
        figures: dict[str, list[dict[str, float]]] = {title: [] for title in ports}
        for number in range(rounds):
            for title in list(ports)[:: -1 if number % 2 else 1]:
                received = answers(ports[title], feeds)
                figures[title].append(load(ports[title], feeds, seconds))
                received += answers(ports[title], feeds)
                distance = max(outputs.relative_error(answer, expected) for answer in received)
                if (errors := figures[title][-1]["errors"]) or distance > outputs.MAX_RELATIVE_ERROR:
                    result.failures[title] = (
                        f"{title} on {name}: {errors} errors, outputs {distance:.1e} apart"
                    )
    return {
        title: {key: statistics.median(each[key] for each in series) for key in series[0]}
        for title, series in figures.items()
        if title not in result.failures
    }


def study(method: Method, part: str) -> tuple[str, list[Result]]:
    """`part` is one of the models, or empty for all."""
    if part and part not in SIZES:
        sys.exit(f"the server is timed on {' and '.join(SIZES)}, not on '{part}'")
    rounds, seconds = min(method.rounds, MOST_ROUNDS), max(math.ceil(method.seconds), LEAST_SECONDS)
    rows, results = [], []
    for name in [part] if part else SIZES:
        results.append(Result())
        medians = measure(name, rounds, seconds, results[-1])
        for title, own in medians.items():
            gain = own["rate"] / medians[PEER]["rate"] if PEER in medians else None
            rows.append(
                [f"{name}: {title}", *(figure(own[key]) for key in ("rate", "p50_ms", "p99_ms")), ratio(gain)]
            )
    header = [
        f"{CLIENTS} clients, {rounds} rounds of {seconds} s",
        "requests/s",
        "p50, ms",
        "p99, ms",
        "over FastAPI",
    ]
    notes = [f"- **Not counted**: {text}" for result in results for text in result.failures.values()]
    return "\n".join([table(header, rows), *notes]), results

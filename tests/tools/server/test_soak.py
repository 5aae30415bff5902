"""64 clients get only right answers, and memory stays flat, while the model is replaced again and again."""

import asyncio
import itertools
from contextlib import closing

import numpy as np
import psutil
import pytest

from tests.checkout import SANITIZED
from tests.models.small import write
from tests.serving import HOST, Answer, Server, encode, wire

CLIENTS = 64
WIDTH = 32
HIDDEN = 4096
CONFIG = "models: [{name: m, path: m.onnx, batching: {max_size: 16, max_delay: 500us}, warmup: [{x: 16x32}]}]"
# Whole numbers, so that every answer is exact. The weights take 1 MiB, so a leaked model would show.
GRAPH = f"""m (float[N, {WIDTH}] x) => (float[N, {WIDTH}] y) {{
    a = MatMul(x, first)
    b = Relu(a)
    c = MatMul(b, second)
    y = Add(c, version)
}}"""
RANDOM = np.random.default_rng(0)


def whole_numbers(*shape):
    return RANDOM.integers(-3, 4, shape).astype(np.float32)


FIRST, SECOND = whole_numbers(WIDTH, HIDDEN), whole_numbers(HIDDEN, WIDTH)


class Soak:
    def __init__(self, folder):
        self.model = folder / "m.onnx"
        self.answered = 0
        self.done = False
        self.live = 0
        self.write_version(0)

    def write_version(self, version):
        self.newest = version
        write(GRAPH, {"first": FIRST, "second": SECOND, "version": np.array(version, np.float32)}, self.model)

    async def exchange(self, reader, writer, request, expected):
        oldest = self.live
        writer.write(request)
        first, *fields = (await reader.readuntil(b"\r\n\r\n")).decode().lower().strip().split("\r\n")
        headers = dict(field.split(": ") for field in fields)
        body = await reader.readexactly(int(headers["content-length"]))
        y = Answer(int(first.split()[1]), headers, body).outputs()["y"]
        version = y.flat[0] - expected.flat[0]
        assert oldest <= version <= self.newest
        assert np.array_equal(y, expected + version)
        self.answered += 1

    async def client(self, port):
        """Each has inputs of its own, mixes sizes and forms, and connects again now and then."""
        cases = []
        for rows, binary in (1, True), (3, True), (2, False), (1, True):
            x = whole_numbers(rows, WIDTH)
            cases.append(
                (wire("/v2/models/m/infer", *encode({"x": x}, binary)), np.maximum(x @ FIRST, 0) @ SECOND)
            )
        while not self.done:
            reader, writer = await asyncio.open_connection(HOST, port)
            with closing(writer):
                for case in itertools.takewhile(lambda _: not self.done, cases * 25):
                    await self.exchange(reader, writer, *case)

    async def run(self, server, seconds, stages):
        """The server's resident MiB at the end of each stage, between which it reloads."""
        resident = []
        async with asyncio.TaskGroup() as clients:
            for _ in range(CLIENTS):
                clients.create_task(self.client(server.port))
            for stage in range(stages):
                if stage > 0:
                    self.write_version(stage)
                    assert (await asyncio.to_thread(server.reload)).startswith("reloaded")
                    self.live = stage
                enough = self.answered + 8 * CLIENTS
                await asyncio.sleep(seconds / stages)
                while self.answered < enough:
                    await asyncio.sleep(0.02)
                resident.append(psutil.Process(server.process.pid).memory_info().rss / 2**20)
            self.done = True
        return resident


@pytest.mark.parametrize("seconds", [2, pytest.param(60, marks=pytest.mark.slow)])
def test_soak(shell, seconds):
    soak = Soak(shell.folder)
    with Server(shell.folder / shell.file("deploy.yaml", CONFIG)) as server:
        resident = asyncio.run(soak.run(server, seconds, stages=12))
        assert server.metric("keel_requests_total") == soak.answered
        assert server.metric("keel_batch_size_count") < soak.answered
    print(f"{soak.answered} answers; resident MiB: {np.round(resident, 1)}")
    assert SANITIZED or min(resident[-3:]) < max(resident[:3]) + 3

"""The soak's loads. Each returns by how many bytes its process grew, so it needs one of its own."""

import ctypes
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from onnx import numpy_helper

import keel
from tests.cases import parse

THREADS = 8
WIDTH = 32
WEIGHTS = np.random.default_rng(0).integers(-2, 3, (WIDTH, WIDTH)).astype(np.float32)
GRAPH = """(float[B,T,32] x, int64[1] at) => (float[B,1,32] y, int64[3,?] where) <int64 n = {2}> {
    t = MatMul(x, w)  h = Relu(t)  where = NonZero(h)
    s = Loop(n, "", h) <body = l (int64 i, bool go, float[B,T,32] v) => (bool go, float[B,T,32] u) {
        u = Add(v, x) }>
    y = Gather<axis=1>(s, at) }"""


def model_bytes() -> bytes:
    model = parse(GRAPH)
    model.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
    return bytes(model.SerializeToString())


def resident_bytes(session: keel.InferenceSession | None = None) -> int:
    """Without what the session and malloc merely keep for reuse, which depends on how threads have met."""
    for name in session.runtime.allocator_stats() if session else ():
        assert session
        session.runtime.allocator(name).trim()
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def exercise(session: keel.InferenceSession, seed: int, count: int) -> None:
    """Runs on 384 shapes, which is more than the plans that are kept. One run in sixteen must fail."""
    random = np.random.default_rng(seed)
    numbers = random.integers(-3, 4, (8, 48, WIDTH)).astype(np.float32)
    products = np.maximum(numbers @ WEIGHTS, 0)
    for _ in range(count):
        batch, length, luck = random.integers((1, 1, 0), (9, 49, 16)).tolist()
        x, h = numbers[:batch, :length], products[:batch, :length]
        at = length if luck == 0 else length - 1
        try:
            y, where = session.run(None, {"x": x, "at": np.array([at])})
        except keel.InvalidArgument:
            assert at == length
        else:
            assert np.array_equal(y[:, 0], h[:, at] + 2 * x[:, at])
            assert where.shape[1] == np.count_nonzero(h)


def runs(provider: str, count: int) -> int:
    session = keel.InferenceSession(model_bytes(), providers=[provider])
    with ThreadPoolExecutor(THREADS) as pool:

        def load(total: int) -> int:
            list(pool.map(lambda seed: exercise(session, total + seed, total // THREADS), range(THREADS)))
            return resident_bytes(session)

        before = load(2000)
        return load(count) - before


def sessions(provider: str, count: int) -> int:
    model = model_bytes()

    def load(total: int) -> int:
        for seed in range(total):
            exercise(keel.InferenceSession(model, providers=[provider]), seed, 3)
        return resident_bytes()

    before = load(20)
    return load(count) - before

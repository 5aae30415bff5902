"""A plan that runs again becomes a CUDA graph, which stays right when anything about the run changes."""

from concurrent.futures import ThreadPoolExecutor
from ctypes import c_void_p

import numpy as np
import pytest

from tests.cases import parse
from tests.gpu.api import Binding, KeelError, Session, Value
from tests.models.inputs import normal

MODEL = parse("(float[N,N] x) => (float[N,N] y) { t = Transpose(x) y = Add(t, x) }")
LOOKUP = parse("(float[4] x, int64[2] i, int64[2] d) => (float[2] y) { q = Div(i, d) y = Gather(x, q) }")


def check(binding, x):
    binding.run()
    binding.synchronize()
    np.testing.assert_array_equal(binding.arrays()[0], x + x.T)


@pytest.mark.parametrize(("options", "graphs", "launches"), [("", 1, 4), (":graphs=false", 0, 0)])
def test_the_second_run_is_recorded(cuda, space, options, graphs, launches):
    session = Session(MODEL, "cuda" + options)
    x, y = (session.runtime.empty(normal(5, 5), space) for _ in range(2))
    binding = Binding(session, {"x": x}, {"y": y})
    for run in range(5):
        session.runtime.copy(Value.of(normal(5, 5) + run), x)
        check(binding, normal(5, 5) + run)
    stats = session.runtime.stats(space)
    assert (stats["NumGraphs"], stats["NumGraphLaunches"]) == (graphs, launches)


def test_runs_from_host_memory_are_replayed_too(cuda, space):
    session = Session(MODEL, "cuda")
    for run in range(10):
        x = normal(5, 5) + run
        np.testing.assert_array_equal(session.run({"x": x})[0], x + x.T)
    assert session.runtime.stats(space)["NumGraphLaunches"] >= 5


def test_one_graph_follows_a_shape_that_keeps_changing(cuda, space):
    session = Session(MODEL, "cuda")
    for side in range(2, 42):
        x = normal(side, side)
        np.testing.assert_array_equal(session.run({"x": x})[0], x + x.T)
    stats = session.runtime.stats(space)
    assert (stats["NumGraphs"], stats["NumGraphLaunches"]) == (1, 38)


def test_a_library_call_keeps_its_place_among_held_kernels(device):
    model = parse("(double[N,N] x) => (double[N,N] y) { t = Neg(x) p = MatMul(t, x) y = Sub(p, t) }")
    session = Session(model, device)
    for side in range(2, 8):
        x = normal(side, side).astype(np.float64)
        np.testing.assert_allclose(session.run({"x": x})[0], x - x @ x, atol=1e-12)


def test_shapes_buffers_and_streams_change(device, space):
    session = Session(MODEL, device)
    runtime, random = session.runtime, np.random.default_rng(0)
    arrays = [normal(side, side) + copy for side in (3, 40, 7) for copy in range(2)]
    values = [runtime.put(array, space) for array in arrays]
    # A null stream is CUDA's default one.
    streams = [runtime.stream(space), c_void_p() if device == "cuda" else runtime.stream(space)]
    binding, held = Binding(session, {}, space), []
    for step in range(300):
        which = random.integers(len(arrays))
        binding.bind("input", "x", values[which])
        if step > 100:
            binding.set_stream(space, streams[step // 7 % 2])
        check(binding, arrays[which])
        if step % 40 == 0:
            held.append((binding.output(), arrays[which]))
    for value, x in held:
        np.testing.assert_array_equal(runtime.get(value), x + x.T)


def test_concurrent_runs(device):
    session = Session(MODEL, device)

    def work(worker):
        for run in range(30):
            x = normal(9 + worker % 2 * run, 9 + worker % 2 * run) * worker + run
            np.testing.assert_array_equal(session.run({"x": x})[0], x + x.T)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.parametrize(
    ("indices", "divisors", "message"),
    [([1, 4], [1, 1], r"'y' \(Gather\).*index 4 is out of range"), ([1, 2], [1, 0], r"'q' \(Div\).*by zero")],
)
def test_a_fault_is_an_error_in_that_run_only(device, indices, divisors, message):
    session = Session(LOOKUP, device)
    good = {"x": normal(4), "i": np.array([6, -1]), "d": np.array([2, 1])}
    for _ in range(4):
        with pytest.raises(KeelError, match=message):
            session.run(good | {"i": np.array(indices), "d": np.array(divisors)})
        np.testing.assert_array_equal(session.run(good)[0], normal(4)[[3, 3]])


@pytest.mark.parametrize(
    "model",
    [
        "(float[1,8,4,4] x, float[8,8,1,1] w, float[8] b) => (float[1,8,4,4] y) { y = Conv(x, w, b) }",
        "(float[1,8,1,1] x, float[8,8,1,1] w, float[8] b) => (float[1,8,1,1] y) { y = Conv(x, w, b) }",
        "(float[4,8] x, float[8,8] w, float[8] b) => (float[4,8] y) { c = Gemm(x, w, b) y = Relu(c) }",
    ],
)
def test_the_callers_memory_need_not_be_aligned(device, space, model):
    model = parse(model)
    feeds = {i.name: normal(*(d.dim_value for d in i.type.tensor_type.shape.dim)) for i in model.graph.input}
    session, shifted = Session(model, device), {}
    for name, array in feeds.items():
        whole = session.runtime.put(np.append(np.float32(0), array), space)
        shifted[name] = Value.wrap(whole.address + array.itemsize, array.dtype, array.shape, space, whole)
    binding = Binding(session, shifted, space)
    binding.run()
    np.testing.assert_allclose(binding.arrays()[0], Session(model, "cpu").run(feeds)[0], atol=1e-5)

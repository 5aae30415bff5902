"""Weights go from the file to their packed form in pieces, and are held once."""

import numpy as np
import pytest
from onnx import numpy_helper

from tests.cases import Case, check, parse, reference
from tests.kernel.inspection import inspect
from tests.plugins.cpu.arithmetic import each_instruction_set

RNG = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


def model(text, **weights):
    result = parse(text)
    result.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    return result


def product(name, nodes, depth, **weights):
    text = f"(float[9,{depth}] x) => (float[] y) {{ {nodes} }}"
    return Case(name, model(text, **weights), [normal(9, depth)], reference, atol=1e-3)


@each_instruction_set
@pytest.mark.parametrize("threads", ["1", "3"])
def test_matrices(tmp_path, threads, env):
    plain, transposed = "y = MatMul(x, w)", "y = Gemm<transB=1>(x, w)"
    cases = [
        product("several bands", plain, 700, w=normal(700, 203)),
        product("rows wider than a piece", plain, 37, w=normal(37, 4171)),
        product("transposed", transposed, 700, w=normal(203, 700)),
        product("transposed, deeper than a piece", transposed, 4171, w=normal(70, 4171)),
        product("a batch", plain, 400, w=normal(2, 400, 170)),
        product(
            "behind two transposes", "t = Transpose(w) y = Gemm<transB=1>(x, t)", 300, w=normal(300, 250)
        ),
        product(
            "a batch transposed", "t = Transpose<perm=[0,2,1]>(w) y = MatMul(x, t)", 5, w=normal(2, 7, 5)
        ),
        product("all axes reversed", "t = Transpose(w) y = MatMul(x, t)", 5, w=normal(7, 5, 2)),
        product(
            "behind a cast and a reshape",
            "c = Cast<to=1>(w) r = Reshape(c, s) t = Transpose(r) y = MatMul(x, t)",
            300,
            w=normal(75000, dtype=np.float16),
            s=np.array([250, 300]),
        ),
        product(
            "a cast that rounds",
            "h = Cast<to=10>(w) c = Cast<to=1>(h) y = MatMul(x, c)",
            300,
            w=normal(300, 250),
        ),
        product("computed", "n = Neg(w) y = MatMul(x, n)", 700, w=normal(700, 203)),
        product("read both ways", "a = MatMul(x, w) y = Gemm<transB=1>(a, w)", 8, w=normal(8, 8)),
    ]
    check(tmp_path, cases, "--threads", threads, env=env)


@each_instruction_set
@pytest.mark.parametrize("paired", ["on", "off"])
def test_filters_with_a_batch_norm(tmp_path, paired, env):
    def case(name, weights, side, group=1):
        outputs, inputs = weights.shape[0], weights.shape[1] * group
        text = f"""(float[1,{inputs},{side},{side}] x) => (float[] y) {{ c = Conv<group={group}>(x, w)
            y = BatchNormalization(c, scale, bias, mean, variance) }}"""
        norm = {key: normal(outputs) for key in ["scale", "bias", "mean"]}
        graph = model(text, w=weights, variance=normal(outputs) ** 2 + 0.5, **norm)
        return Case(name, graph, [normal(1, inputs, side, side)], atol=3e-3)

    cases = [
        case("winograd", normal(150, 130, 3, 3), 16),
        case("pointwise", normal(300, 700, 1, 1), 8),
        case("too sparse to pair", normal(300, 700, 1, 1) * (normal(300, 700, 1, 1) > 0), 8),
        case("whole numbers", normal(150, 130, 3, 3).round(), 5),
        case("groups", normal(140, 70, 3, 3), 5, group=2),
    ]
    check(tmp_path, cases, "--threads", "2", env=env | {"KEEL_CPU_PAIRED": paired})


TABLE = normal(1003, 160)
TIED = model(
    """(int64[2,N] i) => (float[] e, float[] y) { e = Gather(w, i)  t = Transpose(w)  y = MatMul(e, t) }""",
    w=TABLE,
)
BRANCHES = model(
    """(bool c, float[2,1003] x) => (float[] y) { y = If(c) <
        then_branch = a () => (float[] p) { p = MatMul(x, w) },
        else_branch = b () => (float[] q) { n = Neg(x)  q = MatMul(n, w) }> }""",
    w=TABLE,
)


@each_instruction_set
def test_shared_weights(tmp_path, env):
    cases = [
        Case("tied", TIED, [np.array([[0, 64, -1], [1002, 961, -1003]])], atol=1e-3),
        Case("no rows", TIED, [np.zeros((2, 0), np.int64)]),
        Case("past the table", TIED, [np.array([[0], [1003]])], [], error="index 1003 is out of range"),
        *(Case(f"branch {c}", BRANCHES, [np.array(c), normal(2, 1003)], atol=1e-3) for c in [True, False]),
    ]
    check(tmp_path, cases, env=env)


@pytest.mark.parametrize("shared", [TIED, BRANCHES], ids=["embedding and head", "both branches"])
def test_a_shared_weight_is_held_once(tmp_path, shared):
    assert TABLE.nbytes <= inspect(tmp_path, shared)["memory"]["weight_bytes"] < 1.1 * TABLE.nbytes

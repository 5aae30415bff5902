"""A session that has met other shapes gives what a fresh one does, whether or not it revises a plan."""

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_array_equal

import keel

NODES = {
    "overwriting": "a = Neg(x) b = Add(a, w) c = Softmax<axis=0>(b) y = Mul(c, a) z = Softmax(w)",
    "views at moving offsets": """a = Neg(x) b, c = Split<num_outputs=2>(a) d = Slice(c, zero, one)
        e = Softmax(d) y = Concat<axis=0>(b, e, c) z = Add(d, w)""",
    "a transposition that is a view at times": "a = Neg(x) b = Transpose(a) y = Softmax(b) z = Transpose(w)",
    "a view that is the whole at times": "a = Neg(x) y = Slice(a, zero, three) z = Neg(w)",
    "sizes as data": """s = Shape(x) f = Cast<to=1>(s) a = Expand(f, pair) y = MatMul(a, a)
        t = Shape(w) z = ConstantOfShape(t)""",
    "workspace": "t = Transpose(x) a = MatMul(x, t) b = Softmax(a) y = MatMul(b, x) z = Neg(w)",
}


@pytest.mark.parametrize("name", NODES)
def test_results_do_not_depend_on_earlier_shapes(name):
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 21]>
        test (float[N,8] x, float[M,8] w) => (float[A,B] y, float[C,D] z)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] three = {{3}}, int64[2] pair = {{2, 2}}>
        {{ {NODES[name]} }}"""
    ).SerializeToString()
    random, session = np.random.default_rng(0), keel.InferenceSession(model)
    for rows in [*range(2, 12), 900, 901, 40, 39, 3, 2, 70, *random.integers(2, 80, 20)]:
        others = random.choice([1, rows]) if name == "overwriting" else 1
        inputs = {"x": random.standard_normal((rows, 8), "f"), "w": random.standard_normal((others, 8), "f")}
        for result, expected in zip(
            session.run(None, inputs), keel.InferenceSession(model).run(None, inputs), strict=True
        ):
            assert_array_equal(result, expected, strict=True)


def test_more_shapes_than_the_cache_holds_come_back_right():
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["" : 21]>
        test (float[N] x) => (float[M] y) { a = Neg(x) y = Concat<axis=0>(a, x) }"""
    )
    session = keel.InferenceSession(model.SerializeToString())
    for length in [*range(12), *range(12), *np.random.default_rng(0).integers(300, size=2000)]:
        x = np.arange(length, dtype=np.float32)
        assert_array_equal(session.run(None, {"x": x})[0], np.concatenate([-x, x]))

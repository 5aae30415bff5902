"""Each kernel at the sizes where it changes course: teams, tiles, units, batches and empty tensors."""

import numpy as np
import onnx
import pytest

from tests.cases import Case, check, node_model, onnx_runtime, parse, reference
from tests.gpu.api import Session
from tests.models.inputs import normal

BFLOAT16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)


def node(op, *inputs, oracle=onnx_runtime, outputs=1, constants=(), tolerance=1e-4, opset=23, **attributes):
    model = node_model(op, inputs, outputs, constants=constants, opset=opset, **attributes)
    given = [x for i, x in enumerate(inputs) if x is not None and i not in constants]
    return Case(
        f"{op} {[np.shape(x) for x in inputs]} {attributes}", model, given, oracle, tolerance, tolerance
    )


def graph(nodes, **inputs):
    """The nodes compute a float32 y."""
    types = {np.float32: "float", np.bool_: "bool"}
    declared = ", ".join(f"{types[x.dtype.type]}{list(x.shape)} {name}" for name, x in inputs.items())
    model = parse(f"({declared}) => (y) {{ {nodes} }}")
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return Case(f"{declared} {nodes}", model, list(inputs.values()), rtol=1e-4, atol=1e-4)


def on_cpu(model, feeds):
    return Session(model, "cpu").run(feeds)


def ints(*values):
    return np.array(values, np.int64)


def with_nan(x):
    x.flat[0] = np.nan
    return x


def elementwise():
    yield graph(
        "s = Add(a, b) t = Tanh(s) y = Where(m, t, a)",
        a=normal(90, 3, 171),
        b=normal(3, 1),
        m=normal(171) > 0,
    )
    extremes = np.array(
        [0, -0.0, 1e-7, 1e-40, 1.00048828125, 65519, 65520, 3.4e38, np.inf, np.nan], np.float32
    )
    for to in onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16:
        yield node("Cast", extremes, to=to, oracle=reference, tolerance=0)
    yield node(
        "Mul", normal(9).astype(BFLOAT16), normal(2, 9).astype(BFLOAT16), oracle=reference, tolerance=0
    )
    yield node("Range", np.int64(5), np.int64(-70), np.int64(-3))
    yield node("BatchNormalization", normal(2, 3, 5), *normal(3, 3), 1 + abs(normal(3)))


def movement():
    for dtype in np.uint8, np.float16, np.float32, np.int64:
        x = (normal(3, 5, 32) * 9).astype(np.int64).astype(dtype)
        yield node("Transpose", x, perm=[1, 0, 2])
        yield node("Transpose", x, perm=[2, 0, 1])
        yield node("Slice", x, ints(-1, 2), ints(-9, 22), ints(1, 2), ints(-2, 1))
        yield node("Concat", x, x[..., :0], x[..., :6], axis=2)
        yield node("Split", x, ints(16, 0, 16), axis=2, outputs=3)
        yield node("Gather", x, np.array([[4, -5], [0, 2]], np.int32), axis=1)
        yield node("GatherElements", x, ints(4, -5).reshape(1, 1, 2), axis=1)
        yield node("GatherND", x, ints(4, 7, 0, -1, 2, 31).reshape(3, 1, 2), batch_dims=1)
        yield node("Trilu", x, np.int64(-1), upper=0, oracle=reference)
        yield node("ConstantOfShape", ints(3, 700), value=onnx.numpy_helper.from_array(np.array([7], dtype)))
    yield node("Transpose", normal(2, 45, 3, 70).astype(np.float16), perm=[0, 3, 2, 1])
    yield node("Expand", normal(3, 1), ints(2, 3, 9000))
    yield node("Tile", normal(2, 3, 2, 3), ints(2, 3, 2, 2))


def lanes():
    for shape, axis in (
        ((70, 3), 1),
        ((41, 50), 1),
        ((2, 1500), 1),
        ((3, 40, 5), 1),
        ((20, 300), 0),
        ((0, 4), 1),
    ):
        x = normal(*shape)
        yield node("Softmax", x * 30, axis=axis)
        yield node("ReduceMean", x, ints(axis), oracle=reference)
        yield node("ArgMax", x.round(), axis=axis, select_last_index=1, oracle=reference)
        yield node("CumSum", x, np.int64(axis), exclusive=1, reverse=axis, oracle=on_cpu)
        yield node(
            "LayerNormalization",
            x + 9,
            normal(*shape[axis:]),
            normal(shape[-1]),
            axis=axis,
            outputs=3,
            oracle=on_cpu,
        )
    for length in 200, 1100:
        yield node(
            "LayerNormalization",
            normal(9, length) + 3e4,
            normal(length),
            normal(9, length),
            outputs=3,
            oracle=on_cpu,
        )
    yield node(
        "RMSNormalization",
        normal(3, 264).astype(np.float16),
        normal(264).astype(np.float16),
        oracle=on_cpu,
        tolerance=2e-3,
    )
    yield node("LayerNormalization", normal(2, 250) + 3e4, normal(250), oracle=on_cpu)
    yield node("ReduceMean", normal(3, 4, 5, 6, 7), ints(0, 2, 3))
    yield node("ReduceMax", np.zeros((2, 0), np.int8), ints(1), oracle=reference)
    yield node("ReduceLogSumExp", normal(3, 99) * 99, ints(1), oracle=reference)


def products():
    for a, b in (
        ((5, 7), (7, 3)),
        ((7,), (2, 7, 3)),
        ((2, 3, 5, 8), (8,)),
        ((2, 1, 5, 7), (3, 7, 3)),
        ((4, 0), (0, 3)),
    ):
        yield node("MatMul", normal(*a), normal(*b), oracle=reference)
    yield node("MatMul", normal(65538, 1, 2), normal(65538, 2, 1))
    yield node("MatMul", normal(3, 4).astype(np.float64), normal(4, 2).astype(np.float64))
    for c in (3,), (5, 1), (5, 3), ():
        yield node(
            "Gemm",
            normal(7, 5),
            normal(3, 7),
            np.asarray(normal(*c)),
            transA=1,
            transB=1,
            alpha=0.5,
            beta=2.0,
        )
    yield node("Gemm", normal(5, 0), normal(0, 3), normal(3), beta=2.0, oracle=reference)
    fused = "p = MatMul(a, b) s = Add(p, c) t = Add(d, s) y = Relu(t)"
    for d in (2, 5, 8), (5, 1), (3, 1, 1, 8):
        yield graph(fused, a=normal(2, 5, 4), b=normal(4, 8), c=normal(8), d=normal(*d))
    yield graph(fused, a=normal(2, 1, 5, 4), b=normal(3, 4, 8), c=normal(8), d=normal(2, 3, 5, 8))


def excitation(x, hidden):
    case = graph(
        "m = GlobalAveragePool(x) a = Conv(m, down, b) h = Sigmoid(a) c = Conv(h, up) g = HardSigmoid(c) "
        "y = Mul(g, x)",
        x=x + 1,
    )
    weights = {
        "down": normal(hidden, x.shape[1], 1, 1) / 4,
        "b": normal(hidden),
        "up": normal(x.shape[1], hidden, 1, 1),
    }
    case.model.graph.initializer.extend(onnx.numpy_helper.from_array(w, name) for name, w in weights.items())
    return case


def windows():
    for x, w, attributes in (
        ((2, 3, 9), (4, 3, 3), {"dilations": [2]}),
        ((2, 8, 9, 7), (6, 4, 3, 2), {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}),
        ((1, 4, 9, 7), (8, 1, 3, 3), {"group": 4, "auto_pad": "SAME_LOWER"}),
        ((1, 2, 4, 5, 6), (3, 2, 2, 3, 1), {"pads": [1] * 6}),
    ):
        for constants in (), (1, 2):
            yield node("Conv", normal(*x), normal(*w), normal(w[0]), constants=constants, **attributes)
    yield graph(
        "c = Conv(x, w, b) s = Add(c, x) y = Relu(s)", x=normal(2, 8, 5, 5), w=normal(8, 8, 1, 1), b=normal(8)
    )
    pooling = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 1, 0], "ceil_mode": 1}
    yield node("MaxPool", normal(2, 3, 8, 7), dilations=[2, 1], **pooling)
    for padded in 0, 1:
        yield node("AveragePool", normal(2, 3, 8, 7), count_include_pad=padded, **pooling)
    yield node("GlobalAveragePool", normal(2, 3, 9, 7))
    for shape in (3, 44, 5, 4), (1, 8, 30, 11):
        yield excitation(normal(*shape), hidden=7)
    yield node("GlobalAveragePool", normal(2, 44, 19, 7))
    for x in normal(1, 8, 8, 7), normal(2, 40, 29, 25):
        yield node("MaxPool", x, **pooling)
    for x in normal(1, 3, 9, 7), normal(1, 8, 9, 7), normal(2, 24, 29, 25):
        channels = x.shape[1]
        window = {"pads": [1, 2, 0, 1], "strides": [1, 2], "dilations": [2, 1], "group": channels}
        yield node("Conv", x, normal(channels, 1, 3, 5), normal(channels), constants=(1, 2), **window)


def attention():
    options = {"oracle": reference}
    yield node(
        "Attention", normal(1, 2, 19, 70), normal(1, 2, 37, 70), normal(1, 2, 37, 65), is_causal=1, **options
    )
    past = normal(2, 2, 40, 8), normal(2, 2, 40, 8) + 1
    heads = {"q_num_heads": 6, "kv_num_heads": 2, "outputs": 3}
    yield node(
        "Attention",
        normal(2, 1, 48),
        normal(2, 1, 16),
        -normal(2, 1, 16),
        normal(1, 41),
        *past,
        **heads,
        **options,
    )
    # The first 32 keys are all masked for the first query.
    mask = np.arange(50) >= np.array([[40], [3], [0]])
    yield graph(
        "t = Transpose<perm = [0, 2, 1]>(k) s = MatMul(q, t) low = Constant<value_float = -inf>() "
        "m = Where(mask, s, low) p = Softmax(m) y = MatMul(p, v)",
        q=normal(2, 3, 8),
        k=normal(2, 50, 8),
        v=normal(1, 50, 4),
        mask=mask,
    )


def nans():
    infinite = normal(1, 8, 4, 4)
    infinite.flat[0] = np.inf
    for case in (
        # cuDNN's Relu has an upper bound.
        graph("c = Conv(x, w, b) y = Relu(c)", x=infinite, w=normal(8, 8, 1, 1), b=normal(8)),
        graph("p = Gemm(a, b, c) y = Relu(p)", a=with_nan(normal(8, 16)), b=normal(16, 8), c=normal(8)),
        graph(
            "c = Conv(x, w, b) y = Relu(c)", x=with_nan(normal(1, 8, 4, 4)), w=normal(8, 8, 1, 1), b=normal(8)
        ),
        node("MaxPool", with_nan(normal(1, 2, 4, 4)), kernel_shape=[2, 2]),
        node("Softmax", with_nan(normal(2, 40))),
    ):
        case.outputs = on_cpu
        yield case


@pytest.mark.parametrize("table", [elementwise, movement, lanes, products, windows, attention, nans])
def test_operators(tmp_path, device, table):
    check(tmp_path, table(), "-p", device, "--no-fallback")

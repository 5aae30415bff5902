"""Graphs that tempt a rewrite, a symbolic short cut or a window's arithmetic into another result."""

import re

import numpy as np
import pytest
from onnx import helper

from tests.cases import Case, check, onnx_runtime, parse, reference, tensor_proto

INF = float("inf")
f, i = np.float32, np.int64
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, f)


def graph(name, body, weights, inputs, expected, *, opset=21, error=None):
    """The outputs are named y, y1 and so on. No input's size is known at load."""
    model = parse(f"() => () {{ {body} }}", opset)
    for value, array in inputs.items():
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(helper.make_tensor_value_info(value, dtype, [None] * array.ndim))
    model.graph.initializer.extend(tensor_proto(array, value) for value, array in weights.items())
    for value in sorted(set(re.findall(r"\by\d?\b", body))):
        model.graph.output.add(name=value)
    return Case(name, model, [*inputs.values()], expected, rtol=1e-4, atol=1e-6, error=error)


def folds():
    weights, image = normal(4, 4, 3, 3), normal(1, 4, 6, 6)
    scaled = "t = Conv(x, w)  y = Mul(t, s)"
    yield graph("a scale along the width", scaled, {"w": weights, "s": normal(4)}, {"x": image}, reference)
    for name, x, w, s in ("overflow", 1e-30, 1e20, 1e20), ("underflow", 1e33, 1e-25, 1e-25):
        body = f"{scaled.replace('y =', 'u =')}  y = Div(u, s)"
        yield graph(
            f"folded weights would {name}",
            body,
            {"w": f([[[w]]]), "s": f(s)},
            {"x": f([[[x]]])},
            [f([[[x * w]]])],
        )
    yield graph(
        "a residual is larger than the convolution",
        "t = Conv(x, w)  u = Add(t, s)  y = Relu(u)",
        {"w": weights},
        {"x": normal(1, 4, 3, 3), "s": normal(1, 4, 4, 4)},
        reference,
    )
    yield graph(
        "a normalisation whose means are on different axes",
        """m = ReduceMean<axes=[1]>(x)  d = Sub(x, m)  p = Mul(d, d)  v = ReduceMean<axes=[2]>(p)
           e = Add(v, epsilon)  s = Sqrt(e)  y = Div(d, s)""",
        {"epsilon": f(1e-5)},
        {"x": normal(2, 4, 4)},
        reference,
        opset=17,
    )
    yield graph(
        "attention whose old Softmax spans two axes",
        "s = MatMul(q, k)  p = Softmax<axis=2>(s)  y = MatMul(p, v)",
        {},
        {name: normal(1, 2, 4, 4) for name in "qkv"},
        onnx_runtime,
        opset=11,
    )
    zeros = {"p": f(0), "n": f(-0.0)}
    yield graph(
        "two zeros differ", "y = Div(x, p)  y1 = Div(x, n)", zeros, {"x": f([1])}, [f([INF]), f([-INF])]
    )


def sizes():
    x = {"x": np.zeros((3, 5), f)}
    yield graph(
        "products wrap in int32",
        "s = Shape(x)  a = Cast<to=6>(s)  b = Mul(a, k)  y = Cast<to=7>(b)  y1 = Div(b, k)  y2 = Max(b, a)",
        {"k": np.int32(2**30)},
        x,
        [i([-(2**30), 2**30]), np.int32([-1, 1]), np.int32([3, 2**30])],
    )
    yield graph(
        "a cast to int32 wraps",
        "s = Shape(x)  b = Mul(s, k)  a = Cast<to=6>(b)  y = Cast<to=7>(a)",
        {"k": i(2**30 + 1)},
        x,
        [i([3 - 2**30, 5 + 2**30])],
    )
    yield graph(
        "products wrap in int64",
        "s = Shape(x)  b = Mul(s, k)  y = Max(b, s)  y1 = Div(b, k)  y2 = Min(b, h)",
        {"k": i(2**62), "h": i(2**60)},
        x,
        [i([3, 2**62]), i([-1, 1]), i([-(2**62), 2**60])],
    )
    yield graph(
        "so do sums", "s = Shape(x)  b = Add(s, k)  y = Max(b, s)", {"k": i(2**63 - 1)}, x, [i([3, 5])]
    )
    yield graph(
        "negative differences",
        "s = Shape(x)  b = Sub(s, k)  y = Div(b, t)  y1 = Mod(b, t)  y2 = Mod<fmod=1>(b, t)",
        {"k": i(8), "t": i(2)},
        x,
        [i([-2, -1]), i([1, 1]), i([-1, -1])],
    )


def windows():
    def pool(name, node, values, result, error=None):
        shape = i([1, 1, len(result)])
        return graph(
            name,
            f"y = {node}(x)  y1 = Shape(y)",
            {},
            {"x": f([[values]])},
            [f([[result]]), shape],
            opset=22,
            error=error,
        )

    yield pool("a window overhangs", "MaxPool<kernel_shape=[3], strides=[2]>", [1, 2], [])
    yield pool("so does an average's", "AveragePool<kernel_shape=[3]>", [1, 2], [])
    yield pool("ceil_mode keeps it", "AveragePool<kernel_shape=[3], strides=[2], ceil_mode=1>", [1, 2], [1.5])
    yield pool("a negative size", "MaxPool<kernel_shape=[4]>", [1, 2], [], error="the window spans 4")
    valid = 'MaxPool<kernel_shape=[2], strides=[2], ceil_mode=1, auto_pad="VALID">'
    yield pool("VALID takes whole windows only", valid, [1, 2, 3, 4, 5], [2, 4])
    same = 'MaxPool<kernel_shape=[2], dilations=[3], strides=[2], auto_pad="SAME_LOWER">'
    yield pool("SAME covers the dilation", same, [1, 2, 3, 4, 5], [2, 4, 3])


def rare_forms():
    yield graph(
        "an old BatchNormalization trains if it has statistics as outputs",
        "c = Conv(x, w)  y, y1, y2, y3, y4 = BatchNormalization<epsilon=0.0, momentum=0.5>(c, a, b, b, a)",
        {"w": f([[[1]]]), "a": f([1]), "b": f([0])},
        {"x": f([[[1, 5]]])},
        [f([[[-1, 1]]]), f([1.5]), f([2.5]), f([3]), f([4])],
        opset=9,
    )
    yield graph(
        "complex numbers are scattered",
        'y = ScatterElements<reduction="add">(x, at, u)  y1 = ScatterElements<reduction="mul">(x, at, u)',
        {"at": i([0, 0])},
        {"x": np.complex64([1j, 2]), "u": np.complex64([1j, 3])},
        [np.complex64([3 + 2j, 2]), np.complex64([-3, 2])],
    )
    # ONNX's own bodies for these do not type-check.
    x = {"x": np.float64([1, 5])}
    yield graph("float64 moments", "y = MeanVarianceNormalization<axes=[0]>(x)", {}, x, [np.float64([-1, 1])])
    yield graph(
        "an int32 shape", "y = CenterCropPad(x, s)", {"s": np.int32([4])}, x, [np.float64([0, 1, 5, 0])]
    )
    yield graph(
        "the scale's type is the result's",
        "y = RMSNormalization<epsilon=0.0>(x, s)",
        {"s": np.float64([2, 3])},
        {"x": f([4, -4])},
        [np.float64([2, -3])],
        opset=23,
    )
    q = np.zeros((1, 1, 2, 1))
    inputs = {"q": q, "k": q, "v": f([1, 3]).reshape(q.shape)}
    yield graph("values of another type", "y = Attention(q, k, v)", {}, inputs, [q + 2], opset=23)
    inputs |= {"v": np.float64(inputs["v"]), "m": np.zeros((2, 2))}
    causal = "y = Attention<is_causal=1>(q, k, v, m)"
    yield graph("a causal float64 mask", causal, {}, inputs, [np.float64([1, 2]).reshape(q.shape)], opset=24)


@pytest.mark.parametrize("arguments", [(), ("--no-fusion",)], ids=["fused", "unfused"])
def test_results_follow_the_definitions(tmp_path, arguments):
    check(tmp_path, [*folds(), *sizes(), *windows(), *rare_forms()], *arguments)

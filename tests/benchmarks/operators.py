"""The single operators that the sweep times. To add one, yield a Row from its family."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from tests.models.inputs import Array, normal
from tests.models.outputs import MAX_RELATIVE_ERROR


@dataclass(frozen=True)
class Size:
    matrix: tuple[int, int]
    image: tuple[int, int, int, int]
    width: int
    """Of a layer, for operators that do more than a pass over their input."""


# Odd, so that nothing divides into vectors or tiles. A large input has about a million elements.
SIZES = {"small": Size((7, 37), (1, 5, 13, 17), 19), "large": Size((1021, 1031), (1, 35, 167, 181), 259)}


class Weight:
    """An input that is an initializer. Lists and numbers are too, as int64 or float32."""

    def __init__(self, array: Any) -> None:
        self.array = array


class Row:
    def __init__(self, name: str, *inputs: Any, limit: float = MAX_RELATIVE_ERROR, **more: Any) -> None:
        """`name` starts with the operator's. `more` is for node_model: attributes, `outputs` and `opset`."""
        self.name, self.inputs, self.limit, self.more = name, inputs, limit, more


Rows = Iterator[Row]
ANY_VALUES = 1e9  # as a limit, this leaves only types and shapes to agree
HALF = 2e-3
ROUNDED = 1e-2  # integers that a tie may move by one


def other(*shape: int) -> Array:
    return normal(1, *shape).reshape(shape)


def integers(high: int, *shape: int, dtype: Any = np.int64) -> Array:
    return np.random.default_rng(shape).integers(high, size=shape).astype(dtype)


def elementwise(size: Size) -> Rows:
    rows, columns = size.matrix
    x, y, image = normal(rows, columns), other(rows, columns), normal(*size.image)
    unary = "Relu Sigmoid Tanh Erf Exp Sin Cos Tan Atan Sinh Asinh Abs Neg Floor Round Sign Softplus"
    for op in f"{unary} Softsign Elu Selu Celu LeakyRelu HardSwish Mish Gelu Shrink IsNaN IsInf".split():
        yield Row(op, x)
    yield from (Row(op, abs(x) + 0.1) for op in ("Log", "Sqrt", "Reciprocal"))
    yield Row("Asin", np.tanh(x))
    yield Row("Clip", x, -0.5, 0.5)
    yield from (Row(op, x, y) for op in ("Add", "Div", "Max", "Less", "Equal"))
    yield Row("Add, a row", x, other(columns))
    yield Row("Mul, a column", x, other(rows, 1))
    yield Row("Mul, outer", other(rows, 1), other(columns))
    yield Row("Add, rows of 3", normal(x.size // 3, 3), other(3))
    yield Row("Mul, per row of 3", normal(x.size // 3, 3), other(x.size // 3, 1))
    yield Row("PRelu", image, Weight(other(size.image[1], 1, 1)))
    yield Row("Sum, of three", x, y, -x)
    yield Row("Pow, 2", x, 2.0)
    yield Row("Pow, 1.5", abs(x), 1.5)
    yield Row("Pow", abs(x) + 0.1, y)
    yield Row("Mod, float", x, abs(y) + 0.1, fmod=1)
    yield Row("Where", x > 0, x, y)
    yield Row("Where, int64", x > 0, integers(9, rows, columns), [0])
    yield Row("And", x > 0, y > 0)
    yield Row("Not", x > 0)
    for dtype in "float16", "float64", "int32", "int64", "uint8":
        yield Row(f"Add, {dtype}", (abs(x) * 9).astype(dtype), (abs(y) * 9).astype(dtype), limit=HALF)
    whole = integers(1000, rows, columns)
    yield from (Row(f"{op}, int64", whole, whole[::-1] + 1) for op in ("Mul", "Div", "Mod", "Equal", "Min"))
    yield Row("BitwiseXor", whole.astype(np.int32), whole[::-1].astype(np.int32))
    yield from (Row(f"{op}, float64", x.astype(np.float64)) for op in ("Exp", "Tanh", "Sigmoid"))


def casts(size: Size) -> Rows:
    x = abs(normal(*size.matrix)) * 30
    pairs = "float32>float16 float16>float32 float32>int32 float32>int64 int64>float32 uint8>float32"
    for pair in f"{pairs} float32>uint8 bool>float32 float32>bool float64>float32 int64>int32".split():
        source, target = pair.split(">")
        to = np_dtype_to_tensor_dtype(np.dtype(target))
        yield Row(f"Cast, {source} to {target}", x.astype(source), to=to)


def reductions(size: Size) -> Rows:
    x, image = normal(*size.matrix), normal(*size.image)
    narrow = normal(x.size // 4, 4)
    for op in "ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2", "ReduceLogSumExp":
        yield Row(f"{op}, rows", x, [1])
        yield Row(f"{op}, columns", x, [0])
        yield Row(f"{op}, rows of 4", narrow, [1])
    yield Row("ReduceSum, all", abs(x))
    yield Row("ReduceSum, 4 columns", abs(narrow), [0])
    yield Row("ReduceMean, channels", image, [1])
    yield Row("ReduceMean, all but channels", image, [0, 2, 3])
    yield Row("ReduceMin, small matrices", normal(x.size // 15, 5, 3), [1])
    yield Row("ReduceMax, rows of 20", normal(x.size // 20, 20), [1])
    yield Row("ReduceProd, rows", 1 + x / 100, [1])
    yield from (Row(f"{op}, int64", integers(99, *x.shape), [1]) for op in ("ReduceSum", "ReduceMax"))
    for name, array, axis in ("rows", x, 1), ("columns", x, 0), ("rows of 4", narrow, 1):
        yield Row(f"ArgMax, {name}", array, axis=axis)
        yield Row(f"TopK, {name}", array, [3], axis=axis, outputs=2)
    yield Row("TopK, a full sort", x[:99], [x.shape[1]], outputs=2)
    yield Row("CumSum, rows", x, 1)
    yield Row("CumSum, columns", x, 0)
    yield Row("CumSum, int64", integers(9, *x.shape), 1)


def normalisation(size: Size) -> Rows:
    x, image = normal(*size.matrix), normal(*size.image)
    narrow, row, channel = (
        normal(x.size // 5, 5),
        Weight(other(x.shape[1])),
        Weight(abs(other(size.image[1]))),
    )
    for op in "Softmax", "LogSoftmax", "Hardmax", "LpNormalization":
        yield Row(f"{op}, rows", x, axis=1)
        yield Row(f"{op}, channels", image, axis=1)
        yield Row(f"{op}, rows of 5", narrow, axis=1)
    yield Row("LayerNormalization", x, row, row)
    yield Row("LayerNormalization, rows of 5", narrow, Weight(other(5)))
    yield Row("RMSNormalization", x, row, opset=23)
    yield Row("InstanceNormalization", image, channel, channel)
    yield Row("GroupNormalization", image, channel, channel, num_groups=5)
    yield Row("BatchNormalization", image, channel, channel, channel, channel)
    yield Row("MeanVarianceNormalization", image)
    yield Row("LRN", image, size=5)


def movement(size: Size) -> Rows:
    x, image = normal(*size.matrix), normal(*size.image)
    narrow, (_, _, height, width) = normal(x.size // 3, 3), size.image
    yield Row("Transpose", x)
    yield from (Row(f"Transpose, {dtype}", (abs(x) * 9).astype(dtype)) for dtype in ("uint8", "int64"))
    for order in "0231", "0312", "0213":
        yield Row(f"Transpose, {order}", image, perm=list(map(int, order)))
    yield Row("Transpose, from 3 channels", narrow)
    yield Row("Transpose, to 3 channels", narrow.T.copy())
    yield Row("Transpose, small matrices", normal(x.size // 16, 4, 4), perm=[0, 2, 1])
    yield Row("Concat, rows", x, x, axis=0)
    yield Row("Concat, columns", x, x, axis=1)
    yield Row("Concat, rows of 3", narrow, narrow, axis=1)
    yield Row("Split", x, axis=1, num_outputs=3, outputs=3)
    yield Row("Split, rows of 3", narrow, axis=1, num_outputs=3, outputs=3)
    yield Row("Slice", x, [1, 1], [-1, -1])
    yield Row("Slice, every other", x, [0], [9999], [1], [2])
    yield Row("Slice, reversed", x, [-1], [-9999], [1], [-1])
    for mode in "constant", "reflect", "edge", "wrap":
        yield Row(f"Pad, {mode}", image, [0, 0, 2, 3, 0, 0, 2, 3], mode=mode)
    yield Row("Tile", x, [1, 2])
    yield Row("Expand, rows", x[:1], list(x.shape))
    yield Row("Expand, columns", x[:, :1].copy(), list(x.shape))
    yield Row("DepthToSpace", normal(1, 36, height, width), blocksize=2, mode="CRD")
    yield Row("SpaceToDepth", normal(1, 35, height + 1, width + 1), blocksize=2)
    yield Row("Trilu", x)
    yield Row("ReverseSequence", image[0], integers(size.image[1], height) + 1)
    yield Row("ConstantOfShape", np.array(x.shape))
    yield Row("Range", np.array(0), np.array(x.size), np.array(1))


def indexing(size: Size) -> Rows:
    (rows, columns), x = size.matrix, normal(*size.matrix)
    each = integers(columns, rows, columns)
    places = np.stack(np.unravel_index(np.random.default_rng(0).permutation(x.size)[::4], x.shape), axis=1)
    yield Row("Gather, rows", x, integers(rows, rows))
    yield Row("Gather, columns", x, integers(columns, columns), axis=1)
    yield Row("Gather, elements", x.ravel(), integers(x.size, x.size // 4))
    yield Row("GatherElements", x, each, axis=1)
    yield Row("GatherND", x, places)
    yield Row("ScatterElements", x, each.argsort(axis=1), -x, axis=1)
    yield Row("ScatterElements, add", x, each, -x, axis=1, reduction="add")
    yield Row("ScatterND, elements", x, places, normal(len(places)))
    yield Row("ScatterND, rows", x, np.arange(0, rows, 2)[:, None].copy(), x[::2] * 2)
    yield Row("NonZero", x > 0)
    yield Row("Compress", x, other(rows) > 0, axis=0)
    yield Row("Compress, elements", x, other(x.size) > 0)
    yield Row("OneHot", integers(columns, rows), columns, [0.0, 1.0])
    yield Row("Unique", integers(999, x.size // 16), outputs=4)


def random(size: Size) -> Rows:
    x = normal(*size.matrix)
    yield Row("RandomNormalLike", x, limit=ANY_VALUES)
    yield Row("RandomUniformLike", x, limit=ANY_VALUES)
    yield Row("Bernoulli", abs(np.tanh(x)), limit=ANY_VALUES)
    yield Row("Multinomial", x, sample_size=9, limit=ANY_VALUES)
    yield Row("Dropout", x, 0.3, Weight(np.array(True)), limit=ANY_VALUES)


def resampling(size: Size) -> Rows:
    image, (_, channels, height, width) = normal(*size.image), size.image
    photo = integers(256, 1, 3 * height, 3 * width, 3, dtype=np.uint8)
    for mode in "nearest", "linear", "cubic":
        for scale in 2.0, 0.6:
            yield Row(f"Resize, {mode} by {scale}", image, None, [1.0, 1.0, scale, scale], mode=mode)
    yield Row("Resize, nearest by 1.375", image, None, [1.0, 1.0, 1.375, 1.375])
    yield Row("Resize, antialiased", image, None, [1.0, 1.0, 0.4, 0.4], mode="linear", antialias=1)
    for mode in "nearest", "linear":
        for layout, x, scales in (
            ("first", photo.transpose(0, 3, 1, 2).copy(), [1.0, 1.0, 1.375, 1.375]),
            ("last", photo, [1.0, 1.375, 1.375, 1.0]),
        ):
            yield Row(f"Resize, {mode}, uint8, channels {layout}", x, None, scales, mode=mode, limit=ROUNDED)
    grid = np.tanh(other(1, height, width, 2)) * 1.1
    yield from (Row(f"GridSample, {mode}", image, grid, mode=mode) for mode in ("nearest", "linear", "cubic"))
    smooth = np.stack(np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height)), axis=2) + grid / 50
    yield Row("GridSample, a smooth flow", image, smooth.astype(np.float32))
    yield Row("GridSample, 3 channels", image[:, :3], grid, padding_mode="border")
    yield Row("AffineGrid", normal(1, 2, 3), list(size.image))
    corners = abs(normal(size.width, 2)) * height / 5
    boxes = np.hstack([corners, corners + height / 4])
    yield Row("RoiAlign", image, boxes, np.zeros(len(boxes), np.int64), output_height=7, output_width=7)
    yield Row("NonMaxSuppression", boxes[None], normal(1, channels, len(boxes)), [50], [0.5])
    yield Row("Col2Im", normal(1, 27, (height - 2) * (width - 2)), [height, width], [3, 3])


def signal(size: Size) -> Rows:
    for length in 256, 400, 251:
        yield Row(f"DFT, {length}", normal(size.width, length, 2))
    yield Row("DFT, real", normal(size.width, 512, 1), onesided=1)
    for length in 512, 400:
        window = Weight(np.hanning(length).astype(np.float32))
        yield Row(f"STFT, {length}", normal(1, 160 * size.width, 1), 160, window)


def einsum(size: Size) -> Rows:
    n = size.width
    x, heads = normal(n, n + 2), normal(3, n, 5, 33)
    yield Row("Einsum, a weight", x, Weight(other(n + 2, n)), equation="ij,jk->ik")
    yield Row("Einsum, a transposed weight, 3 rows", x[:3], Weight(other(3 * n, n + 2)), equation="ij,kj->ik")
    yield Row("Einsum, a weight by heads", heads[:1, :9], Weight(other(5, 33, n)), equation="bthd,hdo->bto")
    yield Row(
        "Einsum, a large weight, 33 rows",
        normal(33, 4 * n),
        Weight(other(4 * n, 4 * n)),
        equation="ij,jk->ik",
    )
    yield Row("Einsum, scores", heads, -heads, equation="bqhd,bkhd->bhqk")
    yield Row("Einsum, row dots", x, -x, equation="ij,ij->i")
    yield Row("Einsum, outer", x[0], x[1], equation="i,j->ij")
    yield Row("Einsum, a chain", x, x.T.copy(), x, equation="ij,jk,kl->il")
    yield Row("Det", normal(n, 3, 3))


def products(size: Size) -> Rows:
    n = size.width
    x, w = normal(n, n + 2), other(n + 2, 3 * n)
    yield Row("MatMul, a weight", x, Weight(w))
    yield Row("MatMul", x, w)
    yield Row("MatMul, one row", x[:1], w)
    yield Row("MatMul, one column", w, other(3 * n, 1))
    yield Row("MatMul, points of 3", normal(n * n, 3), Weight(other(3, 3)))
    yield Row("MatMul, a batch of rows", normal(n, 1, 64), other(n, 64, 50))
    yield Row("MatMul, a batch of small ones", normal(9 * n, 5, 7), other(9 * n, 7, 3))
    yield from (
        Row(f"MatMul, {t}", (x * 3).astype(t), (w * 3).astype(t), limit=HALF)
        for t in ("float16", "float64", "int32")
    )
    yield Row("Gemm, transposed", x.T.copy(), w.T.copy(), other(3 * n), transA=1, transB=1)
    heads = normal(1, 5, n, 40)
    yield Row("Attention", heads, -heads, heads, opset=23)
    yield Row("Attention, causal", heads, -heads, heads, is_causal=1, opset=23)
    for op, gates in ("LSTM", 4), ("GRU", 3), ("RNN", 1):
        weights = Weight(normal(1, gates * n, n) / n), Weight(other(1, gates * n, n) / n)
        yield from (Row(f"{op}, batch {b}", normal(21, b, n), *weights, hidden_size=n) for b in (1, 9))


def convolutions(size: Size) -> Rows:
    image, c = normal(*size.image), size.image[1]
    yield from (Row(f"Conv, {k}x{k}", image, Weight(other(c + 2, c, k, k))) for k in (1, 3, 5))
    yield Row("Conv, stride 2", image, Weight(other(c, c, 3, 3)), strides=[2, 2])
    yield Row("Conv, dilated", image, Weight(other(c, c, 3, 3)), dilations=[2, 2])
    yield Row("Conv, 5 groups", image, Weight(other(c, c // 5, 3, 3)), group=5)
    yield Row("Conv, depthwise", image, Weight(other(c, 1, 3, 3)), group=c)
    planes = normal(1, 2 * size.width, 7, 9)
    yield Row("Conv, small planes", planes, Weight(other(2 * size.width, 1, 3, 3)), group=2 * size.width)
    yield Row("Conv, 1-D", image.reshape(1, c, -1), Weight(other(c, c, 7)))
    yield Row("Conv, 3-D", image[None], Weight(other(5, 1, 3, 3, 3)))
    yield Row("Conv, whole rows", image[:, :1].copy(), Weight(other(3 * c, 1, 3, size.image[3])))
    yield Row("ConvTranspose", image, Weight(other(c, 7, 4, 4)), strides=[2, 2])
    yield Row("ConvTranspose, depthwise", image, Weight(other(c, 1, 4, 4)), strides=[2, 2], group=c)
    yield Row(
        "ConvTranspose, overlapping frames", image[:, :, 0].copy(), Weight(other(c, 1, 400)), strides=[160]
    )
    yield Row("MaxPool, small planes", normal(1, 2 * size.width, 13, 15), kernel_shape=[2, 2], strides=[2, 2])
    for op in "MaxPool", "AveragePool", "LpPool":
        yield Row(op, image, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    yield Row("MaxPool, 13x13", image, kernel_shape=[13, 13], pads=[6] * 4)
    yield Row("MaxPool, with indices", image, kernel_shape=[2, 2], strides=[2, 2], outputs=2)
    yield from (Row(op, image) for op in ("GlobalAveragePool", "GlobalMaxPool"))


def quantisation(size: Size) -> Rows:
    n, x, c = size.width, normal(*size.matrix), size.image[1]
    zero, signed_zero = Weight(np.uint8(128)), Weight(np.int8(0))
    a, b = integers(256, n, n + 2, dtype=np.uint8), Weight(integers(64, n + 2, 3 * n, dtype=np.int8))
    image, filters = (
        integers(256, *size.image, dtype=np.uint8),
        Weight(integers(64, c, c, 3, 3, dtype=np.int8)),
    )
    yield Row("QuantizeLinear", x, 0.02, zero, limit=ROUNDED)
    yield Row("DequantizeLinear", integers(256, *x.shape, dtype=np.uint8), 0.02, zero)
    yield Row("DynamicQuantizeLinear", x, outputs=3, limit=ROUNDED)
    yield Row("MatMulInteger", a, b, zero)
    yield Row("QLinearMatMul", a, 0.1, zero, b, 0.1, signed_zero, 9.0, zero, limit=ROUNDED)
    yield Row("ConvInteger", image, filters, zero)
    yield Row("QLinearConv", image, 0.1, zero, filters, 0.1, signed_zero, 9.0, zero, limit=ROUNDED)


FAMILIES: list[Callable[[Size], Rows]] = [
    elementwise,
    casts,
    reductions,
    normalisation,
    movement,
    indexing,
    random,
    resampling,
    signal,
    einsum,
    products,
    convolutions,
    quantisation,
]

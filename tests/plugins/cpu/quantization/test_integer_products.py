"""Products and convolutions of 8-bit integers, against sums taken in int64."""

import itertools

import ml_dtypes
import numpy as np

from tests.cases import check, node_model, reference
from tests.plugins.cpu.arithmetic import each_instruction_set
from tests.plugins.cpu.patterns import Pattern, check_patterns
from tests.plugins.cpu.quantized import BYTES, codes, node_case, scales

# A, its scale or zero point, B, and its.
PRODUCTS = [
    ((1, 384), (), (384, 130), ()),
    ((103, 70), (103,), (70, 67), (67,)),
    ((401, 20), (), (20, 70), ()),
    ((7, 1024), (1,), (1024, 48), (48,)),
    ((2, 3, 5, 8), (), (8, 17), (1, 17)),
    ((2, 1, 5, 9), (2, 1, 5, 1), (3, 9, 33), (3, 1, 33)),
    ((5, 12), (5, 1), (2, 12, 3), ()),
    ((2, 5, 12), (5,), (12, 3), ()),
    ((13,), (), (13, 5), (5,)),
    ((4, 13), (), (13,), ()),
    ((3, 0), (3,), (0, 5), (5,)),
    ((0, 4), (), (4, 5), ()),
]

# The input, the weights, and the attributes.
CONVOLUTIONS = [
    ((2, 3, 13, 11), (70, 3, 7, 7), {"pads": [3, 2, 1, 3], "strides": [2, 1]}),
    ((1, 32, 9, 9), (16, 32, 1, 1), {}),
    ((1, 6, 8, 9), (34, 3, 3, 2), {"group": 2, "dilations": [2, 3], "pads": [1, 1, 1, 1]}),
    ((2, 70, 6, 5), (70, 1, 3, 3), {"group": 70, "auto_pad": "SAME_UPPER"}),
    ((1, 3, 6, 5), (6, 1, 3, 3), {"group": 3}),
    ((3, 1, 20), (1, 1, 5), {"pads": [7, 0]}),
    ((1, 5, 4, 5, 3), (4, 5, 2, 3, 3), {"pads": [1, 0, 1, 0, 1, 1]}),
    ((2, 4, 3, 3), (5, 4, 3, 3), {}),
    ((2, 8, 23, 21), (130, 8, 1, 1), {"strides": [2, 1]}),
    ((1, 4, 9, 8), (20, 4, 3, 3), {"strides": [2, 3], "pads": [0, 0, 2, 1]}),
    ((1, 5, 4, 4), (3, 5, 1, 1), {"strides": [9, 9], "pads": [2, 2, 2, 2]}),
    ((1, 32, 20, 24), (64, 32, 3, 3), {"pads": [1, 1, 1, 1]}),
    ((1, 20, 9, 9), (20, 1, 5, 5), {"group": 20, "strides": [2, 2]}),
]


def by_row(parameter):
    return parameter[:, None] if parameter.ndim == 1 and parameter.size > 1 else parameter


def exact_product(a, a_zero, b, b_zero):
    return (a.astype(np.int64) - by_row(a_zero)) @ (b.astype(np.int64) - b_zero)


def requantized(real, scale, zero):
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(real / scale) + zero, limits.min, limits.max).astype(zero.dtype)


def operands(rng):
    for (a, rows, b, columns), (a_type, b_type) in itertools.product(
        PRODUCTS, itertools.product(BYTES, BYTES)
    ):
        yield (
            [codes(rng, a_type, *a), scales(rng, *rows), codes(rng, a_type, *rows)],
            [codes(rng, b_type, *b), scales(rng, *columns), codes(rng, b_type, *columns)],
        )


@each_instruction_set
def test_sums_are_exact(tmp_path, env):
    rng = np.random.default_rng(0)
    cases = []
    for (a, _, a_zero), (b, _, b_zero) in operands(rng):
        y = exact_product(a, a_zero, b, b_zero).astype(np.int32)
        cases.append(
            node_case("MatMulInteger", [a, b, a_zero, b_zero], [y], constants=[1][: rng.integers(2)])
        )
    for depth, (a, b) in itertools.product([4, 4099], [(255, 127), (255, -128), (-128, -128), (255, 255)]):
        left = np.full((1, depth), a, np.uint8 if a > 0 else np.int8)
        right = np.full((depth, 1), b, np.uint8 if b > 127 else np.int8)
        cases.append(node_case("MatMulInteger", [left, right], [np.full((1, 1), a * b * depth, np.int32)]))
    check(tmp_path, cases, "--threads", "2", env=env)


@each_instruction_set
def test_scaled_products(tmp_path, env):
    rng = np.random.default_rng(1)
    cases = []
    for (a, a_scale, a_zero), (b, b_scale, b_zero) in list(operands(rng))[::3]:
        real = exact_product(a, a_zero, b, b_zero) * by_row(a_scale).astype(np.float64) * b_scale
        output = [scales(rng, around=1), codes(rng, a.dtype)]
        inputs = [a, a_scale, a_zero, b, b_scale, b_zero, *output]
        cases.append(node_case("QLinearMatMul", inputs, [requantized(real, *output)], constants=[3], atol=1))
        bias = scales(rng, b.shape[-1] if b.ndim > 1 else 1)
        inputs = [a, b, a_scale, b_scale, a_zero, b_zero, bias]
        cases.append(
            node_case("ms.MatMulIntegerToFloat", inputs, [np.float32(real + bias)], rtol=1e-6, atol=1e-7)
        )
    for a, b in ((3, 50, 70), (70, 33)), ((1, 64), (64, 200)):
        # ONNX Runtime's sums cannot saturate with weights of seven bits.
        inputs = [rng.standard_normal(a, "f"), codes(rng, np.int8, *b) // 2, scales(rng, b[1])]
        inputs += [codes(rng, np.int8, b[1]), scales(rng, b[1])]
        cases.append(node_case("ms.DynamicQuantizeMatMul", inputs, constants=[1], rtol=1e-5, atol=1e-6))
        cases.append(node_case("ms.DynamicQuantizeMatMul", inputs[:3], rtol=1e-5))
    check(tmp_path, cases, "--threads", "2", env=env)


def test_products_of_narrow_floats(tmp_path):
    rng = np.random.default_rng(2)
    a, b = codes(rng, np.uint8, 3, 5) // 16, codes(rng, np.int8, 5, 4) // 16
    y = a.astype(np.int32) @ b
    half = [a, b, np.float16(0.5), np.float16(2)]
    cases = [node_case("ms.MatMulIntegerToFloat", half, [y.astype(np.float16)], constants=[1, 2, 3])]
    fp8 = ml_dtypes.float8_e4m3fn
    for shape in (), (3,), (3, 1):
        left = [a.astype(fp8), np.full(shape, 2, np.float32), np.zeros(shape, fp8)]
        right = [b.astype(fp8), np.full(4, 0.25, np.float32), np.zeros(4, fp8)]
        inputs = [*left, *right, np.float32(1), np.zeros((), fp8)]
        cases.append(node_case("QLinearMatMul", inputs, [(y / 2).astype(fp8)]))
    check(tmp_path, cases)


def test_qgemm(tmp_path):
    rng = np.random.default_rng(3)
    cases = []
    for flip_a, flip_b, c in itertools.product([0, 1], [0, 1], [None, (), (35,), (9, 1), (9, 35)]):
        a, b = codes(rng, np.uint8, 9, 21), codes(rng, np.uint8, 21, 35)
        inputs = [a.T if flip_a else a, scales(rng), codes(rng, np.uint8)]
        inputs += [b.T if flip_b else b, scales(rng, 35), codes(rng, np.uint8, 35)]
        inputs.append(None if c is None else codes(rng, np.int16, *c).astype(np.int32))
        attributes = {"transA": flip_a, "transB": flip_b, "alpha": 0.5}
        cases.append(node_case("ms.QGemm", inputs, constants=[3], rtol=1e-6, **attributes))
        cases.append(node_case("ms.QGemm", [*inputs, np.float32(0.5), np.uint8(99)], atol=1, **attributes))
    check(tmp_path, cases)


@each_instruction_set
def test_convolutions(tmp_path, env):
    rng = np.random.default_rng(4)
    cases = []
    for (x_shape, w_shape, attributes), x_type in itertools.product(CONVOLUTIONS, BYTES):
        w_type, channels = BYTES[rng.integers(2)], w_shape[: rng.integers(2)]
        x, x_scale, x_zero = codes(rng, x_type, *x_shape), scales(rng), codes(rng, x_type)
        w, w_scale, w_zero = (
            codes(rng, w_type, *w_shape),
            scales(rng, *channels),
            codes(rng, w_type, *channels),
        )
        spatial = [1] * (x.ndim - 2)
        centred = {"x0": x - np.float64(x_zero), "x1": w - np.float64(w_zero).reshape(-1, 1, *spatial)}
        [sums] = reference(node_model("Conv", list(centred.values()), **attributes), centred)
        fixed = rng.integers(2)
        inputs = [x, w, x_zero, w_zero]
        cases.append(
            node_case("ConvInteger", inputs, [np.int32(sums)], constants=[1, 3] * fixed, **attributes)
        )

        bias, output = np.int32(codes(rng, np.int16, w_shape[0])), [scales(rng, around=1), codes(rng, x_type)]
        real = (sums + bias.reshape(-1, *spatial)) * x_scale * w_scale.reshape(-1, *spatial)
        inputs = [x, x_scale, x_zero, w, w_scale, w_zero, *output, bias]
        y = [requantized(real, *output)]
        cases.append(
            node_case("QLinearConv", inputs, y, constants=[3, 5] * (1 - fixed), atol=1, **attributes)
        )
    check(tmp_path, cases, "--threads", "2", env=env)


@each_instruction_set
def test_winograd_sums_are_exact(tmp_path, env):
    rng = np.random.default_rng(7)
    cases = []

    def add(x, x_zero, w, w_zero, pads):
        centred = {"x0": x - np.float64(x_zero), "x1": w - np.float64(w_zero).reshape(-1, 1, 1, 1)}
        [sums] = reference(node_model("Conv", list(centred.values()), pads=pads), centred)
        inputs = [x, w, x_zero, w_zero]
        cases.append(node_case("ConvInteger", inputs, [np.int32(sums)], constants=[1, 3], pads=pads))

    for x_type, w_type in itertools.product(BYTES, BYTES):
        x, w = codes(rng, x_type, 2, 35, 23, 19), codes(rng, w_type, 125, 35, 3, 3)
        add(x, codes(rng, x_type), w, codes(rng, w_type, 125), [1, 2, 1, 1])
    # The largest transformed inputs and weights, and sums on either side of what the transform can hold.
    signs = np.outer(*[np.resize([1, 0, 0, 0, 1, 0], 24)] * 2) + np.outer(*[np.resize([0, 0, 1, 0], 24)] * 2)
    for channels, image in itertools.product([57, 58], [signs > 0, np.ones((24, 24), bool)]):
        x = np.broadcast_to(np.uint8(255) * image, (1, channels, 24, 24)).copy()
        add(x, np.uint8(0), np.full((64, channels, 3, 3), 255, np.uint8), np.uint8(0), [1] * 4)
    check(tmp_path, cases, "--threads", "2", env=env)


def test_bad_operands_are_errors(tmp_path):
    a, b, x = np.zeros((3, 4), np.uint8), np.zeros((4, 5), np.uint8), np.zeros((2, 2, 3, 3), np.uint8)
    one, zero = np.float32(1), np.uint8(0)
    cases = [
        node_case("MatMulInteger", [a, b, a[0]], error="3 rows of A"),
        node_case("MatMulInteger", [a, b, zero, b], error="5 columns of B"),
        node_case("QLinearMatMul", [a, one, zero, b, one, zero, np.ones(2, "f"), zero], error="one number"),
        node_case("ms.MatMulIntegerToFloat", [a, a, one, one], error="do not multiply"),
        node_case("ms.MatMulIntegerToFloat", [a, b, one, one, np.int8(0)], error="'a_zero_point' is int8"),
        node_case("ms.DynamicQuantizeMatMul", [np.float32(a), b, one, zero, np.ones(4, "f")], error="bias"),
        node_case("ms.QGemm", [a, one, zero, b, one, zero, np.int32(a)], error="broadcast"),
        node_case("ms.QGemm", [a, one, zero, b, one, zero, None, one], error="together"),
        node_case("ConvInteger", [x, x[:, :1]], error="does not suit"),
        node_case("ConvInteger", [x, x, zero, a[0]], error="2 output channels"),
        node_case("ConvInteger", [x, x, a[0]], error="one number"),
    ]
    check(tmp_path, cases)


def test_dynamically_quantized_products_fuse(tmp_path):
    rng = np.random.default_rng(5)
    weights = {"w": codes(rng, np.int8, 24, 40) // 2, "ws": scales(rng, 40), "wz": np.zeros(40, np.int8)}
    weights |= {"v": codes(rng, np.int8, 24, 40) // 2, "bias": (40,)}
    runs = [{"x": (2, 9, 24)}, {"x": (1, 1, 24)}]
    scaled = """q, qs, qz = DynamicQuantizeLinear(x)  s = Mul(qs, ws)
                i = MatMulInteger(q, w, qz, wz)  f = Cast<to = 1>(i)  m = Mul(f, s)"""
    second = "j = MatMulInteger(q, v, qz, wz)  g = Cast<to = 1>(j)  z = Mul(s, g)"
    shared = ["DynamicQuantizeLinear", "MatMulIntegerToFloat"]
    patterns = [
        Pattern("alone", f"{scaled} a = Add(bias, m) y = Relu(a)", ["DynamicQuantizeMatMul"], runs, weights),
        Pattern("codes are an output", scaled, shared, runs, weights, ["m", "q"]),
        Pattern("scale is an output", scaled, shared, runs, weights, ["m", "qs"]),
        Pattern("two products", f"{scaled} {second}", [*shared, shared[1], "Mul"], runs, weights, ["m", "z"]),
        Pattern("scale is unused", scaled, ["DynamicQuantizeLinear", "MatMulInteger"], runs, weights, ["i"]),
        Pattern("sums are an output", scaled, None, runs, weights, ["m", "i"]),
        Pattern("scales vary by row", scaled, None, runs[:1], weights | {"ws": scales(rng, 9, 1)}, ["m"]),
        Pattern("bias adds rows", f"{scaled} y = Add(m, bias)", None, runs[1:], weights | {"bias": (3, 40)}),
    ]
    check_patterns(tmp_path, patterns)

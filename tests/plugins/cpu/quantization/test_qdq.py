"""Fusions of QDQ and QOperator graphs. With powers of two as scales, float32 is exact too."""

import numpy as np
import pytest

from tests.plugins.cpu.patterns import Pattern, check_patterns
from tests.plugins.cpu.quantized import BYTES, codes

CONV = "QLinearConv"
REORDERS = ["ToChannelsLast", "FromChannelsLast"]


def powers(rng, count):
    return np.float32(2.0 ** rng.integers(-9, -6, count))


def test_convolutions_fuse(tmp_path):
    rng = np.random.default_rng(6)
    weights = {"xs": 0.125, "xz": np.array(-3, np.int8), "ys": 4.0, "yz": np.array(100, np.uint8)}
    weights |= {"w": codes(rng, np.int8, 4, 4, 3, 3), "ws": np.float32([0.5, 1, 2, 0.25]) / 16}
    weights |= {"b": np.float32([1, -20, 3.5, 0]), "low": -50.0, "high": 31.0}
    runs = [{"x": codes(rng, np.int8, 2, 4, 9, 7)}, {"x": codes(rng, np.int8, 1, 4, 3, 5)}]

    def conv(axis=0, group=1):
        return f"""d = DequantizeLinear(x, xs, xz)  k = DequantizeLinear<axis = {axis}>(w, ws)
                   c = Conv<pads = [1, 1, 1, 1], group = {group}>(d, k, b)"""

    def pattern(name, nodes, kernels, outputs=("y",), **changed):
        return Pattern(
            name, nodes, kernels and [CONV, *REORDERS, *kernels[1:]], runs, weights | changed, outputs
        )

    quantize = "y = QuantizeLinear(c, ys, yz)"
    whole = f"{conv()} {quantize}"
    patterns = [
        pattern("whole", whole, [CONV]),
        pattern("float result", f"{conv()} y = Relu(c)", [CONV]),
        pattern("clipped", f"{conv()} r = Clip(c, low, high) y = QuantizeLinear(r, ys, yz)", [CONV]),
        pattern(
            "leaky", f"{conv()} r = LeakyRelu(c) y = QuantizeLinear(r, ys, yz)", [CONV, "QuantizeLinear"]
        ),
        pattern("shared input", whole, [CONV, "DequantizeLinear"], ["y", "d"]),
        pattern("two readers", f"{whole} z = Conv(d, k)", [CONV, CONV, "FromChannelsLast"], ["y", "z"]),
        pattern("shared result", whole, [CONV, "QuantizeLinear"], ["y", "c"]),
        pattern("depthwise", f"{conv(group=4)} {quantize}", [CONV], w=codes(rng, np.int8, 4, 1, 3, 3)),
        pattern("narrow groups", f"{conv(group=2)} {quantize}", None, w=codes(rng, np.int8, 4, 2, 3, 3)),
        Pattern("scales vary by input channel", conv(1), None, runs, weights, ["c"], atol=1e-3),
    ]
    check_patterns(tmp_path, patterns)


@pytest.mark.parametrize("dtype", BYTES)
def test_images_stay_channels_last(tmp_path, dtype):
    rng = np.random.default_rng(7)
    channels = 70
    weights = {"s": 0.125, "t": 2.0, "u": 4.0, "one": 1.0, "ws": powers(rng, channels), "minus": -2.0}
    # ONNX Runtime's QLinearAdd adds the zero point before it rounds, so only an even one keeps ties alike.
    weights |= {name: np.asarray(codes(rng, dtype) // 4 * 2) for name in ("sz", "tz", "uz")}
    weights |= {"w": codes(rng, np.int8, channels, channels, 2, 2) // 16, "wz": np.zeros(channels, np.int8)}
    weights |= {"v": codes(rng, np.int8, channels, channels // 2, 1, 1) // 16}
    runs = [{"x": codes(rng, dtype, 2, channels, 8, 8)}, {"x": codes(rng, dtype, 1, channels, 4, 2)}]

    def recoded(name, scale, zero):
        return f"""{name}q = QuantizeLinear({name}, {scale}, {zero})
                   {name}d = DequantizeLinear({name}q, {scale}, {zero})"""

    def stem(scale="t"):
        return f"""d = DequantizeLinear(x, s, sz)  k = DequantizeLinear<axis = 0>(w, ws, wz)
                   a = Conv<pads = [1, 0, 0, 1]>(d, k)  {recoded("a", scale, "tz")}"""

    branch = f"{stem()} b = Conv<pads = [1, 0, 0, 1]>(ad, k)  {recoded('b', 'one', 'sz')}"
    grouped = f"""{stem()} g = DequantizeLinear<axis = 0>(v, ws, wz)
                  b = Conv<group = 2>(ad, g)  {recoded("b", "one", "sz")}"""
    add = "c = Add(ad, bd)  r = Relu(c)  y = QuantizeLinear(r, u, uz)"
    pool = "p = MaxPool<kernel_shape = [3, 2], strides = [2, 1], pads = [1, 0, 1, 1]>"
    operators = f"""a = QLinearConv<pads = [1, 0, 0, 1]>(x, s, sz, w, ws, wz, t, tz)
                    b = QLinearConv<pads = [1, 0, 0, 1]>(a, t, tz, w, ws, wz, one, sz)
                    c = com.microsoft.QLinearAdd(a, t, tz, b, one, sz, u, tz)  {pool}(c)
                    y = DequantizeLinear(p, u, uz)"""
    one, two = [CONV, *REORDERS], [CONV, CONV, *REORDERS]
    table = [
        ("residual", f"{branch} {add}", two),
        ("residual of groups", f"{grouped} {add}", two),
        (
            "residual broadcasts",
            f"{branch} m = GlobalMaxPool(ad) {recoded('m', 't', 'tz')} {add.replace('ad', 'md')}",
            None,
        ),
        ("sum stays float", f"{branch} y = Add(ad, bd)", None),
        ("coding changes", f"{branch} e = DequantizeLinear(bq, u, sz) {add.replace('bd', 'e')}", None),
        ("maximum", f"{stem()} {pool}(ad) y = QuantizeLinear(p, t, tz)", [*one, "MaxPool"]),
        ("maximum is recoded", f"{stem()} {pool}(ad) y = QuantizeLinear(p, u, tz)", None),
        ("scale is negative", f"{stem('minus')} {pool}(ad) y = QuantizeLinear(p, minus, tz)", None),
        ("mean", f"{stem()} y = GlobalAveragePool(ad)", [*one, "GlobalAveragePool"]),
        ("operators", operators, [*two, "MaxPool", "DequantizeLinear"]),
    ]
    check_patterns(tmp_path, [Pattern(name, nodes, kernels, runs, weights) for name, nodes, kernels in table])


def test_products_fuse(tmp_path):
    rng = np.random.default_rng(8)
    weights = {"s": 0.125, "z": np.array(7, np.uint8), "t": 2.0, "ws": powers(rng, 24)}
    weights |= {"w": codes(rng, np.int8, 24, 24) // 2, "b": np.float32(rng.integers(-9, 9, 24))}
    runs = [{"x": codes(rng, np.uint8, 24, 24)}, {"x": codes(rng, np.uint8, 1, 24)}]

    def operands(axis):
        return f"d = DequantizeLinear(x, s, z)  k = DequantizeLinear<axis = {axis}>(w, ws)"

    table = [
        (
            "matmul",
            f"{operands(1)} m = MatMul(d, k) a = Add(m, b) y = QuantizeLinear(a, t, z)",
            ["QLinearMatMul"],
        ),
        ("gemm", f"{operands(0)} m = Gemm<transB = 1, alpha = 0.5>(d, k, b) y = Relu(m)", ["QGemm"]),
        ("scaled bias", f"{operands(1)} y = Gemm<beta = 2.0>(d, k, b)", None),
        ("scales vary by depth", f"{operands(0)} y = MatMul(d, k)", None),
        ("two inputs", f"{operands(0)} y = Gemm<transB = 1>(d, d)", ["QGemm"]),
    ]
    check_patterns(tmp_path, [Pattern(name, nodes, kernels, runs, weights) for name, nodes, kernels in table])

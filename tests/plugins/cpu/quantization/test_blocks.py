"""MatMulNBits and GatherBlockQuantized."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import torch

import keel
from tests.cases import check
from tests.plugins.cpu.arithmetic import each_instruction_set
from tests.plugins.cpu.patterns import Pattern, kernels_of
from tests.plugins.cpu.quantized import codes, node_case, scales


def packed(values, bits):
    """Along the last axis, which is padded to whole bytes."""
    share = 8 // bits
    values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % share)])
    return sum(values[..., i::share] << (i * bits) for i in range(share)).astype(np.uint8)


def unpacked(values, bits):
    """One row for each index of the first axis."""
    return (values[..., None] >> np.arange(0, 8, bits) & 2**bits - 1).reshape(len(values), -1)


def block_product(rng, a, columns, bits, block, zeros="packed", scale_type=None):
    """The inputs, the attributes, and the result in float64."""
    depth = a.shape[-1]
    blocks = -(-depth // block)
    weights = rng.integers(0, 2**bits, (columns, blocks, block))
    scale = scales(rng, columns, blocks, around=2.0**-bits).astype(scale_type or a.dtype).astype(a.dtype)
    zero = rng.integers(0, 2**bits, (columns, blocks))
    given = packed(zero, bits)
    if zeros == "real":
        zero = given = (zero + 0.25).astype(a.dtype)
    elif zeros is None:
        zero, given = np.full_like(zero, 2 ** (bits - 1)), None
    bias = rng.standard_normal(columns).astype(a.dtype)
    b = ((weights - np.float64(zero[..., None])) * scale[..., None]).reshape(columns, -1)[:, :depth]
    with np.errstate(invalid="ignore"):
        y = np.float64(a) @ b.T + bias
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return [a, packed(weights, bits), scale, given, None, bias], attributes, y


@each_instruction_set
def test_block_products(tmp_path, env):
    rng = np.random.default_rng(0)
    sizes = [
        ((1, 576), 200, 32),
        ((3, 70), 33, 16),
        ((2, 7, 300), 70, 256),
        ((250, 40), 5, 32),
        ((9,), 1, 64),
        ((1, 2048), 270, 32),  # packed in several pieces
    ]
    cases = []
    for (shape, columns, block), bits, zeros in itertools.product(sizes, [2, 4, 8], [None, "packed", "real"]):
        scale_type = [np.float32, np.float16, ml_dtypes.bfloat16][rng.integers(3)]
        inputs, attributes, y = block_product(
            rng, rng.standard_normal(shape, "f"), columns, bits, block, zeros, scale_type
        )
        constants = [1, 2, 3] * rng.integers(2)
        cases.append(
            node_case("ms.MatMulNBits", inputs, [np.float32(y)], constants=constants, atol=5e-5, **attributes)
        )
    for special in np.inf, np.nan, 1e37:
        a = rng.standard_normal((2, 64), "f")
        a[0, 5] = special
        inputs, attributes, y = block_product(rng, a, 9, 8, 32)
        cases.append(node_case("ms.MatMulNBits", inputs, [np.float32(y)], rtol=1e-5, atol=1e-5, **attributes))
    check(tmp_path, cases, "--threads", "2", env=env)


@pytest.mark.parametrize("flushes", [False, True])
def test_rows_of_any_size_keep_their_precision(flushes):
    rng = np.random.default_rng(0)
    a = rng.standard_normal((1, 256), "f")
    inputs, attributes, y = block_product(rng, a, 64, 4, 32)
    case = node_case("ms.MatMulNBits", inputs[:4], constants=[1, 2, 3], **attributes)
    session = keel.InferenceSession(case.model.SerializeToString())
    name, expected = session.get_inputs()[0].name, y - inputs[5]
    torch.set_flush_denormal(flushes)
    try:
        for power in range(-90, 100, 3):
            (result,) = session.run(None, {name: np.ldexp(a, power)})
            assert np.abs(np.ldexp(result, -power) - expected).max() < 1e-5, power
    finally:
        torch.set_flush_denormal(False)


def test_products_of_one_input_share_a_kernel(tmp_path):
    rng, nodes, weights, names = np.random.default_rng(0), "", {}, []
    for i, (columns, block) in enumerate([(700, 32), (33, 32), (40, 16), (64, 32), (1, 32), (5, 32)]):
        scale_type = ml_dtypes.bfloat16 if i % 2 else None
        inputs, attributes, _ = block_product(
            rng, np.zeros((1, 96), "f"), columns, 4, block, scale_type=scale_type
        )
        weights |= {f"b{i}": inputs[1], f"s{i}": inputs[2], f"z{i}": inputs[3], f"c{i}": inputs[5]}
        stated = ", ".join(f"{name}={value}" for name, value in attributes.items())
        nodes += f'y{i} = com.microsoft.MatMulNBits<{stated}>(a, b{i}, s{i}, z{i}, "", c{i}) '
        names.append(f"y{i}")
    runs = [{"a": (rows, 96)} for rows in (1, 3, 20)]
    case = Pattern("siblings", nodes, None, runs, weights, names, atol=1e-4).case()
    check(tmp_path, [case], "--threads", "2")
    assert kernels_of(case, tmp_path) == ["MatMulNBits"] * 3


def test_block_products_agree_with_onnx_runtime(tmp_path):
    rng = np.random.default_rng(1)
    cases = []
    for bits, zeros, dtype in [
        (4, None, "f"),
        (4, "packed", "f"),
        (4, "real", "f"),
        (8, "packed", "f"),
        (4, "packed", "e"),
    ]:
        inputs, attributes, _ = block_product(
            rng, rng.standard_normal((2, 96)).astype(dtype), 40, bits, 32, zeros
        )
        atol = 1e-4 if dtype == "f" else 2e-2
        cases.append(node_case("ms.MatMulNBits", inputs, constants=[1, 2, 3], atol=atol, **attributes))
    inputs[0] = inputs[0][:0]
    cases.append(node_case("ms.MatMulNBits", inputs, [np.zeros((0, 40), np.float16)], **attributes))
    check(tmp_path, cases)


def test_gathers_agree_with_onnx_runtime(tmp_path):
    rng = np.random.default_rng(2)
    indices = np.array([[0, 4, -1], [2, 2, -5]])
    cases = []

    def add(inputs, **attributes):
        cases.append(
            node_case("ms.GatherBlockQuantized", inputs, constants=[0, 2, 3], block_size=16, **attributes)
        )

    for bits, with_zeros in itertools.product([2, 4, 8], [False, True]):
        zeros = packed(rng.integers(0, 2**bits, (5, 3)), bits) if with_zeros else None
        add([codes(rng, np.uint8, 5, 48 * bits // 8), indices, scales(rng, 5, 3), zeros], bits=bits)
    for dtype, gather_axis, axis in itertools.product([ml_dtypes.int4, ml_dtypes.uint4], [0, 1, -1], [0, 2]):
        shape = [35, 5, 21]
        blocks = [-(-size // 16) if at == axis else size for at, size in enumerate(shape)]
        scale = scales(rng, *blocks).astype(np.float16 if gather_axis == 1 else np.float32)
        zeros = codes(rng, dtype, *blocks) if gather_axis else None
        add(
            [codes(rng, dtype, *shape), np.int32(indices), scale, zeros],
            gather_axis=gather_axis,
            quantize_axis=axis,
        )
    check(tmp_path, cases)


def test_gather_of_narrow_floats_and_stray_indices(tmp_path):
    data = np.arange(12, dtype=np.float32).reshape(3, 4)
    inputs = [data.astype(ml_dtypes.float8_e4m3fn), np.array([2, 3, -4]), np.full((1, 1), 0.5, np.float32)]
    y = np.stack([data[2] / 2, data[0] * 0, data[0] * 0])
    check(tmp_path, [node_case("ms.GatherBlockQuantized", inputs, [y], block_size=0)])


def test_rows_assigned_to_blocks_by_g_idx(tmp_path):
    rng = np.random.default_rng(4)
    cases = []
    for bits, zeros, is_even in itertools.product([2, 4, 8], [None, "packed", "real"], [True, False]):
        a = rng.standard_normal((rng.integers(1, 7), 48), "f")
        inputs, attributes, _ = block_product(rng, a, 5, bits, 16, zeros)
        _, weights, scale, zero, _, bias = inputs
        if zeros != "real":
            zero = unpacked(zero, bits) if zeros else np.full((5, 3), 2 ** (bits - 1))
        inputs[4] = groups = np.int32(rng.permutation(48) // 16 if is_even else rng.integers(0, 2, 48))
        b = (unpacked(weights, bits) - np.float64(zero[:, groups])) * scale[:, groups]
        y = np.float32(a @ b.T + bias)
        fixed = [1, 2, 3, 4] + [5] * is_even
        cases.append(node_case("ms.MatMulNBits", inputs, [y], constants=fixed, atol=5e-5, **attributes))
    inputs[4] = np.full(48, 3, np.int32)
    cases.append(node_case("ms.MatMulNBits", inputs, constants=fixed, error="g_idx holds 3", **attributes))
    check(tmp_path, cases, "--threads", "2")


def test_bad_operands_are_errors(tmp_path):
    rng = np.random.default_rng(3)
    inputs, attributes, _ = block_product(rng, np.zeros((1, 64), np.float32), 6, 4, 32)

    def product(error, index=0, value=inputs[0], **changes):
        changed = [value if at == index else old for at, old in enumerate(inputs)]
        return node_case("ms.MatMulNBits", changed, constants=[1, 2, 3], error=error, **attributes | changes)

    def gather(error, *rest):
        data = [np.zeros((4, 16), np.uint8), np.array([0])]
        return node_case("ms.GatherBlockQuantized", [*data, *rest], block_size=16, error=error)

    cases = [
        product("K is 64", 0, inputs[0][:, :60]),
        product("B must have", N=7),
        product("scales must have", 2, inputs[2][:5]),
        product("zero_points must have", 3, inputs[3][:5]),
        product("g_idx", 4, np.zeros(64, np.int32)),
        product("bias", 5, inputs[5][:5]),
        product("bits is 3", bits=3),
        product("power of two", block_size=24),
        gather("call for [4,2]", scales(rng, 4, 1)),
        gather("broadcast", scales(rng, 3, 2)),
        gather("calls for [4,1]", scales(rng, 4, 2), np.zeros((3, 1), np.uint8)),
    ]
    check(tmp_path, cases)

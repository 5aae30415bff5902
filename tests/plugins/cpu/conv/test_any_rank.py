"""Windows over more than three spatial axes, against the same windows cut out with NumPy."""

import itertools

import numpy as np

from tests.cases import Case, check, node_model
from tests.plugins.cpu.windows import convolved, windows


def geometries(rng):
    for rank in 4, 4, 5, 9:
        most = 2 if rank > 5 else 4
        sizes = rng.integers(1, most + 1, rank)
        kernel = rng.integers(1, np.minimum(sizes, 2) + 1)
        dilations = np.where(sizes > 2, rng.integers(1, 3, rank), 1)
        pads = rng.integers(0, np.tile(kernel, 2))
        yield (
            sizes.tolist(),
            kernel.tolist(),
            {
                "strides": rng.integers(1, 3, rank).tolist(),
                "dilations": dilations.tolist(),
                "pads": pads.tolist(),
            },
        )


def case(op, inputs, *outputs, constants=(), **attributes):
    model = node_model(op, inputs, len(outputs), constants=constants, opset=22, **attributes)
    fed = [x for index, x in enumerate(inputs) if index not in constants]
    return Case(f"{op} {inputs[0].dtype} {attributes}", model, fed, outputs, rtol=1e-6)


def test_convolutions(tmp_path):
    rng = np.random.default_rng(0)
    cases = []
    for (sizes, kernel, geometry), groups in itertools.product(geometries(rng), [1, 2, 4]):
        x, w = rng.integers(0, 5, (2, 4, *sizes)), rng.integers(-2, 3, (4, 4 // groups, *kernel))
        y, options = (
            convolved(x, w, groups, **geometry),
            {"group": groups, "constants": [1] * (groups % 2), **geometry},
        )
        cases += [case("Conv", [real(x), real(w)], real(y), **options) for real in (np.float16, np.float32)]
        shifted = np.int32(convolved(x - 3, w, groups, **geometry))
        cases.append(case("ConvInteger", [np.uint8(x), np.int8(w), np.uint8(3)], shifted, **options))
        offsets = np.zeros((2, len(kernel) * np.prod(kernel), *y.shape[2:]), np.float32)
        cases.append(case("DeformConv", [np.float32(x), np.float32(w), offsets], np.float32(y), **options))
    check(tmp_path, cases, "--threads", "2")


def test_a_transposed_convolution_is_the_adjoint(tmp_path):
    rng = np.random.default_rng(1)
    sizes, geometry = (
        (3, 2, 3, 3),
        {"strides": [2, 1, 1, 1], "dilations": [1, 1, 2, 1], "pads": [1, 0, 0, 1] * 2},
    )
    w = rng.integers(-2, 3, (3, 2, 3, 2, 2, 2))
    matrix = convolved(np.eye(2 * np.prod(sizes)).reshape(-1, 2, *sizes), w, 1, **geometry)
    x = rng.integers(-4, 5, (1, *matrix.shape[1:]))
    y = (matrix.reshape(len(matrix), -1) @ x.ravel()).reshape(1, 2, *sizes)
    check(tmp_path, [case("ConvTranspose", [np.float32(x), np.float32(w)], np.float32(y), **geometry)])


def test_pooling(tmp_path):
    rng = np.random.default_rng(2)
    cases = []
    for sizes, kernel, geometry in geometries(rng):
        x = np.float32(rng.permutation(6 * np.prod(sizes)).reshape(2, 3, *sizes))
        cut, options = windows(x, kernel, **geometry, fill=np.nan), {"kernel_shape": kernel, **geometry}
        most = np.nanmax(cut, -1)
        reversed_axes = x.transpose(0, 1, *range(x.ndim - 1, 1, -1))
        cases += [
            case("MaxPool", [x], most, **options),
            case("MaxPool", [x], most, x.argsort(None)[np.int64(most)], **options),
            case(
                "MaxPool", [x], most, reversed_axes.argsort(None)[np.int64(most)], storage_order=1, **options
            ),
            case("AveragePool", [x], np.nanmean(cut, -1), **options),
            case("AveragePool", [x], np.nan_to_num(cut).mean(-1), count_include_pad=1, **options),
            case("LpPool", [x], np.nansum(cut, -1), p=1, **options),
        ]
    x = np.float32([5, 6]).reshape(1, 1, 1, 1, 1, 2)
    y = np.float32([0, 5, 6, 0]).reshape(1, 1, 1, 1, 1, 4)
    cases.append(case("MaxUnpool", [x, np.int64(x - 4)], y, kernel_shape=[1, 1, 1, 2], strides=[1, 1, 1, 2]))
    check(tmp_path, cases, "--threads", "2")


def test_neighbours_that_would_run_channels_last(tmp_path):
    text = """(float[1,2,2,2,2,3] x, float[2,2,1,1,1,2] w) => (float[1,2,1,1,1,1] y) {
        c = Conv(x, w)  r = Relu(c)  s = Add(r, c)  y = GlobalMaxPool(s) }"""
    rng = np.random.default_rng(3)
    x, w = (np.float32(rng.integers(-3, 4, shape)) for shape in [(1, 2, 2, 2, 2, 3), (2, 2, 1, 1, 1, 2)])
    c = convolved(x, w, 1, strides=[1] * 4, dilations=[1] * 4, pads=[0] * 8)
    check(tmp_path, [Case("chain", text, [x, w], [(c.clip(0) + c).max((2, 3, 4, 5), keepdims=True)])])

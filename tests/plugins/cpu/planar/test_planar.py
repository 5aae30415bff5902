"""Convolution and pooling with no channels-last neighbour, against windows cut out with NumPy."""

import numpy as np

from tests.cases import Case, check, node_model
from tests.plugins.cpu.arithmetic import each_instruction_set
from tests.plugins.cpu.patterns import Pattern, check_patterns, kernels_of
from tests.plugins.cpu.windows import convolved, windows

# The spatial sizes, and for each axis the kernel, stride, dilation and the pads before and after.
GEOMETRIES = [
    ((67,), [(1, 1, 1, 0, 0)]),
    ((47, 61), [(1, 1, 1, 0, 0)] * 2),
    ((5003,), [(7, 1, 1, 3, 2)]),
    ((4001,), [(10, 5, 1, 0, 0)]),
    ((5200,), [(3, 2, 1700, 1, 0)]),
    ((9, 11), [(3, 1, 1, 1, 1)] * 2),
    ((167, 81), [(3, 2, 1, 1, 1)] * 2),
    ((40, 33), [(2, 2, 1, 0, 0)] * 2),
    ((37, 50), [(2, 3, 1, 0, 1), (5, 4, 2, 4, 3)]),
    ((23, 901), [(3, 1, 2, 2, 0), (4, 1, 3, 0, 3)]),
    ((61, 43), [(13, 1, 1, 6, 6), (9, 1, 1, 4, 3)]),
    ((30, 99), [(5, 1, 2, 1, 4), (7, 2, 1, 3, 3)]),
    ((700, 1), [(3, 1, 1, 1, 1), (3, 1, 1, 1, 1)]),
    ((5, 19, 21), [(3, 2, 1, 1, 1), (2, 1, 1, 0, 1), (3, 2, 2, 2, 2)]),
]


def geometries():
    for sizes, axes in GEOMETRIES:
        kernel, strides, dilations, before, after = map(list, zip(*axes, strict=True))
        yield sizes, kernel, {"strides": strides, "dilations": dilations, "pads": before + after}


def image(rng, *shape):
    """Whole numbers, whose sums are exact, and a few that are not finite."""
    x = np.float32(rng.integers(-9, 10, shape))
    x.flat[rng.integers(x.size, size=3)] = np.nan, np.inf, -np.inf
    return x


@each_instruction_set
def test_convolutions(tmp_path, env):
    rng = np.random.default_rng(0)
    layers = [(1, 1, 1), (3, 2, 1), (2, 3, 2), (1, 4, 3), (4, 5, 1), (2, 12, 1), (1, 1, 5), (3, 7, 2)]
    cases = []
    for index, (sizes, kernel, geometry) in enumerate(geometries()):
        inputs, outputs, groups = layers[index % len(layers)]
        x = image(rng, 1 + index % 2, groups * inputs, *sizes)
        w = np.float32(rng.integers(-3, 4, (groups * outputs, inputs, *kernel)))
        b = np.float32(rng.integers(-9, 10, len(w)))
        with np.errstate(invalid="ignore"):
            y = convolved(x, w, groups, **geometry) + b.reshape(-1, *[1] * len(sizes))
        model = node_model("Conv", [x, w, b], constants=[1, 2], group=groups, **geometry)
        cases.append(Case(f"{sizes} {kernel}", model, [x], [y], rtol=0, atol=0))
        assert kernels_of(cases[-1], tmp_path) == ["Conv (planar)"], cases[-1].name
    check(tmp_path, cases, "--threads", "3", env=env)


@each_instruction_set
def test_pooling(tmp_path, env):
    rng = np.random.default_rng(1)
    cases = []

    def add(op, x, y, **attributes):
        model = node_model(op, [x], **attributes)
        cases.append(Case(f"{op} {x.shape} {attributes}", model, [x], [np.float32(y)], rtol=1e-6))

    for sizes, kernel, geometry in geometries():
        x, options = image(rng, 2, 3, *sizes), {"kernel_shape": kernel, **geometry}
        axes = tuple(range(2, x.ndim))
        taps = windows(np.ones_like(x), kernel, **geometry, fill=0).sum(-1)
        with np.errstate(invalid="ignore"):
            sums = windows(x, kernel, **geometry, fill=0).sum(-1)
            add("GlobalAveragePool", x, x.mean(axes, np.float64, keepdims=True))
        add("GlobalMaxPool", x, x.max(axes, keepdims=True))
        add("MaxPool", x, windows(x, kernel, **geometry, fill=-np.inf).max(-1), **options)
        places = windows(np.arange(x.size).reshape(x.shape), kernel, **geometry, fill=-1)
        # Padding loses even to an input of minus infinity.
        taken = np.where(places < 0, -np.inf, np.maximum(x.ravel()[places], -99)).argmax(-1, keepdims=True)
        indices = np.take_along_axis(places, taken, -1)[..., 0]
        model = node_model("MaxPool", [x], 2, **options)
        cases.append(Case(f"indices {sizes}", model, [x], [x.ravel()[indices], indices], rtol=0))
        add("AveragePool", x, sums / taps, **options)
        add("AveragePool", x, sums / np.prod(kernel), count_include_pad=1, **options)
        add("LpPool", x, np.sqrt(windows(x * x, kernel, **geometry, fill=0).sum(-1)), **options)
    check(tmp_path, cases, "--threads", "3", env=env)


def test_one_kernel_serves_every_size_and_empty_batches(tmp_path):
    runs = [{"x": (n, 3, *size)} for n, size in [(1, (3, 3)), (2, (40, 77)), (0, (9, 9)), (1, (4, 600))]]
    weights = {"w": (5, 3, 3, 3), "v": (5,), "positive": np.full(5, 0.7, np.float32)}
    normalized = "c = Conv(x, w, v)  n = BatchNormalization(c, v, v, v, positive)  y = Relu(n)"
    ceiling = "<kernel_shape=[3,2], strides=[2,2], pads=[1,0,1,0], ceil_mode=1"
    check_patterns(
        tmp_path,
        [
            Pattern("batch norm and activation", normalized, ["Conv (planar)"], runs, weights),
            Pattern("maximum", f"y = MaxPool{ceiling}>(x)", ["MaxPool"], runs),
            Pattern("average", f"y = AveragePool{ceiling}>(x)", ["AveragePool"], runs),
            Pattern("padded", f"y = AveragePool{ceiling}, count_include_pad=1>(x)", ["AveragePool"], runs),
            Pattern("global", "y = GlobalAveragePool(x)", ["GlobalAveragePool"], runs),
        ],
    )

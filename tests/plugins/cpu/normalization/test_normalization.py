import itertools

import numpy as np
import pytest

from tests.cases import Case, check, node_model
from tests.plugins.cpu.arithmetic import each_instruction_set
from tests.plugins.cpu.patterns import Pattern, check_patterns

FLOATS = pytest.mark.parametrize("dtype", ["float32", "float64"])
EPSILON = float(np.float32(1e-5))


def close(name, model, inputs, outputs):
    """A case whose expected outputs were computed in float64."""
    dtype = inputs[0].dtype
    tolerance = 1e-5 if dtype == np.float32 else 1e-12
    return Case(name, model, inputs, [y.astype(dtype) for y in outputs], rtol=tolerance, atol=tolerance)


def log_softmax(x, axis):
    with np.errstate(invalid="ignore"):
        shifted = x.astype(np.float64) - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def standardized(x, axes, centered=True):
    x = x.astype(np.float64)
    deviation = x - x.mean(axes, keepdims=True) if centered else x
    return deviation / np.sqrt((deviation**2).mean(axes, keepdims=True) + EPSILON)


@FLOATS
def test_softmax_along_any_axis(tmp_path, dtype):
    random = np.random.default_rng(1)
    cases = []
    for shape, axis, opset in itertools.product(
        [(3, 5, 7), (2, 70, 150), (1, 2, 3001)], (0, 1, -1), (11, 13)
    ):
        x = (random.standard_normal(shape) * 8).astype(dtype)
        lanes, along = (x.reshape(*shape[:axis], -1), -1) if opset == 11 else (x, axis)
        logs = log_softmax(lanes, along)
        hard = lanes == lanes.max(along, keepdims=True)
        for op, y in ("Softmax", np.exp(logs)), ("LogSoftmax", logs), ("Hardmax", hard):
            model = node_model(op, [x], opset=opset, axis=axis)
            cases.append(close(f"{op} {shape} {axis} {opset}", model, [x], [y.reshape(shape)]))
    check(tmp_path, cases, "--threads", "2")


@FLOATS
def test_softmax_of_extreme_values(tmp_path, dtype):
    rows = np.array(
        [[-np.inf, 0, 1], [-np.inf] * 3, [1, np.nan, 2], [np.inf, 0, 1], [-3e38] * 3, [1e4, 0, 1e4]], dtype
    )
    cases = []
    for x, axis in (rows, 1), (rows.T, 0):
        logs = log_softmax(x, axis)
        hard = np.moveaxis(np.eye(3)[x.argmax(axis)], 1, axis)
        for op, y in ("Softmax", np.exp(logs)), ("LogSoftmax", logs), ("Hardmax", hard):
            cases.append(close(f"{op} {axis}", node_model(op, [x], axis=axis), [x], [y]))
    empty = np.zeros((2, 0), dtype)
    check(tmp_path, [*cases, close("empty", node_model("Softmax", [empty]), [empty], [empty])])


@each_instruction_set
def test_lanes_of_every_length_and_direction(tmp_path, env):
    random = np.random.default_rng(5)
    cases = []
    for length in 1, 2, 3, 5, 12, 13, 37:
        rows = random.integers(-3, 4, (531, length)).astype(np.float32)
        rows[1], rows[2], rows[3], rows[4, -1], rows[530, 0] = 0, 1e30, 1e-30, np.nan, np.nan
        logs = log_softmax(rows, 1)
        results = [("Softmax", None, np.exp(logs)), ("LogSoftmax", None, logs)]
        results.append(("Hardmax", None, np.eye(length)[rows.argmax(1)]))
        for order in 1, 2:
            norms = np.linalg.norm(rows.astype(np.float64), order, axis=1, keepdims=True)
            results.append(("LpNormalization", order, rows / np.where(norms == 0, 1, norms)))
        for (op, order, y), (axis, turn) in itertools.product(results, enumerate([np.transpose, np.asarray])):
            model = node_model(op, [turn(rows)], axis=axis, p=order)
            cases.append(close(f"{op} {order} {length} {axis}", model, [turn(rows)], [turn(y)]))
    check(tmp_path, cases, "--threads", "2", env=env)


@FLOATS
def test_layer_and_rms_norm_broadcast_their_scales(tmp_path, dtype):
    random = np.random.default_rng(2)
    cases = []
    for axis, scale in itertools.product(
        (0, 1, -1), [(37,), (1,), (1, 1, 37), (4, 1), (3, 1, 37), (3, 4, 37)]
    ):
        x, s, b = (random.standard_normal(shape).astype(dtype) for shape in [(3, 4, 37), scale, (4, 37)])
        axes = tuple(range(axis % 3, 3))
        layer = node_model("LayerNormalization", [x, s, b], axis=axis)
        rms = node_model("RMSNormalization", [x, s], opset=23, axis=axis)
        cases.append(close(f"layer {axis} {scale}", layer, [x, s, b], [standardized(x, axes) * s + b]))
        cases.append(close(f"rms {axis} {scale}", rms, [x, s], [standardized(x, axes, centered=False) * s]))
    check(tmp_path, cases)


@each_instruction_set
def test_short_rows_are_standardized_apart(tmp_path, env):
    random = np.random.default_rng(6)
    cases = []
    for rows, length in (1, 5), (1003, 3), (531, 17), (43, 96), (9, 384), (0, 5):
        x, s, b = (random.standard_normal(shape, np.float32) for shape in [(rows, length), length, length])
        x[1:2, 0], x[2:3, -1] = np.nan, np.inf
        with np.errstate(invalid="ignore"):
            y, rms = standardized(x, 1) * s + b, standardized(x, 1, centered=False) * s
        cases.append(close(f"layer {length}", node_model("LayerNormalization", [x, s, b]), [x, s, b], [y]))
        cases.append(close(f"rms {length}", node_model("RMSNormalization", [x, s], opset=23), [x, s], [rms]))
    for groups in 22, 11:
        x, s, b = (random.standard_normal(shape, np.float32) for shape in [(45, 22, 19), 22, 22])
        x[1, 2, 0] = np.nan
        y = standardized(x.reshape(45, groups, -1), 2).reshape(x.shape) * s[:, None] + b[:, None]
        model = node_model("GroupNormalization", [x, s, b], num_groups=groups)
        cases.append(close(f"{groups} groups", model, [x, s, b], [y]))
    check(tmp_path, cases, "--threads", "2", env=env)


def test_variance_survives_a_large_mean(tmp_path):
    random = np.random.default_rng(3)
    cases = []
    for length, spread in (250, 0), (250, 1), (100_003, 1):
        x = (12345.678 + spread * random.standard_normal((1, 2, length))).astype(np.float32)
        y = standardized(x, -1)
        layer, instance = (
            [x, np.ones(length, np.float32)],
            [x, np.ones(2, np.float32), np.zeros(2, np.float32)],
        )
        cases.append(close(f"layer {length}", node_model("LayerNormalization", layer), layer, [y]))
        cases.append(
            close(f"instance {length}", node_model("InstanceNormalization", instance), instance, [y])
        )
    check(tmp_path, cases)


@FLOATS
def test_norms_over_channels(tmp_path, dtype):
    random = np.random.default_rng(4)
    cases = []
    for shape in (2, 6), (2, 6, 19), (1, 6, 40, 50):
        x, s, b = (random.standard_normal(size).astype(dtype) for size in (shape, 6, 6))
        pixels = x.reshape(shape[0], 6, -1).astype(np.float64)
        for op, groups in (
            ("InstanceNormalization", None),
            ("GroupNormalization", 2),
            ("GroupNormalization", 1),
        ):
            y = (
                standardized(x.reshape(shape[0], groups or 6, -1), -1).reshape(pixels.shape) * s[:, None]
                + b[:, None]
            )
            cases.append(
                close(
                    f"{op} {shape}",
                    node_model(op, [x, s, b], num_groups=groups),
                    [x, s, b],
                    [y.reshape(shape)],
                )
            )
        for size, beta in (1, 0.75), (4, 0.75), (5, 0.5), (99, 1.5):
            windows = [pixels[:, max(0, c - (size - 1) // 2) : c + size // 2 + 1] for c in range(6)]
            y = pixels / (2 + 0.5 / size * np.stack([(window**2).sum(1) for window in windows], 1)) ** beta
            model = node_model("LRN", [x], size=size, alpha=0.5, beta=beta, bias=2.0)
            cases.append(close(f"LRN {shape} {size}", model, [x], [y.reshape(shape)]))
        for order, axis in itertools.product((1, 2), (0, 1, -1)):
            y = x / np.linalg.norm(x.astype(np.float64), order, axis, keepdims=True)
            cases.append(
                close(
                    f"L{order} {shape} {axis}",
                    node_model("LpNormalization", [x], p=order, axis=axis),
                    [x],
                    [y],
                )
            )
    zeros = np.zeros((2, 3), dtype)
    check(
        tmp_path,
        [*cases, close("zeros", node_model("LpNormalization", [zeros]), [zeros], [zeros])],
        "--threads",
        "2",
    )


def test_wrong_shapes_and_attributes_are_errors(tmp_path):
    inputs = [np.ones((2, 6, 3), np.float32), np.ones(6, np.float32)]
    wrong = {
        "LayerNormalization(x, s)": "broadcast",
        "LayerNormalization<axis=3>(x, s)": "axis",
        "GroupNormalization<num_groups=4>(x, s, s)": "groups",
        "GroupNormalization<num_groups=0>(x, s, s)": "num_groups",
        "InstanceNormalization(x, x, s)": "must have shape",
        "LpNormalization<p=3>(x)": "1 or 2",
        "LRN<size=0>(x)": "size",
    }
    header = "(float[?,?,?] x, float[?] s) => (float[?,?,?] y)"
    check(
        tmp_path,
        [Case(node, f"{header} {{ y = {node} }}", inputs, error=error) for node, error in wrong.items()],
    )


CENTER = "m = ReduceMean(x, axes)  d = Sub(x, m)  "
VARIANCE = "q = Pow(d, two)  v = ReduceMean(q, axes)  e = Add(v, epsilon)  root = Sqrt(e)  "
AFFINE = "t = Mul(n, scale)  y = Add(t, bias)"
LAYER_NORM = CENTER + VARIANCE + "n = Div(d, root)  " + AFFINE
WEIGHTS = {"axes": np.array([-1]), "one": 1.0, "two": 2.0, "epsilon": 1e-3, "scale": (20,), "bias": (20,)}
ROWS = [{"x": (2, 5, 20)}, {"x": (3, 300, 20)}]


def test_spelled_out_norms_become_one_kernel(tmp_path):
    layer, rms = ["LayerNormalization"], ["RMSNormalization"]
    old = LAYER_NORM.replace("ReduceMean", "ReduceMean<axes=[2]>").replace(", axes)", ")")
    rows = [{"d": run["x"]} for run in ROWS]
    squared = VARIANCE.replace("Pow(d, two)", "Mul(d, d)")
    check_patterns(
        tmp_path,
        [
            Pattern("layer norm", LAYER_NORM, layer, ROWS, WEIGHTS),
            Pattern("axes as an attribute", old, layer, ROWS, WEIGHTS, opset=11),
            Pattern("two axes", LAYER_NORM, layer, ROWS, WEIGHTS | {"axes": np.array([2, -2])}),
            Pattern("no scale", CENTER + VARIANCE + "y = Div(d, root)", layer, ROWS, WEIGHTS),
            Pattern("scale widens", LAYER_NORM, layer, ROWS, WEIGHTS | {"scale": (4, 1, 1, 1)}),
            Pattern(
                "rms", VARIANCE + "i = Div(one, root)  n = Mul(d, i)  y = Mul(scale, n)", rms, rows, WEIGHTS
            ),
            Pattern("reciprocal", squared + "i = Reciprocal(root)  y = Mul(i, d)", rms, rows, WEIGHTS),
            Pattern(
                "scale widens a row", VARIANCE + "n = Div(d, root)  " + AFFINE, rms, [{"d": (3, 1)}], WEIGHTS
            ),
        ],
    )


def test_the_residual_joins_the_norm(tmp_path):
    shapes = [(2, 5, 20), (1, 5, 20), (1, 1, 20), (2, 5, 1)]
    runs = [{"a": a, "b": b} for a, b in itertools.product(shapes, shapes[:3])]
    operator = "x = Add(a, b)  y = LayerNormalization(x, scale, bias)"
    check_patterns(
        tmp_path,
        [
            Pattern("spelled out", "x = Add(a, b)  " + LAYER_NORM, ["LayerNormalization"], runs, WEIGHTS),
            Pattern("operator", operator, ["LayerNormalization"], runs, WEIGHTS),
            Pattern(
                "the sum is an output", operator, ["Add", "LayerNormalization"], runs, WEIGHTS, ["y", "x"]
            ),
        ],
    )


def test_near_misses_keep_their_meaning(tmp_path):
    square = [{"x": (20, 20, 20)}]
    patterns = [
        Pattern(f"{name} is an output", LAYER_NORM, None, ROWS, WEIGHTS, ["y", name]) for name in "mdqvent"
    ]
    check_patterns(
        tmp_path,
        [
            *patterns,
            Pattern("middle axis", LAYER_NORM, None, ROWS, WEIGHTS | {"axes": np.array([1])}),
            Pattern("fourth power", LAYER_NORM, None, ROWS, WEIGHTS | {"two": 4.0}),
            Pattern(
                "epsilon adds a dimension",
                LAYER_NORM,
                None,
                ROWS,
                WEIGHTS | {"epsilon": np.ones((1, 1, 1, 1), np.float32)},
            ),
            Pattern(
                "axes are dropped",
                LAYER_NORM.replace("ReduceMean", "ReduceMean<keepdims=0>"),
                None,
                square,
                WEIGHTS,
            ),
            Pattern(
                "axes differ",
                LAYER_NORM.replace("(x, axes)", "(x, other)"),
                None,
                ROWS,
                WEIGHTS | {"other": np.array([1, 2])},
            ),
        ],
    )

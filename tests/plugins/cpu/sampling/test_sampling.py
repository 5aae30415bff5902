import itertools

import numpy as np

from tests.cases import Case, check, node_model, onnx_runtime, reference
from tests.plugins.cpu.arithmetic import allowed_dtypes, each_instruction_set, rtol_of, sample


def grid_sample(x, grid, outputs, *, error=None, rtol=1e-4, **attributes):
    model = node_model("GridSample", [x, grid], opset=22, **attributes)
    name = f"{x.dtype}{x.shape} at {grid.dtype}{grid.shape} {attributes}"
    return Case(name, model, [x, grid], outputs, rtol=rtol, atol=3e-5, error=error)


def test_affine_grid(tmp_path):
    rng = np.random.default_rng(9)
    cases = []
    for size, corners, dtype in itertools.product(
        [(1, 3, 5, 7), (3, 1, 90, 101), (1, 1, 2, 3, 4), (2, 1, 4, 1, 1), (0, 1, 2, 2)],
        [0, 1],
        [np.float32, np.float64],
    ):
        rank = len(size) - 2
        theta = rng.standard_normal((size[0], rank, rank + 1)).astype(dtype)
        axes = [np.linspace(-1, 1, n) if corners else (2 * np.arange(n) + 1) / n - 1 for n in size[2:]]
        points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(size[2:])], axis=-1)
        grid, inputs = np.einsum("nij,...j->n...i", theta, points).astype(dtype), [theta, np.array(size)]
        model = node_model("AffineGrid", inputs, align_corners=corners)
        cases.append(Case(f"{size} {corners} {dtype}", model, inputs, [grid], rtol=1e-6, atol=1e-7))
    for size, error in ((2, 1, 4, 4), "theta is"), ((1, 1, 4), "4 or 5"), ((1, 1, -4, 4), "negative"):
        inputs = [np.ones((1, 2, 3), np.float32), np.array(size)]
        cases.append(Case(error, node_model("AffineGrid", inputs), inputs, error=error))
    check(tmp_path, cases, "--threads", "2")


def test_grid_sample(tmp_path):
    rng = np.random.default_rng(1)
    cases = []
    for mode, padding, corners in itertools.product(
        ["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1]
    ):
        attributes = {"mode": mode, "padding_mode": padding, "align_corners": corners}
        x, grid = rng.random((2, 6, 5, 8), np.float32), rng.uniform(-3, 3, (2, 17, 19, 2)).astype(np.float32)
        cases.append(grid_sample(x, grid, onnx_runtime, **attributes))
        for rank in 1, 3:
            # Against the definition, the reference moves an outlying point before it takes a cubic's taps.
            reach = 1 if (mode, padding) == ("cubic", "border") else 2
            x = rng.random((2, 2, *rng.integers(2, 5, rank)))
            cases.append(
                grid_sample(x, rng.uniform(-reach, reach, (2, *[2] * rank, rank)), reference, **attributes)
            )
    check(tmp_path, cases, "--threads", "2")


def test_grid_sample_types_and_edges(tmp_path):
    rng = np.random.default_rng(2)
    cases = []
    for index, dtype in enumerate(allowed_dtypes("GridSample", 22)):
        x = sample(rng, dtype, 1, 2, 5, edges=False)
        grid = np.array([[[-1], [0.25], [0.5], [2]]]).astype(allowed_dtypes("GridSample", 22, 1)[index % 4])
        picked = x[..., [0, 2, 3, 0]]
        picked[..., 3] = "" if dtype.kind == "O" else 0
        cases.append(grid_sample(x, grid, [picked], mode="nearest", align_corners=1))
        if dtype.kind not in "Ob":
            wide = x.astype(complex if dtype.kind == "c" else float)
            blended = picked.copy()
            blended[..., 1] = ((wide[..., 2] + wide[..., 3]) / 2).astype(dtype)
            cases.append(grid_sample(x, grid, [blended], align_corners=1, rtol=rtol_of(dtype)))
    x = np.float32([[[np.inf, 2, 3]]])
    far = np.float32([[[1e30], [np.inf], [-np.inf], [np.nan]]])
    cases += [
        grid_sample(x, far, [np.float32([[[0, 0, 0, np.nan]]])]),
        grid_sample(x, far, [np.float32([[[3, 3, np.inf, 0]]])], mode="nearest", padding_mode="border"),
        grid_sample(x[..., :0], far, [np.zeros((1, 1, 4), np.float32)], padding_mode="reflection"),
        grid_sample(x, np.zeros((2, 4, 1), np.float32), None, error="grid"),
    ]
    check(tmp_path, cases)


def random_deform_conv(rng, dtype):
    groups, offset_groups, batch = (int(n) for n in rng.integers(1, 3, 3))
    image, kernel = rng.integers(5, 14, 2), rng.integers(1, 4, 2)
    strides, dilations, pads = rng.integers(1, 3, 2), rng.integers(1, 3, 2), rng.integers(0, 3, 4)
    output = (image + pads[:2] + pads[2:] - (kernel - 1) * dilations - 1) // strides + 1
    fields, filters = offset_groups * kernel.prod(), groups * rng.integers(1, 6)
    shapes = [(batch, 4, *image), (filters, 4 // groups, *kernel), (batch, 2 * fields, *output)]
    shapes += [(filters,), (batch, fields, *output)][: rng.integers(3)]
    inputs = [rng.standard_normal(shape).astype(dtype) for shape in shapes]
    attributes = {"strides": strides.tolist(), "dilations": dilations.tolist(), "pads": pads.tolist()}
    model = node_model("DeformConv", inputs, opset=22, group=groups, offset_group=offset_groups, **attributes)
    return Case(f"{shapes} {attributes}", model, inputs, rtol=1e-4, atol=2e-5)


@each_instruction_set
def test_deform_conv(tmp_path, env):
    rng = np.random.default_rng(3)
    cases = [random_deform_conv(rng, np.float64 if i % 4 == 0 else np.float32) for i in range(24)]
    for rank in 1, 3:
        # An offset of one along every axis is a convolution of the shifted input.
        x, w = rng.random((1, 2, *[5] * rank), np.float32), rng.random((3, 2, *[2] * rank), np.float32)
        shifted = np.pad(x[(..., *[slice(1, None)] * rank)], [(0, 0)] * 2 + [(0, 1)] * rank)
        expected = reference(node_model("Conv", [shifted, w]), {"x0": shifted, "x1": w})
        inputs = [x, w, np.ones((1, rank * 2**rank, *[4] * rank), np.float32)]
        cases.append(Case(f"rank {rank}", node_model("DeformConv", inputs), inputs, expected, rtol=1e-5))
    inputs = [x, w, np.ones((1, 24, 4, 4, 3), np.float32)]
    cases.append(Case("too few offsets", node_model("DeformConv", inputs), inputs, error="offset is"))
    check(tmp_path, cases, "--threads", "2", env=env)

"""Products and convolutions with constant weights, against float64, in each format that tensor cores take."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.cases import parse
from tests.gpu.api import Binding, Session, Value
from tests.models.outputs import relative_error

BFLOAT16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
# The element type, the provider's precision, and the largest relative error.
FORMATS = {
    "float32": (np.float32, "model", 6e-7),
    "tf32": (np.float32, "tf32", 4e-4),
    "float16": (np.float16, "model", 4e-4),
    "bfloat16": (BFLOAT16, "model", 3e-3),
}
FORMS = [
    *("64x32", "64x64", "64x128", "128x64", "128x128"),
    *("128x64s", "128x128s", "128x192s", "128x256s"),
    *("128x64a", "128x128a", "128x192a", "256x64a"),
]
LINEAR = "p = MatMul(x, w) s = Add(p, b) t = Add(r, s) y = Relu(t)"
SIBLINGS = "p = MatMul(x, w) y = Add(p, b) y1 = MatMul(x, w1) q = MatMul(x, w2) y2 = Add(q, b)"


def product(rows, depth, columns):
    return LINEAR, {"x": (rows, depth), "w": (depth, columns), "b": (columns,), "r": (rows, columns)}


def siblings(rows, depth, columns):
    return SIBLINGS, {"x": (1, rows, depth), "b": (columns,)} | dict.fromkeys(
        ("w", "w1", "w2"), (depth, columns)
    )


def convolution(x, w, attributes=""):
    return f"c = Conv<{attributes}>(x, w, b) y = Relu(c)".replace("<>", ""), {"x": x, "w": w, "b": w[:1]}


SMALL = [
    *(product(rows, depth, 21) for rows in (1, 3, 5) for depth in (8, 20, 808)),
    product(2, 8200, 3),
    siblings(1, 16, 10),
    siblings(7, 24, 40),
    ("y = Gemm<transB = 1, alpha = 0.5>(x, w, r)", {"x": (4, 16), "w": (9, 16), "r": (4, 9)}),
    ("y = Gemm<beta = 2.0>(x, w, b)", {"x": (2, 16), "w": (16, 8), "b": (8,)}),
    convolution((2, 16, 1, 1), (24, 16, 1, 1)),
]
STEM = convolution((2, 3, 31, 20), (40, 3, 7, 7), "strides = [2, 2]")
TILED = [
    *(
        product(*sizes)
        for sizes in ((9, 1544, 40), (129, 200, 131), (250, 72, 56), (60, 40, 128), (33, 8, 64))
    ),
    siblings(70, 136, 36),
    convolution((2, 72, 13, 17), (40, 72, 3, 2), "pads = [2, 0, 1, 3], strides = [2, 3]"),
    convolution((3, 16, 10, 5), (34, 16, 3, 3), "dilations = [3, 2], pads = [0, 2, 4, 1]"),
    convolution((2, 16, 12, 11), (24, 16, 1, 1), "strides = [2, 2]"),
    convolution((2, 8, 3, 3), (8, 8, 1, 1), "pads = [1, 2, 0, 0]"),
    convolution((2, 80, 71), (24, 80, 3), "pads = [1, 1], strides = [2]"),
    convolution((1, 8, 300), (8, 8, 5), "dilations = [40], strides = [9]"),
    # These are unfolded first: by rows, or whole.
    STEM,
    convolution((2, 3, 21, 9), (40, 3, 7, 7), "pads = [3, 2, 3, 1], strides = [2, 2], dilations = [2, 1]"),
    convolution((2, 3, 33, 48), (24, 3, 16, 16), "strides = [16, 16]"),
    convolution((2, 3, 14, 15), (17, 3, 3, 3), "pads = [1, 1, 1, 1], strides = [2, 2]"),
    convolution((1, 37, 6, 7), (20, 37, 3, 3), "pads = [1, 1, 1, 1]"),
    convolution((2, 1, 300), (32, 1, 10), "strides = [5]"),
]
LARGE = [
    *(product(*sizes) for sizes in ((32, 3072, 768), (129, 776, 1001), (9000, 72, 264), (4100, 520, 1032))),
    product(50, 16392, 40),
    siblings(197, 384, 200),
    convolution((1, 512, 7, 7), (512, 512, 3, 3), "pads = [1, 1, 1, 1]"),
    convolution((8, 64, 56, 56), (64, 64, 3, 3), "pads = [1, 1, 1, 1]"),
]


def draw(shapes, dtype):
    random = np.random.default_rng(0)
    return {name: (random.standard_normal(shape) / 4).astype(dtype) for name, shape in shapes.items()}


def model_of(nodes, tensors):
    """Tensors whose names start with w or b are weights. Returns the feeds too."""
    feeds = {name: x for name, x in tensors.items() if name[0] not in "wb"}
    dtype = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(tensors["x"].dtype)).lower()
    inputs = ", ".join(f"{dtype}{list(x.shape)} {name}" for name, x in feeds.items())
    model = parse(f"({inputs}) => ({'y, y1, y2' if 'y1' in nodes else 'y'}) {{ {nodes} }}", opset=22)
    model.graph.initializer.extend(
        numpy_helper.from_array(x, n) for n, x in tensors.items() if n not in feeds
    )
    return model, feeds


def in_float64(nodes, tensors):
    model, feeds = model_of(nodes, {name: x.astype(np.float64) for name, x in tensors.items()})
    with np.errstate(invalid="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)


def error_of(outputs, expected):
    return relative_error([y.astype(np.float64) for y in outputs], expected)


def wrong(cases, dtype, precision, most, forms=("auto",)):
    for nodes, shapes in cases:
        tensors = draw(shapes, dtype)
        model, feeds = model_of(nodes, tensors)
        expected = in_float64(nodes, tensors)
        for form in forms:
            outputs = Session(model, f"cuda:precision={precision},tiles={form}").run(feeds)
            if not (error := error_of(outputs, expected)) <= most:
                yield f"{error:.1e}: {form} {nodes} {shapes}"


@pytest.mark.parametrize("name", ["float32", "float16"])
def test_small_layers(cuda, name):
    assert not list(wrong(SMALL, *FORMATS[name]))


@pytest.mark.parametrize("name", FORMATS)
def test_tiled_layers(hopper, name):
    assert not (failures := list(wrong(TILED, *FORMATS[name]))), "\n".join(failures)


@pytest.mark.parametrize("name", FORMATS)
def test_large_layers(hardware, name):
    assert not (failures := list(wrong(LARGE, *FORMATS[name]))), "\n".join(failures)


@pytest.mark.parametrize("name", ["float32", "float16"])
def test_every_form_of_tile(hopper, name):
    cases = product(520, 72, 72), siblings(140, 16, 200), convolution((2, 16, 14, 13), (24, 16, 3, 2))
    assert not (failures := list(wrong(cases, *FORMATS[name], FORMS))), "\n".join(failures)


@pytest.mark.parametrize("name", ["float32", "tf32", "float16"])
def test_every_form_of_tile_at_full_size(hardware, name):
    cases = product(40000, 136, 200), siblings(9000, 200, 136), product(49, 960, 160), product(196, 672, 112)
    assert not (failures := list(wrong(cases, *FORMATS[name], FORMS))), "\n".join(failures)


def test_a_stream_gives_way_where_a_residual_is_not_aligned(hopper, space):
    nodes, shapes = product(140, 16, 72)
    tensors = draw(shapes, np.float32)
    session = Session(model_of(nodes, tensors)[0], "cuda:tiles=128x128s")
    memory = session.runtime.put(np.append(np.float32(0), tensors["r"]), space)
    residual = Value.wrap(memory.address + 4, np.float32, shapes["r"], space, memory)
    binding = Binding(session, {"x": Value.of(tensors["x"]), "r": residual}, "cpu")
    binding.run()
    assert error_of(binding.arrays(), in_float64(nodes, tensors)) <= FORMATS["float32"][2]


@pytest.mark.parametrize(
    "case", [product(2, 40, 24), product(70, 40, 24), STEM], ids=["vector", "tile", "stem"]
)
@pytest.mark.parametrize("name", ["x", "w"])
@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan, 3.4e38])
def test_an_extreme_value_reaches_only_its_own_results(hopper, case, name, value):
    nodes, shapes = case
    tensors = draw(shapes, np.float32)
    tensors["w"] = (tensors["w"] * 64).round() / 128 + 2**-9  # exact in TF32, so the remainders are zero
    tensors["x"] = tensors["x"].clip(-0.9, 0.9)
    tensors[name].flat[tensors[name].size // 2 + 5] = value
    model, feeds = model_of(nodes, tensors)
    np.testing.assert_allclose(
        Session(model, "cuda").run(feeds)[0], in_float64(nodes, tensors)[0], 1e-5, 1e-5
    )


@pytest.mark.parametrize("rows", [1, 9])
def test_a_layer_takes_an_input_at_any_address(cuda, space, rows):
    nodes, shapes = siblings(rows, 16, 8)
    tensors = draw(shapes, np.float32)
    session = Session(model_of(nodes, tensors)[0], "cuda")
    memory = session.runtime.put(np.append(np.float32(0), tensors["x"]), space)
    binding = Binding(
        session, {"x": Value.wrap(memory.address + 4, np.float32, shapes["x"], space, memory)}, "cpu"
    )
    binding.run()
    assert error_of(binding.arrays(), in_float64(nodes, tensors)) <= FORMATS["float32"][2]

"""Weights that fit in 16 bits are kept so, and give what float32 weights do."""

import ml_dtypes
import numpy as np
import pytest

import keel
from tests.plugins.cpu.patterns import Pattern, check_patterns

AFFINE = "p = MatMul(x, w) b = Add(p, bias) r = Add(b, residual) y = Relu(r)"
TIED = "e = Gather(w, ids) t = Transpose(w) y = MatMul(e, t)"


def weights(dtype, *shape):
    return np.float32((np.random.default_rng(0).standard_normal(shape) / 16).astype(dtype))


def affine(name, w, rows):
    depth, columns = w.shape
    runs = [{"x": (count, depth), "residual": (count, columns)} for count in rows]
    return Pattern(name, AFFINE, ["MatMul"], runs, {"w": w, "bias": (columns,)})


def test_products_and_tied_tables(tmp_path):
    ids = [{"ids": np.array([0, 63, 64, 298, -1])}]
    check_patterns(
        tmp_path,
        [
            affine("float16", weights(np.float16, 250, 299), [1, 2, 3, 4, 7, 16, 17, 50]),
            affine("bfloat16", weights(ml_dtypes.bfloat16, 300, 256), [1, 5, 30]),
            affine("widened in parts", weights(np.float16, 512, 5201), [17]),
            Pattern("tied", TIED, None, ids, {"w": weights(ml_dtypes.bfloat16, 300, 270)}),
        ],
    )


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("last", [0.5, 1 + 2**-20, 65536 + 256, np.inf])
def test_only_weights_that_all_fit_are_narrowed(dtype, last):
    w = weights(dtype, 512, 512)
    w[-1, -1] = last
    model = Pattern("", "y = MatMul(x, w)", None, [{"x": (1, 512)}], {"w": w}).case().model
    session = keel.InferenceSession(model.SerializeToString())
    assert (session.runtime.allocator().stats()["InUse"] < w.nbytes) == (last == 0.5)
    assert session.run(None, {"x": np.eye(1, 512, 511, np.float32)})[0][0, -1] == last


@pytest.mark.parametrize("outputs", [["y"], ["y", "present"]])
def test_an_encoder_keeps_float32_and_a_decoder_does_not(outputs):
    nodes = "present = Concat<axis=1>(past, x) p = Softmax(present) y = MatMul(p, w)"
    w, runs = weights(np.float16, 512, 512), [{"past": (1, 3, 512), "x": (1, 1, 512)}]
    model = Pattern("", nodes, None, runs, {"w": w}, outputs).case().model
    session = keel.InferenceSession(model.SerializeToString())
    in_use = session.runtime.allocator().stats()["InUse"]
    assert (in_use < w.nbytes) == ("present" in outputs)

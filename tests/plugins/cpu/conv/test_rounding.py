"""Winograd convolution must not show on inputs whose plain sums are exact, or that hold an outlier."""

import numpy as np
import pytest

from tests.cases import Case, check, node_model


def convolution(name, x, w, **tolerance):
    x, w = x.astype(np.float32), w.astype(np.float32)
    pads = [w.shape[-1] // 2] * 2 * (x.ndim - 2)
    return Case(name, node_model("Conv", [x, w], constants=[1], pads=pads), [x], **tolerance)


def test_whole_weights_give_exact_sums(tmp_path):
    random = np.random.default_rng(1)
    mask = np.ones((1, 64, 32, 32))
    mask[..., 5:20, 7:22] = 0
    pixels, signs = random.integers(0, 256, mask.shape), random.integers(-1, 2, (64, 64, 3, 3))
    cases = [
        convolution("a mask", mask, np.ones_like(signs), rtol=0, atol=0),
        convolution("pixels", pixels, signs, rtol=0, atol=0),
    ]
    check(tmp_path, cases)


@pytest.mark.parametrize("isa", ["avx512", "avx2", "baseline"])
def test_an_outlier_reaches_only_its_own_windows(tmp_path, isa):
    random = np.random.default_rng(2)
    cases = []
    for shape, size in ((1, 64, 32, 32), 3), ((1, 96, 8, 7), 3), ((1, 32, 30, 27), 5), ((1, 64, 203), 5):
        w = random.uniform(0.5, 1, (64, shape[1], *[size] * (len(shape) - 2))) / 64
        x = random.uniform(0.5, 1, shape)
        cases.append(convolution(f"all large {shape}", x * 1e9, w, rtol=1e-4, atol=0))
        x[0, 0].flat[:: x[0, 0].size // 3 + 2] = -1e9
        cases.append(convolution(f"outliers {shape}", x, w, rtol=1e-4, atol=0))
    x = np.ones((1, 64, 56, 56))
    x[..., 5::11, 6::9] = -9999
    cases.append(
        convolution("missing data", x, random.uniform(0.5, 1, (64, 64, 3, 3)) / 64, rtol=1e-4, atol=0)
    )
    check(tmp_path, cases, env={"KEEL_CPU_ISA": isa})

"""Nodes between convolutions that keep the channels-last layout."""

import numpy as np

from tests.plugins.cpu.patterns import Pattern, check_patterns, kernels_of

IMAGES = [{"x": (1, 20, 9, 7)}, {"x": (2, 20, 5, 33)}]


def between(name, nodes, channels=20, **weights):
    """`nodes` make d from c."""
    rng = np.random.default_rng(0)
    filters = {"first": (20, 20, 3, 3), "last": (16, channels, 3, 3)}
    weights = {key: np.array(value) if isinstance(value, list) else value for key, value in weights.items()}
    weights |= {key: rng.standard_normal(shape, np.float32) / 13 for key, shape in filters.items()}
    text = f"c = Conv<pads=[1,1,1,1]>(x, first)  {nodes}  y = Conv<pads=[1,1,1,1]>(d, last)"
    return Pattern(name, text, None, IMAGES, weights, atol=1e-4)


def check_reorders(folder, count, patterns):
    check_patterns(folder, patterns)
    for pattern in patterns:
        kernels = kernels_of(pattern.case(), folder)
        assert sum(name.endswith("ChannelsLast") for name in kernels) == count, (pattern.name, kernels)


def test_slices(tmp_path):
    nodes = "d = Slice(c, starts, ends, axes, steps)"
    patterns = [
        between("channels", nodes, 13, starts=[7], ends=[99], axes=[1], steps=[1]),
        between("two axes", nodes, 10, starts=[-1, 0], ends=[0, 20], axes=[-1, -3], steps=[-2, 2]),
        between("rows", nodes, starts=[1], ends=[-1], axes=[2], steps=[1]),
    ]
    check_reorders(tmp_path, 2, patterns)


def test_group_normalization_between_reshapes(tmp_path):
    nodes = (
        "g = Reshape(c, groups)  n = InstanceNormalization(g, scale, bias)  s = Shape(c)  d = Reshape(n, s)"
    )
    patterns = [between(f"{n} groups", nodes, groups=[0, n, -1], scale=(n,), bias=(n,)) for n in (1, 4, 20)]
    check_reorders(tmp_path, 2, patterns)
    across = between("groups that cut channels", nodes, groups=[0, 3, -1], scale=(3,), bias=(3,))
    check_reorders(tmp_path, 4, [across])

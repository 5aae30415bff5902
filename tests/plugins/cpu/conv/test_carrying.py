"""Nodes between convolutions that keep the channels-last layout."""

import numpy as np

from tests.plugins.cpu.patterns import Pattern, check_patterns, kernels_of

IMAGES = [{"x": (1, 20, 9, 7)}, {"x": (2, 20, 5, 33)}]


def between(name, nodes, channels=20, rank=2, **weights):
    """`nodes` make d, with this many channels and spatial axes, from c."""
    rng = np.random.default_rng(0)
    filters = {"first": (20, 20, 3, 3), "last": (16, channels, *[3] * rank)}
    weights = {key: np.array(value) if isinstance(value, list) else value for key, value in weights.items()}
    weights |= {key: rng.standard_normal(shape, np.float32) / 13 for key, shape in filters.items()}
    text = f"c = Conv<pads=[1,1,1,1]>(x, first)  {nodes}  y = Conv<pads={[1, 1] * rank}>(d, last)"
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


def test_pixels_are_regrouped_in_place(tmp_path):
    tokens = (
        "f = Reshape(c, flat)  t = Transpose<perm=[0,2,1]>(f)  n = Softmax(t)"
        "  u = Transpose<perm=[0,2,1]>(n)  s = Shape(c)  d = Reshape(u, s)"
    )
    unsqueezed = "u = Unsqueeze(c, axes)  p = MaxPool<kernel_shape=[2,1,2]>(u)  d = Squeeze(p, back)"
    patterns = [
        between("to tokens and back", tokens, flat=[0, 0, -1]),
        between("one long axis", "d = Reshape(c, flat)", rank=1, flat=[0, 20, -1]),
        between("an axis comes and goes", unsqueezed, axes=[3], back=[-2]),
    ]
    check_reorders(tmp_path, 2, patterns)
    mixed = [
        between("channels become pixels", "d = Reshape(c, shape)", 10, shape=[0, 10, -1, 2]),
        between("a new channel axis", "d = Unsqueeze(c, axes)", 1, rank=3, axes=[1]),
    ]
    check_patterns(tmp_path, mixed)


def test_a_maximum_over_the_pixels_is_a_pooling(tmp_path):
    check_reorders(tmp_path, 2, [between("images", "d = ReduceMax(c, axes)", axes=[3, 2])])
    lines, weights = [{"x": (2, 20, 77)}, {"x": (0, 20, 9)}], {"w": (70, 20, 3), "axes": np.array([-1])}
    nodes = "c = Conv(x, w)  y = ReduceMax<keepdims=0>(c, axes)"
    check_patterns(tmp_path, [Pattern("lines", nodes, None, lines, weights)])

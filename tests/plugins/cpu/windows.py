"""Sliding windows cut out with NumPy, as an oracle for convolution and pooling."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def windows(
    x: NDArray[Any],
    kernel: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[int],
    fill: float,
) -> NDArray[Any]:
    """As [batch, channels, *output, taps]."""
    rank = len(kernel)
    x = np.pad(x, [(0, 0)] * 2 + list(zip(pads[:rank], pads[rank:], strict=True)), constant_values=fill)
    extents = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(x, extents, tuple(range(2, 2 + rank)))
    view = view[:, :, *(slice(None, None, step) for step in [*strides, *dilations])]
    return view.reshape(*view.shape[: 2 + rank], -1)


def convolved(x: NDArray[Any], w: NDArray[Any], groups: int, **geometry: Sequence[int]) -> NDArray[Any]:
    cut = windows(x, w.shape[2:], **geometry, fill=0)
    parts = zip(np.split(cut, groups, 1), np.split(w.reshape(*w.shape[:2], -1), groups), strict=True)
    return np.concatenate([np.einsum("nc...t,mct->nm...", *pair) for pair in parts], 1)

"""Sliding windows cut out with NumPy, as an oracle for convolution and pooling."""

import numpy as np


def windows(x, kernel, strides, dilations, pads, fill):
    """As [batch, channels, *output, taps]."""
    rank = len(kernel)
    x = np.pad(x, [(0, 0)] * 2 + list(zip(pads[:rank], pads[rank:], strict=True)), constant_values=fill)
    extents = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(x, extents, range(2, 2 + rank))
    view = view[:, :, *(slice(None, None, step) for step in strides + dilations)]
    return view.reshape(*view.shape[: 2 + rank], -1)


def convolved(x, w, groups, **geometry):
    cut = windows(x, w.shape[2:], **geometry, fill=0)
    parts = zip(np.split(cut, groups, 1), np.split(w.reshape(*w.shape[:2], -1), groups), strict=True)
    return np.concatenate([np.einsum("nc...t,mct->nm...", *pair) for pair in parts], 1)

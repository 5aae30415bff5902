"""What decoders spell out around attention: shared heads, and rotary embeddings."""

import numpy as np

from tests.plugins.cpu.patterns import Pattern, check_patterns

REPEAT = "{x}u = Unsqueeze({x}, axis) {x}e = Expand({x}u, wide) {x}r = Reshape({x}e, merged) "
SHARED = (
    REPEAT.format(x="k")
    + REPEAT.format(x="v")
    + "t = Transpose<perm=[0,1,3,2]>(kr) s = MatMul(q, t) m = Add(s, mask) p = Softmax(m) y = MatMul(p, vr)"
)
ROTARY = """low = Slice(x, start, half, last) high = Slice(x, half, end, last) minus = Neg(high)
    turned = Concat<axis=-1>(minus, low) a = Mul(x, cos) b = Mul(turned, sin) y = Add(a, b)"""


def ints(**lists):
    return {name: np.array(values, np.int64).reshape(-1) for name, values in lists.items()}


def test_shared_heads_are_read_where_they_lie(tmp_path):
    def pattern(name, heads, repeats, kernels, **changes):
        cache = (2, heads, 21, 24)
        runs = [
            {"q": (2, heads * repeats, n, 24), "k": cache, "v": cache, "mask": (2, mask_heads, n, 21)}
            for n, mask_heads in [(1, 1), (1, heads * repeats), (2, 1), (30, heads * repeats)]
        ]
        sizes = {"axis": 2, "wide": [2, heads, repeats, 21, 24], "merged": [2, heads * repeats, 21, 24]}
        return Pattern(name, SHARED, kernels, runs, ints(**sizes | changes))

    check_patterns(
        tmp_path,
        [
            pattern("grouped", 2, 3, ["Attention"]),
            pattern("one head", 1, 11, ["Attention"]),
            pattern("tiled instead", 2, 3, None, axis=1, wide=[2, 3, 2, 21, 24]),
            pattern("tiled, with equal counts", 2, 2, None, axis=1),
        ],
    )


def test_a_rotary_embedding_becomes_one_kernel(tmp_path):
    bounds = {"start": 0, "half": 5, "end": 2**63 - 1, "last": 3}
    runs = [
        {"x": (*x, 10), "cos": (*cos, 10), "sin": (*sin, 10)}
        for x, cos, sin in [
            ((2, 3, 900), (2, 1, 900), (1, 1, 900)),
            ((1, 3, 1), (1, 1, 1), (1, 1, 1)),
            ((1, 3, 1), (2, 1, 4), (1, 1, 4)),
            ((2, 3, 0), (1, 1, 0), (1, 1, 0)),
        ]
    ]
    commuted = ROTARY.replace("Add(a, b)", "Add(b, a)").replace("Mul(turned, sin)", "Mul(sin, turned)")
    one = ["RotaryEmbedding"]
    check_patterns(
        tmp_path,
        [
            Pattern("plain", ROTARY, one, runs, ints(**bounds)),
            Pattern("commuted", commuted, one, runs, ints(**bounds | {"half": -5, "last": -1})),
            Pattern("uneven", ROTARY, None, runs[:2], ints(**bounds | {"half": 4})),
            Pattern(
                "not swapped", ROTARY.replace("minus, low", "low, minus"), None, runs[:2], ints(**bounds)
            ),
            Pattern("a half is an output", ROTARY, None, runs[:2], ints(**bounds), ["y", "low"]),
        ],
    )

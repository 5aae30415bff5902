"""Attention where its kernels change course: tiles, head sizes, masks, caches and spans of keys."""

import itertools

import numpy as np
import pytest

from tests.cases import Case, check, node_model, parse, reference
from tests.gpu.api import Binding, Session, Value
from tests.gpu.test_operators import BFLOAT16, on_cpu

RANDOM = np.random.default_rng(0)
# Of outputs that are about 1, against float64.
TOLERANCES = {"float32": 1e-5, "tf32": 5e-3, "float16": 3e-3, "bfloat16": 3e-2}
LOWEST = -65504.0


def drawn(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def in_float64(model, feeds):
    wide = {name: x if x.dtype == bool else x.astype(np.float64) for name, x in feeds.items()}
    return [y.astype(next(iter(feeds.values())).dtype) for y in reference(model, wide)]


def attention(precision, *inputs, oracle=in_float64, outputs=1, **attributes):
    dtype = {"float16": np.float16, "bfloat16": BFLOAT16}.get(precision, np.float32)
    inputs = [x if x is None or x.dtype == bool else x.astype(dtype) for x in inputs]
    model = node_model("Attention", inputs, outputs, opset=23, **attributes)
    name = f"{[np.shape(x) for x in inputs]} {attributes}"
    return Case(name, model, [x for x in inputs if x is not None], oracle, *[TOLERANCES[precision]] * 2)


def qkv(batch, heads, queries, keys, size, shared=1):
    return drawn(batch, heads, queries, size), *drawn(2, batch, heads // shared, keys, size)


def padding(batch, queries, keys):
    """Has tiles of each kind: open, closed and mixed."""
    lengths = RANDOM.integers(keys // 3, keys, (batch, 1, 1, 1))
    return np.where(np.arange(keys) < lengths, 0, LOWEST) + np.zeros((queries, 1))


def run(tmp_path, device, precision, cases):
    provider = "cuda:precision=tf32" if (device, precision) == ("cuda", "tf32") else device
    check(tmp_path, cases, "-p", provider, "--no-fallback")


@pytest.mark.parametrize("precision", ["float32", "tf32", "float16"])
def test_tiles(tmp_path, device, precision):
    shapes = (1, 1, 17, 141), (1, 1, 40, 5), (2, 1, 70, 70)
    cases = [attention(precision, *qkv(*s, 24), padding(s[0], *s[2:]), is_causal=s[0] - 1) for s in shapes]
    run(tmp_path, device, precision, cases)


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_scales_and_large_scores(tmp_path, device, precision):
    q, k, v = qkv(1, 1, 20, 141, 24)
    cases = [
        attention(precision, q, k, v, scale=0.5),
        attention(precision, (q * 2).round() * 64, (k * 2).round() * 64, v, scale=1.0),
        attention(precision, (q * 2).round(), (k * 2).round(), v, np.full((20, 141), LOWEST), scale=0.25),
    ]
    run(tmp_path, device, precision, cases)


def test_warpgroups(tmp_path, hopper):
    shapes = (1, 1, 50, 141, 56), (2, 1, 130, 130, 64), (1, 1, 70, 70, 128)
    cases = [attention("float16", *qkv(*s), padding(s[0], *s[2:4]), is_causal=s[0] - 1) for s in shapes]
    run(tmp_path, "cuda:warpgroup_attention=true", "float16", cases)


@pytest.mark.parametrize("precision", TOLERANCES)
def test_tiles_at_full_size(tmp_path, device, precision):
    shapes = (1, 12, 197, 197), (2, 12, 333, 130), (12, 12, 197, 263)
    cases = [
        attention(precision, *qkv(*shape, size), padding(shape[0], *shape[2:]))
        for shape, size in [
            *itertools.product(shapes, [64]),
            (shapes[0], 128),
            (shapes[1], 128),
            (shapes[2], 32),
        ]
    ]
    cases += [
        attention(precision, *qkv(1, 2, 1500, 1500, 64)),
        attention(precision, *qkv(8, 12, 200, 200, 80, shared=3), is_causal=1),
        attention(precision, *qkv(3, 32, 300, 300, 128, shared=4), is_causal=1),
        attention(precision, *qkv(2, 3, 45, 77, 64), drawn(3, 45, 77) > -1, softcap=4.0),
    ]
    run(tmp_path, device, precision, cases)


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_decoding(tmp_path, device, precision):
    cases = []
    for heads, queries, past, shared in (
        (2, 1, 0, 1),
        (4, 1, 130, 2),
        (1, 3, 70, 1),
        (1, 1, 1500, 1),
        (2, 9, 20, 1),
    ):
        fresh, earlier = qkv(1, heads, queries, queries, 24, shared), drawn(2, 1, heads // shared, past, 24)
        mask = drawn(queries, past + queries)
        cases.append(attention(precision, *fresh, mask, *earlier, outputs=3, is_causal=int(queries > 1)))
    run(tmp_path, device, precision, cases)


@pytest.mark.parametrize("precision", ["float32", "float16", "bfloat16"])
def test_decoding_at_full_size(tmp_path, device, precision):
    cases = [
        attention(precision, *qkv(batch, 12, 1, 1, size), None, *drawn(2, batch, 12, past, size), outputs=3)
        for batch, past, size in ((1, 767, 64), (32, 127, 64), (2, 1100, 128))
    ]
    run(tmp_path, device, precision, cases)


SPELLED = """(float[B,S,48] x, float[B,2,P,8] past_k, float[B,2,P,8] past_v, float[B,1,S,T] mask)
    => (float[B,S,2,8] y, float[B,2,T,8] keys, float[B,2,T,8] values) {
  heads = Constant<value_ints = [0, 0, 2, 8]>()
  zero = Constant<value_float = 0.0>()
  all = Neg(x)  k3, q3, v3 = Split<axis = -1, num_outputs = 3>(all)
  q4 = Reshape(q3, heads)  q = Transpose<perm = [0, 2, 1, 3]>(q4)
  k4 = Reshape(k3, heads)  k = Transpose<perm = [0, 2, 1, 3]>(k4)  keys = Concat<axis = 2>(past_k, k)
  v4 = Reshape(v3, heads)  v = Transpose<perm = [0, 2, 1, 3]>(v4)  values = Concat<axis = -2>(past_v, v)
  t = Transpose<perm = [0, 1, 3, 2]>(keys)
  s = MatMul(q, t)  m = Add(s, mask)  p = Softmax(m)  bad = IsNaN(p)  w = Where(bad, zero, p)
  o = MatMul(w, values)  y = Transpose<perm = [0, 2, 1, 3]>(o)
}"""


def test_spelled_out_with_a_cache_and_rows_that_are_nan(tmp_path, device):
    def inputs(fresh, past):
        x, cache, mask = drawn(4, fresh, 48), drawn(2, 4, 2, past, 8), drawn(4, 1, fresh, past + fresh)
        mask[0, 0, 0] = -np.inf
        x[1, 0, 16] = np.nan  # in a query
        x[2, 0, 32] = np.nan  # in a value
        return [x, *cache, mask]

    more = [inputs(1, 20), inputs(3, 140), inputs(18, 30)]
    check(
        tmp_path,
        [Case("cache", parse(SPELLED), inputs(20, 0), reference, 1e-5, 1e-5, more=more)],
        "-p",
        device,
    )


def test_generation_grows_its_cache_and_follows_it_with_graphs(cuda, space):
    model = parse(SPELLED)
    session = Session(model, "cuda")
    binding, cache = Binding(session, {}, space), list(drawn(2, 2, 2, 0, 8))
    pasts = [session.runtime.put(part, space) for part in cache]
    steps = [6, 1, 1, 1, 1, 1, 18, 1, 2, 1, 1, 1]
    for fresh in steps:
        feeds = {"x": drawn(2, fresh, 48), "mask": drawn(2, 1, fresh, cache[0].shape[2] + fresh)}
        values = {name: Value.of(x) for name, x in feeds.items()} | {"past_k": pasts[0], "past_v": pasts[1]}
        for name, value in values.items():
            binding.bind("input", name, value)
        binding.run()
        y, *cache = reference(model, feeds | {"past_k": cache[0], "past_v": cache[1]})
        np.testing.assert_allclose(binding.first(), y, atol=1e-5)
        pasts = [binding.output(1), binding.output(2)]
    np.testing.assert_array_equal([session.runtime.get(past) for past in pasts], cache)
    assert session.runtime.stats(space)["NumGraphLaunches"] >= steps.count(1) - 2


def test_a_nan_among_the_scores_reaches_the_output(tmp_path, device):
    cases = []
    for queries in 1, 20:
        q, k, v = qkv(2, 1, queries, 40, 24)
        k[0, 0, 33, 5] = np.nan
        cases.append(attention("float32", q, k, v, drawn(queries, 40), oracle=on_cpu))
    run(tmp_path, device, "float32", cases)


def test_infinities_act_as_in_a_plain_product(tmp_path, device):
    q, k, v = qkv(1, 1, 20, 40, 24)
    q, k[0, 0, 33, 5], v[0, 0, 7, 2] = np.abs(q), -np.inf, np.inf
    run(tmp_path, device, "float32", [attention("float32", q, k, v)])

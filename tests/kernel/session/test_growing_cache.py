"""Outputs that extend an input in place. Each test holds old results, and reads them only at the end."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx.parser
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import keel
from keel import OrtValue

APPEND = """(float[2,3,P,16] past, float[2,3,N,16] x) => (float[2,3,T,16] present) {
    present = Concat<axis=2>(past, x) }"""
PLACES = pytest.mark.parametrize("provider", ["cpu", "sim:lazy=true"])


def load(graph, provider="cpu"):
    header = '<ir_version: 11, opset_import: ["" : 23, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} test {graph}")
    return keel.InferenceSession(model.SerializeToString(), providers=[provider])


def floats(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def token(seed, length=1):
    return floats(seed, 2, 3, length, 16)


def tokens(*seeds):
    return np.concatenate([token(seed) for seed in seeds], 2)


def space_of(session):
    return session.runtime.providers[0].partition(":")[0]


def step(session, binding=None, **inputs):
    binding = binding or session.io_binding()
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, value)
    for output in session.get_outputs():
        binding.bind_output(output.name, space_of(session))
    session.run_with_iobinding(binding)
    return binding.get_outputs()


def chain(session, length):
    """The caches of lengths 0 to `length`, whose tokens are seeded with their positions."""
    caches, binding = [token(0, 0)], session.io_binding()
    for seed in range(length):
        caches += step(session, binding, past=caches[-1], x=token(seed))
    return caches


def in_use(session):
    return session.runtime.allocator(session.runtime.providers[0]).stats()["InUse"]


@PLACES
def test_all_lengths_share_a_few_blocks_and_keep_their_elements(provider):
    session = load(APPEND, provider)
    caches = chain(session, 700)
    assert in_use(session) < 7 * 700 * token(0).nbytes
    whole = tokens(*range(700))
    for length in 1, 2, 3, 258, 259, 260, 261, 699, 700:
        assert_array_equal(caches[length].numpy(), whole[:, :, :length])


def test_a_plain_run_grows_values_and_gives_arrays_that_are_dense_and_separate():
    session, caches = load(APPEND), [OrtValue.ortvalue_from_numpy(token(0, 0))]
    for seed in range(200):
        inputs = {"past": caches[-1], "x": OrtValue.ortvalue_from_numpy(token(seed))}
        caches += session.run_with_ort_values(None, inputs)
        assert caches[-1].shape() == [2, 3, seed + 1, 16]
    assert in_use(session) < 3 * 200 * token(0).nbytes
    (array,) = session.run(None, {"past": caches[-1], "x": token(200)})
    assert array.flags.c_contiguous
    assert_array_equal(array, tokens(*range(201)))
    array[...] = 0
    assert_array_equal(caches[-1].numpy(), tokens(*range(200)))


@PLACES
def test_a_past_may_be_extended_twice(provider):
    session = load(APPEND, provider)
    past = chain(session, 4)[-1]
    beams = [step(session, past=past, x=token(seed))[0] for seed in (10, 20, 30)]
    beams = [step(session, past=beam, x=token(40 + i))[0] for i, beam in enumerate(beams)]
    for i, beam in enumerate(beams):
        assert_array_equal(beam.numpy(), tokens(0, 1, 2, 3, 10 + 10 * i, 40 + i))


@PLACES
def test_a_step_that_is_thrown_away_can_be_taken_again_in_place(provider):
    session = load(APPEND, provider)
    past = chain(session, 4)[-1]
    step(session, past=past, x=token(10))
    before = in_use(session)
    (again,) = step(session, past=past, x=token(20))
    assert in_use(session) == before
    assert_array_equal(again.numpy(), tokens(0, 1, 2, 3, 20))


@PLACES
def test_concurrent_callers_extend_one_past(provider):
    session = load(APPEND, provider)
    past = chain(session, 4)[-1]

    def branch(seed):
        (first,) = step(session, past=past, x=token(seed))
        return step(session, past=first, x=token(seed + 1))[0].numpy()

    with ThreadPoolExecutor(4) as pool:
        for seed, result in enumerate(pool.map(branch, range(200))):
            assert_array_equal(result, tokens(0, 1, 2, 3, seed, seed + 1))


@PLACES
def test_an_edit_reaches_later_runs_and_no_other_value(provider):
    session = load(APPEND, provider)
    *_, shorter, edited, longer = chain(session, 5)
    edited.update_inplace(tokens(9, 8, 7, 6))
    assert_array_equal(step(session, past=edited, x=token(5))[0].numpy(), tokens(9, 8, 7, 6, 5))
    assert_array_equal(shorter.numpy(), tokens(0, 1, 2))
    assert_array_equal(longer.numpy(), tokens(0, 1, 2, 3, 4))


def test_every_way_out_sees_dense_elements():
    def written_into(value):
        session = load("(float[2,3,4,16] x) => (float[2,3,4,16] y) { y = Identity(x) }")
        binding, target = session.io_binding(), token(0, 4)
        binding.bind_ortvalue_input("x", value)
        binding.bind_ortvalue_output("y", target)
        session.run_with_iobinding(binding)
        return target

    def in_a_sequence(value):
        session = load("(seq(float) s) => (float[A,B,C,D] y) { y = ConcatFromSequence<axis=0>(s) }")
        return session.run(None, {"s": [value]})[0]

    for read in (
        np.asarray,
        np.from_dlpack,
        lambda value: value.to("sim").numpy(),
        written_into,
        in_a_sequence,
    ):
        assert_array_equal(read(chain(load(APPEND), 4)[-1]), tokens(0, 1, 2, 3))


@PLACES
@pytest.mark.parametrize("reader", ["cpu", "sim:lazy=true"])
@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = Identity(x)", lambda x: x),
        ("y = Neg(x)", lambda x: -x),
        ("y = Concat<axis=0>(x, x)", lambda x: np.concatenate([x, x], 0)),
        ("n = Neg(x) y = Concat<axis=3>(x, n)", lambda x: np.concatenate([x, -x], 3)),
        (
            "c = Constant<value = float[2,1,4,16] {"
            + ",".join(["1"] * 128)
            + "}>() y = Concat<axis=1>(x, c)",
            lambda x: np.concatenate([x, np.ones((2, 1, 4, 16))], 1),
        ),
        ("s = SequenceConstruct(x) y = ConcatFromSequence<axis=0>(s)", lambda x: x),
        (
            "y = Scan<num_scan_inputs=1, body = b (float[B,C,D] i) => (float[B,C,D] o) { o = Neg(i) }>(x)",
            lambda x: -x,
        ),
    ],
)
def test_any_model_can_read_a_cache(provider, reader, nodes, expected):
    cache = chain(load(APPEND, provider), 4)[-1]
    session = load(f"(float[2,3,4,16] x) => (float[A,B,C,D] y) {{ {nodes} }}", reader)
    if space_of(session) == "cpu" and cache.device_name() != "cpu":
        cache = cache.to("cpu")
    assert_array_equal(step(session, x=cache)[0].numpy(), expected(tokens(0, 1, 2, 3)))


@PLACES
def test_a_loop_grows_what_it_carries(provider):
    session = load(
        """(int64 n, float[2,3,P,16] start, float[2,3,1,16] x) => (float[2,3,T,16] y) {
             y = Loop<body = b (int64 i, bool go, float[2,3,A,16] past)
                              => (bool on, float[2,3,B,16] present) {
               on = Identity(go)
               f = Cast<to=1>(i)
               fresh = Add(x, f)
               present = Concat<axis=2>(past, fresh)
             }>(n, "", start)
           }""",
        provider,
    )
    (result,) = session.run(None, {"n": np.array(600), "start": token(0, 0), "x": token(0)})
    assert_array_equal(result, token(0) + np.arange(600, dtype=np.float32)[:, None])


def test_a_memory_limit_with_no_room_to_spare_gives_dense_caches():
    caches = chain(load(APPEND, "sim:memory_limit=32KiB"), 5)
    assert_array_equal(caches[-1].numpy(), tokens(0, 1, 2, 3, 4))


SPELLED = """pk = Concat<axis=2>(past_k, k4) pv = Concat<axis=2>(past_v, v4)
    {repeat} kt = Transpose<perm=[0,1,3,2]>({k}) s = MatMul(q4, kt) p = Softmax(s) o = MatMul(p, {v})
    y = Flatten(o)"""
REPEAT = """{x}u = Unsqueeze({x}, two) {x}s = Shape<start=2>({x}) {x}w = Concat<axis=0>(wide, {x}s)
    {x}e = Expand({x}u, {x}w) {x}m = Concat<axis=0>(merged, {x}s) {x}r = Reshape({x}e, {x}m)"""
DECODERS = {
    "spelled": (2, SPELLED.format(repeat="", k="pk", v="pv")),
    "spelled with shared heads": (
        6,
        SPELLED.format(repeat=REPEAT.format(x="pk") + " " + REPEAT.format(x="pv"), k="pkr", v="pvr"),
    ),
    "Attention": (6, 'o, pk, pv = Attention<is_causal=1>(q4, k4, v4, "", past_k, past_v) y = Flatten(o)'),
    "MultiHeadAttention": (
        2,
        """o, pk, pv = com.microsoft.MultiHeadAttention<num_heads=2>(q, k, v, "", "", "", past_k, past_v)
           y = Flatten(o)""",
    ),
    "GroupQueryAttention": (
        6,
        """o, pk, pv = com.microsoft.GroupQueryAttention<num_heads=6, kv_num_heads=2>(
             q, k, v, past_k, past_v, last, total) y = Flatten(o)""",
    ),
}


@pytest.mark.parametrize("name", DECODERS)
def test_attention_over_a_growing_cache_equals_that_over_copies(name):
    heads, nodes = DECODERS[name]
    split = " ".join(f"{x}3 = Reshape({x}, split) {x}4 = Transpose<perm=[0,2,1,3]>({x}3)" for x in "qkv")
    session = load(
        f"""(float[2,N,{heads * 16}] q, float[2,N,32] k, float[2,N,32] v, float[2,2,P,16] past_k,
             float[2,2,P,16] past_v, int32[2] last, int32 total)
            => (float[2,Y] y, float[2,2,T,16] pk, float[2,2,T,16] pv)
            <int64[4] split = {{0, 0, -1, 16}}, int64[1] two = {{2}}, int64[3] wide = {{2, 2, 3}},
             int64[2] merged = {{2, 6}}> {{ {split} {nodes} }}"""
    )
    copied = grown = [floats(0, 2, 2, 0, 16)] * 2
    held, total = [], 0
    for seed, count in enumerate([5, 1, 1, 3, 1, 20] + [1] * 300):
        total += count
        # Near the end, one sequence is shorter, and so gets its new row in the midst of the past.
        last = np.array([total - 1, total - (3 if seed == 300 else 1)], np.int32)
        inputs = {x: floats(3 * seed + i, 2, count, 16 * (2 if i else heads)) for i, x in enumerate("qkv")}
        inputs |= {"last": last, "total": np.array(total, np.int32)}
        expected, *copied = session.run(None, inputs | {"past_k": copied[0], "past_v": copied[1]})
        result, *grown = step(session, **inputs, past_k=grown[0], past_v=grown[1])
        assert_allclose(result.numpy(), expected, rtol=1e-5, atol=1e-6)
        held.append((grown, [cache.copy() for cache in copied] if seed % 23 == 0 else None))
    assert in_use(session) < 40 * copied[0].nbytes
    for values, arrays in held:
        if arrays:
            assert_array_equal([value.numpy() for value in values], arrays)

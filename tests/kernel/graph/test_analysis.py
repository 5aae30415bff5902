"""The clean-ups happen, and never change a result."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.cases import Case, check, parse
from tests.kernel.inspection import inspect, placed


def ones(*shape):
    return np.ones(shape, np.float32)


def i64(*values):
    return np.array(values, np.int64)


SPLIT_HEADS = """(float[B,S,8] x) => (float[?,?,?,?] y)
    <int64[1] zero = {0}, int64[1] two = {2}, int64[2] tail = {-1,4}> {
    r = Relu(x)  s = Shape(r)  front = Slice(s, zero, two)  target = Concat<axis=0>(front, tail)
        y = Reshape(r, target) }"""

REWRITES = {
    "identities and dead nodes go": (
        "(float[2] x) => (float[2] y) { a = Identity(x)  unused = Exp(a)  b = Cast<to=1>(a)  y = Neg(b) }",
        [("Neg", "cpu")],
    ),
    "duplicates merge, through equal constants": (
        """(float[2] x) => (float[4] y) <float one = {1}, float uno = {1}> {
            a = Add(x, one)  b = Add(x, uno)  y = Concat<axis=0>(a, b) }""",
        [("Add", "cpu"), ("Concat", "cpu")],
    ),
    "random draws neither merge nor fold": (
        """(float[2] x) => (float[4] y) <float[2] c = {1,1}, float half = {0.5}, bool on = {1}> {
            a = Dropout(c, half, on)  b = Dropout(c, half, on)  y = Concat<axis=0>(a, b) }""",
        [("Dropout", "cpu"), ("Dropout", "cpu"), ("Concat", "cpu")],
    ),
    "what derives from weights is constant": (
        "(float[2] x) => (float[2] y) <int32[2] w = {1,2}> { f = CastLike(w, x)  e = Exp(f)  y = Add(x, e) }",
        [("Cast", "constant"), ("Exp", "constant"), ("Add", "cpu")],
    ),
    "shape arithmetic becomes one formula": (
        SPLIT_HEADS,
        [("Relu", "cpu"), ("Sizes", "host"), ("Reshape", "cpu")],
    ),
    "a branch that is never taken goes": (
        """(float[2] x) => (float[2] y) <int64 two = {2}> { n = Size(x)  c = Equal(n, two)
            y = If(c) <then_branch = t () => (float[2] a) { a = Neg(x) }, else_branch = e () => (float[2] b) {
                b = Exp(x) }> }""",
        [("Neg", "cpu")],
    ),
}


@pytest.mark.parametrize("name", REWRITES)
def test_rewrites(tmp_path, name):
    text, expected = REWRITES[name]
    assert placed(inspect(tmp_path, text)) == expected


def test_a_formula_reads_the_inputs_shape_and_cuts_no_segment(tmp_path):
    graph = inspect(tmp_path, SPLIT_HEADS)["graph"]
    assert graph["nodes"][1]["inputs"] == ["x"]
    assert len(graph["segments"]) == 1


def test_results_survive(tmp_path):
    shape_of = "(float[A] a, float[A] b) => (int64[1] y) { t = Add(a, b)  y = Shape(t) }"
    zero_entry = """(float[N,6] x) => (int64[2] y) <int64[1] rest = {-1}> {
        n = Shape<end=1>(x)  target = Concat<axis=0>(rest, n)  t = Reshape(x, target)  y = Shape(t) }"""
    stale = "(float[N] x) => (int64[7] y) <float[99] t> { t = Concat<axis=0>(x, x)  y = Shape(t) }"
    unknown_size = """(float[N] x) => (float[?] y) <int64[1] one = {1}> {
        t = NonZero(x)  n = Shape<start=1>(t)  m = Add(n, one)  y = ConstantOfShape(m) }"""
    dead_branch = """(bool c, float[2] x) => (float[?] y) <float[2] w = {1,2}, int64[1] far = {5}> {
        y = If(c) <then_branch = t () => (float[?] a) { a = Gather(w, far) },
            else_branch = e () => (float[2] b) { b = Neg(x) }> }"""
    growing = """(int64 n, float[1] x) => (int64[1] y) {
        t = Loop(n, "", x) <body = b (int64 i, bool c, float[1] v) => (bool c2, float[1] v2) {
            c2 = Identity(c)  v2 = Concat<axis=0>(v, v) }>
        y = Shape(t) }"""
    counting = """(int64 n) => (int64[?] y, float[?,2] z) <float[2] w = {3,4}> {
        y, z = Loop(n, "") <body = b (int64 i, bool c) => (bool c2, int64 o, float[2] p) {
            c2 = Identity(c)  o = Identity(i)  p = Identity(w) }> }"""
    shadow = """(float a, float b) => (float y) <int64 n = {3}> {
        y = Loop(n, "", a) <body = l (int64 i, bool c, float b) => (bool c2, float b2) { c2 = Identity(c)
            b2 = Add(a, b) }> }"""
    swap = """(int64 n, float[1] a, float[2] b) => (float[?] y, float[?] z) {
        y, z = Loop(n, "", a, b) <body = l (int64 i, bool c, float[?] p, float[?] q)
            => (bool c, float[?] q, float[?] p) { }> }"""
    dead_weights = """(bool c, float[2] x) => (float[?] y) <float[2] w = {1,2}, int64[2] wrong = {3,2}> {
        y = If(c) <then_branch = t () => (float[?] a) { r = Reshape(w, wrong)  a = MatMul(x, r) },
            else_branch = e () => (float[2] b) { b = Neg(x) }> }"""
    dead_crop = """(float[N] x) => (int64[1] y) <int64[2] crop = {-2,0}, int64 k = {2}, int64 z = {0}> {
        unused = Pad(x, crop)  n = Shape(x)  m = Sub(n, k)  y = Max(m, z) }"""
    window = "(float[1,1,N] x) => (int64[3] y) <float[1,1,3] w = {1,1,1}> { t = Conv(x, w)  y = Shape(t) }"
    vectors = """(int64[1] n) => (int64[?,1] y, bool[?,1] z) {
        y, z = Loop(n, "") <body = b (int64[1] i, bool[1] c) => (bool[1] c, int64[1] o, bool[1] p) {
            o = Neg(i)  p = Not(c) }> }"""
    one, two = np.float32(1), np.float32(2)
    check(
        tmp_path,
        [
            Case("one name, two sizes", shape_of, [ones(1), ones(5)], [i64(5)]),
            Case("one name, two sizes, swapped", shape_of, [ones(5), ones(1)], [i64(5)]),
            Case("a zero in a target copies a size", zero_entry, [ones(0, 6)], [i64(0, 6)]),
            Case("and is itself otherwise", zero_entry, [ones(2, 6)], [i64(6, 2)]),
            Case("stale declarations", stale, [ones(3)], [i64(6)]),
            Case("a size that depends on data", unknown_size, [np.float32([1, 0, 1])], [0 * ones(3)]),
            Case("heads", SPLIT_HEADS, [ones(2, 3, 8)], more=[[ones(1, 5, 8)], [ones(2, 3, 8)]]),
            Case("a bad constant in the other branch", dead_branch, [np.bool_(False), ones(2)], [-ones(2)]),
            Case("a bad constant in this branch", dead_branch, [np.bool_(True), ones(2)], error="Gather"),
            Case("bad weights in the other branch", dead_weights, [np.bool_(False), ones(2)], [-ones(2)]),
            Case("bad weights in this branch", dead_weights, [np.bool_(True), ones(2)], error="Reshape"),
            Case("a dead node implies nothing", dead_crop, [ones(1)], [i64(0)]),
            Case("a window over nothing", window, [ones(1, 1, 0)], [i64(1, 1, 0)]),
            Case("a counter of rank 1", vectors, [i64(2)], [i64([0], [-1]), np.zeros((2, 1), bool)]),
            Case("a carried shape that grows", growing, [np.int64(3), ones(1)], [i64(8)]),
            Case("collecting the counter", counting, [np.int64(3)], [i64(0, 1, 2), np.float32([[3, 4]] * 3)]),
            Case("no trips", counting, [np.int64(0)], [i64(), ones(0, 2)]),
            Case("a formal input hides an outer name", shadow, [one, two], [np.float32(4)]),
            Case("carried values trade places", swap, [np.int64(3), ones(1), ones(2)], [ones(2), ones(1)]),
        ],
    )


def test_scan_along_other_axes_and_backwards(tmp_path):
    text = """(float[2] s, float[2,3] x) => (float[2] last, float[2,3] y) {
        last, y = Scan(s, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            scan_output_axes=[-1],
            scan_output_directions=[1], body = b (float[2] a, float[2] v) => (float[2] a2, float[2] o) {
                a2 = Add(a, v)  o = Neg(a2) }> }"""
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    sums = 1 + np.cumsum(x[:, ::-1], axis=1)[:, ::-1]
    check(tmp_path, [Case("scan", text, [ones(2), x], [sums[:, 0], -sums])])


def test_scan_8_with_sequence_lengths(tmp_path):
    text = """(int64[2] n, float[2,1] s, float[2,3,1] x) => (float[2,1] last, float[2,3,1] y) {
        last, y = Scan(n, s, x) <num_scan_inputs=1, directions=[1],
            body = b (float[1] a, float[1] v) => (float[1] a2, float[1] o)
                { a2 = Add(a, v)  o = Neg(a2) }> }"""
    values = [ones(2, 1), np.arange(6, dtype=np.float32).reshape(2, 3, 1)]
    too_long = Case("too long", text, [i64(4, 1), *values], opset=8, error="length is 4")
    check(tmp_path, [Case("lengths", text, [i64(3, 2), *values], opset=8), too_long])


def asking_for_shapes(folder, free):
    """A node test changed to give its outputs' shapes, with its small integer inputs as constants."""
    model = onnx.load(folder / "model.onnx")
    graph = model.graph
    if not all(value.type.HasField("tensor_type") for value in [*graph.input, *graph.output]):
        return None
    data = folder / "test_data_set_0"
    inputs, kept = [], []
    for index, declared in enumerate(graph.input):
        tensor = onnx.load_tensor(data / f"input_{index}.pb")
        if index > 0 and tensor.data_type == TensorProto.INT64 and len(tensor.dims) <= 1:
            tensor.name = declared.name
            graph.initializer.append(tensor)
            continue
        inputs.append(tensor)
        kept.append(
            helper.make_tensor_value_info(
                declared.name, tensor.data_type, [None if free else d for d in tensor.dims]
            )
        )
    shapes = [i64(*onnx.load_tensor(data / f"output_{index}.pb").dims) for index in range(len(graph.output))]
    graph.node.extend(
        helper.make_node("Shape", [value.name], [f"{value.name}/shape"]) for value in graph.output
    )
    results = [
        helper.make_tensor_value_info(f"{value.name}/shape", TensorProto.INT64, None)
        for value in graph.output
    ]
    model.graph.CopyFrom(helper.make_graph(graph.node, graph.name, kept, results, graph.initializer))
    return Case(folder.name, model, inputs, shapes)


RULED = """add averagepool basic_conv concat conv_with expand flatten gather gemm globalaveragepool lppool
    matmul_ maxpool constant_pad edge_pad reduce_sum_ argmax reshape shape size slice split_ squeeze tile
    transpose unsqueeze where"""


@pytest.mark.parametrize("free", [False, True], ids=["fixed sizes", "free sizes"])
def test_inferred_shapes_are_those_of_the_node_tests(tmp_path, node_tests, free):
    folders = sorted({folder for prefix in RULED.split() for folder in node_tests.glob(f"test_{prefix}*")})
    cases = [case for folder in folders if (case := asking_for_shapes(folder, free))]
    assert len(cases) > 200
    check(tmp_path, cases)


def test_constants_that_fold_piecemeal_stay_apart(tmp_path):
    """The Split is folded twice, since its large part is not kept, and its small part is then made anew."""
    cases = []
    for count in range(1, 40):
        nodes = (
            "small, large = Split(w, sizes)  less = Neg(small)  a0 = Concat<axis=0>(x, less, small, large)"
        )
        weights = {"w": np.arange(2004, dtype=np.float32)}
        for i in range(count):
            nodes += f" c{i} = Neg(k{i})  d{i} = Neg(c{i})  a{i + 1} = Concat<axis=0>(a{i}, d{i}, c{i})"
            weights[f"k{i}"] = ones(4) * (100 + i)
        model = parse(f"(float[N] x) => (float[M] a{count}) <int64[2] sizes = {{4, 2000}}> {{ {nodes} }}")
        model.graph.initializer.extend(map(numpy_helper.from_array, weights.values(), weights))
        cases.append(Case(f"{count} more", model, [ones(1)]))
    check(tmp_path, cases)


def test_random_shape_arithmetic(tmp_path):
    """Chains of slices, joins and reshapes on free sizes, whose shapes the host works out by itself."""
    rng = np.random.default_rng(0)
    cases = []
    for number in range(60):
        nodes, weights = [], []

        def add(op, *inputs, nodes=nodes, weights=weights, **attributes):
            names = [v if isinstance(v, str) else f"w{len(weights)}_{k}" for k, v in enumerate(inputs)]
            weights += [
                numpy_helper.from_array(v, n)
                for v, n in zip(inputs, names, strict=True)
                if not isinstance(v, str)
            ]
            nodes.append(helper.make_node(op, names, [f"v{len(nodes)}"], **attributes))
            return nodes[-1].output[0]

        value = "x"
        for _ in range(5):
            axis, kind = int(rng.integers(2)), rng.integers(5)
            start, end = rng.choice([-(2**63), -7, -2, -1, 0, 1, 3, 2**31 - 1, 2**63 - 1], 2)
            if kind == 0:
                value = add("Slice", value, i64(start), i64(end), i64(axis), i64(rng.integers(1, 4)))
            elif kind == 1:
                half = add("Div", add("Shape", value, start=axis, end=axis + 1), i64(2))
                value = add("Slice", value, half, add("Shape", "x", start=1), i64(axis))
            elif kind == 2:
                value = add("Concat", value, value, axis=axis)
            elif kind == 3:
                value = add("Reshape", value, add("Gather", add("Shape", value), i64(1, 0)), allowzero=1)
            else:
                value = add("Pad", value, i64(*rng.integers(0, 3, 4)))
        add("Shape", value)
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, None])
        y = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.INT64, [2])
        model = helper.make_model(
            helper.make_graph(nodes, "g", [x], [y], weights),
            ir_version=10,
            opset_imports=[helper.make_opsetid("", 21)],
        )
        cases.append(
            Case(f"chain {number}", model, [ones(5, 8)], more=[[ones(1, 1)], [ones(9, 2)], [ones(0, 3)]])
        )
    check(tmp_path, cases)

"""What the fuzzers and the sanitizers have found."""

import numpy as np
import pytest
from onnx import TensorProto

import keel
from tests.cases import Case, check, parse

X = np.float32([[1, 2, 4]])
MICROSOFT = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]> g'


def test_an_operator_from_a_later_opset_is_checked(tmp_path):
    norm = "(float[1,3] x) => (float[1,3] y) <float[3] s = {1,2,3}> { y = LayerNormalization(x, %s) }"
    check(
        tmp_path,
        [
            Case(
                "wrong type",
                "(float[1,3] x) => (string[?,?,?] y, int64[1,3] n) { y, n = StringSplit(x) }",
                [X],
                opset=7,
                error="the model's opset is 7, but this operator came with opset 20",
            ),
            Case("as ONNX Runtime writes it", norm % "s", [X], opset=12),
            Case("and without its scale", norm % '""', [X], opset=12, error="input 1"),
        ],
    )


def test_a_node_that_reads_a_value_twice_is_one_reader(tmp_path):
    text = f"""{MICROSOFT} (float[1,3] x) => (float[16] y)
        <float[16] a = {{{"1," * 15}1}}, uint8[16,1,8] b = {{{"153," * 127}153}}> {{
        y = com.microsoft.MatMulNBits<K=16, N=16, bits=4, block_size=16>(a, b, s, "", "", a)  s = Neg(a) }}"""
    check(tmp_path, [Case("A is the bias", text, [X], [np.full(16, -15, np.float32)])])


def test_any_nonzero_byte_in_a_weight_is_true(tmp_path):
    cases = []
    # The large one stays in the file until a kernel wants it.
    for count in 1, 5000:
        model = parse("(bool[N] x) => (bool[N] y) { y = Xor(x, w) }")
        model.graph.initializer.add(
            name="w", data_type=TensorProto.BOOL, dims=[3 * count], raw_data=bytes([0, 8, 255]) * count
        )
        cases.append(
            Case(str(count), model, [np.ones(3 * count, bool)], [np.tile([True, False, False], count)])
        )
    check(tmp_path, cases)


def test_a_kernels_tables_keep_within_the_memory_limit(tmp_path):
    text = """(double[N] x) => (double[M] y) <float[1] s = {1e7}> { y = Resize<mode="linear">(x, "", s) }"""
    check(tmp_path, [Case("taps", text, [np.ones(2)], error="a table of")], "-p", "cpu:memory_limit=32MiB")


def test_sizes_that_no_tensor_can_have_are_not_multiplied(tmp_path):
    image, most = np.ones((1, 1, 8, 8), np.float32), 2**63 - 1
    declared = f"""(float[N,1,8,{most}] x) => (float[?,?,?,?] y) <float[1,1,1,1] w = {{2}}> {{
        y = Conv(x, w) }}"""
    unreached = f"""(float[1,1,8,8] x, bool c) => (float[?,?,?,?] y)
        <float[1,1,1,1] w = {{2}}, int64[4] s = {{1,1,{2**40},{2**40}}}, int64 n = {{1}}> {{
        y = If(c) <else_branch = e () => (float[?,?,?,?] p) {{ p = Neg(x) }},
                   then_branch = t () => (float[?,?,?,?] q) {{ %s }}> }}"""
    # A Loop asks whether the constant that it starts from is a single number.
    carried = """k = ConstantOfShape(s)
        q = Loop(n, "", k) <body = l (int64 i, bool go, float[?,?,?,?] a) => (bool go, float[?,?,?,?] b) {
            b = Add(a, x) }>"""
    inputs = [image, np.array(False)]
    check(
        tmp_path,
        [
            Case("declared", declared, [image], error="the model takes"),
            Case("inferred", unreached % "k = Tile(x, s)  v = Conv(k, w)  q = Mul(v, k)", inputs, [-image]),
            Case("constant", unreached % carried, inputs, [-image]),
        ],
    )


def test_an_empty_tensor_has_an_address(tmp_path):
    """UBSan reports arithmetic on a null one. Here the whole arena is empty."""
    text = """(float[2,2,N,2,2] x) => (float[2,2,1,1,1] y) <float[2,2,1,1,1] w = {1,2,3,4}> {
        c = Conv(x, w)  y = GlobalMaxPool(c) }"""
    lowest = np.full((2, 2, 1, 1, 1), -np.inf, np.float32)
    check(tmp_path, [Case("pool", text, [np.ones((2, 2, 0, 2, 2), np.float32)], [lowest])])


def test_an_empty_tensor_takes_no_endless_work():
    model = parse("(float[N,M] x) => (float[N,?] y) { y = Unique<axis=1>(x) }")
    session = keel.InferenceSession(model.SerializeToString(), providers=["cpu"])
    assert session.run(None, {"x": np.ones((2**32, 0), np.float32)})[0].shape == (2**32, 0)
    with pytest.raises(keel.InvalidArgument, match="is empty, but its other sizes are too large"):
        session.run(None, {"x": np.ones((2**32 + 1, 0), np.float32)})


def test_splitting_an_empty_tensor_keeps_within_the_memory_limit(tmp_path):
    text = "(float[N,M] x) => (int64 y) { s = SplitToSequence(x)  y = SequenceLength(s) }"
    case = Case("billions of items", text, [np.ones((2**32, 0), np.float32)], error="memory_limit")
    check(tmp_path, [case], "-p", "cpu:memory_limit=1MiB")


def test_sequence_map_reads_values_whose_types_are_not_declared(tmp_path):
    text = """(float[N,3] x) => (float[?,3] y) <float[3] w = {1,2,3}> {
        s = SplitToSequence(x)  n = Neg(x)  t = SplitToSequence(n)  m = ReduceMax<keepdims=0>(x)
        u = SequenceMap(s, w, t, m)
            <body = each (float[1,3] a, float[3] b, float[1,3] c, float d) => (float[1,3] e)
                <int64 first = {0}> {
                own = SequenceAt(s, first)  ab = Mul(a, b)  cd = Mul(c, d)  e = Sum(ab, cd, own) }>
        y = ConcatFromSequence<axis=0>(u) }"""
    tensor = """(float[N,3] x) => (seq(float[?]) y) {
        y = SequenceMap(x) <body = each (float[3] a) => (float[3] b) { b = Neg(a) }> }"""
    stray = "(float[N,3] x) => (float[N,3] y) { y = Softmax<axis = g () => () {}>(x) }"
    x = np.float32([[1, 2, 4], [8, 16, 32]])
    check(
        tmp_path,
        [
            Case("computed", text, [x], [x * np.float32([1, 2, 3]) - x * 32 + x[0]]),
            Case("no sequence", tensor, [x], error="SequenceLength"),
            Case("a graph that has no place", stray, [x], error="'axis' cannot be a graph"),
        ],
    )


def test_rows_of_nothing_are_not_counted_through(tmp_path):
    """Each would take hours."""
    repeated = """(float[N,M,K] x, int64 n) => (float[?,?,?] y) <float[1] k = {1}> {
        y = Loop(n, "", x) <body = l (int64 i, bool go, float[?,?,?] v) => (bool go, float[?,?,?] w) {
            %s }> }"""
    scans = """w = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[1],
                        body = b (float[?,?] a) => (float[?,?] c) { c = Neg(a) }>(v)"""
    training = "t, mean, var = BatchNormalization<training_mode=1>(v, k, k, k, k)  w = Add(t, mean)"
    x, trips = np.ones((2**32, 1, 0), np.float32), np.array(1000)
    check(
        tmp_path,
        [
            Case("Scan", repeated % scans, [x, trips], [x]),
            Case("BatchNormalization", repeated % training, [x, trips], [x]),
        ],
    )


def test_what_a_loop_collects_keeps_within_the_memory_limit(tmp_path):
    same = """(float[N,M] x) => (float[?,?,?] y) {
        y = Loop("", "") <body = l (int64 i, bool go) => (bool go, float[?,?] b) { b = Identity(x) }> }"""
    views = """(float[N,M] x) => (float[?,?] y) {
        y = Scan<num_scan_inputs=1, body = s (float[?] a) => (float[?] b) { b = Identity(a) }>(x) }"""
    padded = """(int64[1] n, float[1,N,M] x) => (float[?,?,?] y) {
        y = Scan<num_scan_inputs=1, body = s (float[?] a) => (float[?] b) { b = Neg(a) }>(n, x) }"""
    empty = np.ones((2**32, 0), np.float32)
    cases = [
        Case("one value for ever", same, [X], error="memory_limit"),
        Case("slices", views, [empty], error="memory_limit"),
        Case("padding", padded, [np.int64([1]), empty[None]], opset=8, error="memory_limit"),
    ]
    check(tmp_path, cases, "-p", "cpu:memory_limit=1MiB")

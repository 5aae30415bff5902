"""Which requests share a run. The delay is endless, so that only a full batch or a reload starts one."""

import json

import numpy as np
import pytest

from tests.serving import Answer, eventually, wire

# It also says how many rows ran together.
NEG = """(float[N, M] x) => (float[N, M] y, int64[N] rows) {
    y = Neg(x)
    n = Shape <end = 1> (x)
    rows = Expand(n, n)
}"""
LOOK_UP = """(int64[N] i) => (float[N] y) <float[3] table = {10, 11, 12}> { y = Gather(table, i) }"""


def batches_of(size, delay="1h"):
    return {"batching": {"max_size": size, "max_delay": delay}}


def array(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def queue(server, requests):
    """Sends requests that will wait, each once the one before is in the queue."""
    connections = []
    for inputs in requests:
        connections.append(server.begin("m", inputs))
        eventually(lambda: server.metric("keel_queue_depth") == len(connections))
    return connections


def answers(connections):
    received = [Answer.read(connection) for connection in connections]
    for connection in connections:
        connection.close()
    return received


def test_only_requests_whose_other_dimensions_match_are_joined(serve):
    server = serve({"m": NEG}, batches_of(4))
    arrays = [array(1, 2), array(2, 5), array(3, 2), array(2, 5) + 1]
    connections = queue(server, [{"x": x} for x in arrays[:2]])
    connections += [server.begin("m", {"x": x}) for x in arrays[2:]]
    for x, answer in zip(arrays, answers(connections), strict=True):
        np.testing.assert_array_equal(answer.outputs()["y"], -x, strict=True)
        assert answer.outputs()["rows"].tolist() == [4] * len(x)
    assert [server.metric(f"keel_batch_size_{part}") for part in ("count", "sum")] == [2, 8]


def test_a_batch_never_exceeds_its_size(serve):
    server = serve({"m": NEG}, batches_of(4))
    [first] = queue(server, [{"x": array(3, 2)}])
    second = server.begin("m", {"x": array(2, 2)})
    assert answers([first])[0].outputs()["rows"].tolist() == [3] * 3
    assert server.infer("m", {"x": array(9, 2)}).outputs()["rows"].tolist() == [9] * 9
    assert server.infer("m", {"x": array(0, 2)}).outputs()["y"].shape == (0, 2)
    server.reload()
    assert answers([second])[0].outputs()["rows"].tolist() == [2] * 2


def test_a_lone_request_runs_after_the_delay(serve):
    assert serve({"m": NEG}, batches_of(4, "5ms")).infer("m", {"x": array(1, 2)}).outputs()["rows"] == [1]


def test_one_bad_request_fails_alone(serve):
    server = serve({"m": LOOK_UP}, batches_of(3))
    connections = queue(server, [{"i": np.array([index])} for index in (2, 99)])
    good, bad, last = answers([*connections, server.begin("m", {"i": np.array([0])})])
    assert (good.outputs()["y"], last.outputs()["y"]) == ([12], [10])
    assert "99" in bad.error(400)
    assert server.metric("keel_batch_retries_total") == server.metric("keel_request_failures_total") == 1


def test_one_endless_request_runs_out_of_time_alone(serve):
    model = """(int64[N] n) => (int64[N] y) <bool always = {1}> {
        most = ReduceMax <keepdims = 0> (n)
        y = Loop(most, always, n) <body = step (int64 i, bool go, int64[N] a) => (bool on, int64[N] b) {
            on = Identity(go)
            b = Abs(a)
        }>
    }"""
    server = serve({"m": model}, batches_of(3), request_timeout="3s")
    endless, *others = answers([server.begin("m", {"n": np.array([n])}) for n in (2**62, 1, 2)])
    assert [answer.outputs()["y"] for answer in others] == [[1], [2]]
    assert "request_timeout" in endless.error(503)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("(float[N, 2] x) => (float[2, N] y) { y = Transpose(x) }", np.transpose),
        ("(float[N, 2] x) => (float[M, 2] y) { y = Concat <axis = 0> (x, x) }", lambda x: np.tile(x, (2, 1))),
        ("(float[N, 2] x) => (float y) { y = ReduceMax <keepdims = 0> (x) }", np.max),
    ],
)
def test_outputs_without_a_row_for_each_are_not_split(serve, model, expected):
    server = serve({"m": model}, batches_of(2))
    arrays = [array(1, 2), array(1, 2) + 1]
    for x, answer in zip(arrays, answers([server.begin("m", {"x": x}) for x in arrays]), strict=True):
        np.testing.assert_array_equal(answer.outputs()["y"], expected(x), strict=True)


def test_strings_are_joined_too(serve):
    server = serve({"m": "(string[N] x) => (string[N] y) { y = StringConcat(x, x) }"}, batches_of(3))
    texts = [["a"], ["", "long enough to be on the heap"]]
    requests = [{"inputs": [{"name": "x", "datatype": "BYTES", "shape": [len(x)], "data": x}]} for x in texts]
    connections = [server.connect(wire("/v2/models/m/infer", json.dumps(r).encode(), {})) for r in requests]
    for x, answer in zip(texts, answers(connections), strict=True):
        assert json.loads(answer.body)["outputs"][0]["data"] == [text * 2 for text in x]
    assert server.metric("keel_batch_size_count") == 1

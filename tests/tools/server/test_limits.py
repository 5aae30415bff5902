"""Each limit gives its error, and leaves the server serving."""

import re
import socket
from pathlib import Path

import numpy as np
import psutil

from tests.checkout import SANITIZED
from tests.serving import Answer, encode, eventually, wire

MODELS = {
    "neg": "(float[N] x) => (float[N] y) { y = Neg(x) }",
    "count": """(int64 n) => (float y) <float zero = {0}, bool always = {1}> {
        y = Loop(n, always, zero) <body = step (int64 i, bool go, float a) => (bool on, float b) {
            on = Identity(go)
            b = Cos(a)
        }>
    }""",
}
X = {"x": np.ones(3, np.float32)}
ENDLESS = {"n": np.array(2**62)}
PATH = "/v2/models/neg/infer"


def assert_serving(server):
    assert server.infer("neg", X).outputs()["y"].tolist() == [-1] * 3


def test_it_listens_on_loopback_only(serve):
    server = serve(MODELS)
    assert [c.laddr.ip for c in psutil.Process(server.process.pid).net_connections()] == ["127.0.0.1"]


def test_body_size(serve):
    server = serve(MODELS, max_body_size="1 KiB")
    body = encode(X, binary=False)[0].ljust(1024)
    assert server.send(PATH, body).status == 200
    for too_much in body + b" ", body.ljust(8 << 20), iter([body, b" "]):
        assert server.send(PATH, too_much).error(413) == "the body is over 1024 bytes (max_body_size)"
    with server.connect(wire(PATH, b"", {"Content-Length": str(2**50)})) as connection:
        assert "max_body_size" in Answer.read(connection).error(413)
    assert server.metric("keel_request_failures_total", model="neg", code="413") == 4
    assert_serving(server)


def test_headers_and_what_is_not_http(serve):
    server = serve(MODELS)
    assert "the header is over" in server.send("/v2", headers={"Padding": "x" * 40_000}).error(413)
    with server.connect(b"hello there\r\n\r\n") as connection:
        assert "not valid HTTP" in Answer.read(connection).error(400)
    with server.connect(wire(PATH, *encode(X))[:-1]) as connection:
        connection.shutdown(socket.SHUT_WR)
        assert "ended before it was complete" in Answer.read(connection).error(400)
    assert_serving(server)


def test_json_depth(serve):
    server = serve(MODELS, max_json_depth=4)
    assert "more than 4 deep (max_json_depth)" in server.send(PATH, "[[[[[]]]]]").error(400)
    assert_serving(server)


def test_json_takes_little_more_memory_than_its_text_and_its_tensors(serve):
    server = serve({"sum": "(float[N] x) => (float y) { y = ReduceSum <keepdims = 0> (x) }"})
    count = 4 << 20
    data = ",".join("1" * count)
    body = f'{{"inputs": [{{"data": [{data}], "name": "x", "datatype": "FP32", "shape": [{count}]}}]}}'

    def peak():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) << 10

    before = peak()
    assert server.send("/v2/models/sum/infer", body).outputs() == {"y": count}
    assert SANITIZED or peak() - before < 2 * (len(body) + 4 * count)


def test_queue_length(serve):
    server = serve(
        {"neg": MODELS["neg"]}, {"batching": {"max_size": 99, "max_delay": "1h"}}, max_queue_length=2
    )
    with server.begin("neg", X) as first, server.begin("neg", X) as second:
        eventually(lambda: server.metric("keel_queue_depth") == 2)
        assert "max_queue_length" in server.infer("neg", X).error(503)
        server.reload()
        assert Answer.read(first).status == Answer.read(second).status == 200


def test_a_run_past_its_time_is_cancelled_and_other_models_go_on(serve):
    server = serve(MODELS, {"workers": 1}, request_timeout="700ms")
    with server.begin("count", ENDLESS) as running, server.begin("count", ENDLESS) as waiting:
        assert_serving(server)
        for connection in running, waiting:
            assert "request_timeout" in Answer.read(connection).error(503)
    assert server.infer("count", {"n": np.array(1)}).outputs() == {"y": 1}
    assert server.metric("keel_queue_depth") == 0


def test_a_request_that_stalls_and_an_idle_connection_are_ended(serve):
    server = serve(MODELS, request_timeout="200ms", idle_timeout="1s")
    request = wire(PATH, *encode(X))
    for connection in [server.connect(part) for part in (request[:5], request[:-1])]:
        with connection:
            assert "did not arrive within 0.2 s" in Answer.read(connection).error(503)
    with server.connect() as idle:
        assert idle.recv(1) == b""


def test_slow_clients_do_not_block_the_others(serve):
    server = serve(MODELS, {"workers": 1}, request_timeout="1h")
    request = wire(PATH, *encode(X))
    senders = [server.connect(request[:cut]) for cut in range(len(request))]
    large = {"x": np.ones(4 << 20, np.float32)}
    readers = [server.begin("neg", large) for _ in range(3)]
    assert_serving(server)
    for cut, connection in enumerate(senders):
        with connection:
            connection.sendall(request[cut:])
            assert Answer.read(connection).status == 200
    with readers.pop() as connection:
        assert (Answer.read(connection).outputs()["y"] == -1).all()
    for connection in readers:
        connection.close()
    assert_serving(server)


def test_connections(serve):
    server = serve(MODELS, max_connections=2)
    with server.connect(), server.connect():
        assert "max_connections" in server.infer("neg", X).error(503)
    eventually(lambda: server.infer("neg", X).status == 200)


def test_a_providers_memory_limit(serve):
    server = serve({"neg": MODELS["neg"]}, {"providers": [{"name": "sim", "memory_limit": "4MiB"}]})
    assert "limit" in server.infer("neg", {"x": np.ones(2 << 20, np.float32)}).error(503)
    assert_serving(server)

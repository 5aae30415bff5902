"""Checking, warming up, metrics, reloading and stopping."""

import json
import signal
import urllib.parse

import numpy as np
import pytest

from tests.checkout import ROOT
from tests.serving import Answer, Server, encode, eventually, wire

NEG = "(float[N] x) => (float[N] y) { y = Neg(x) }"
DOUBLE = "(float[N] x) => (float[N] y) { y = Add(x, x) }"
X = {"x": np.ones(1, np.float32)}
WAIT = {"batching": {"max_size": 9, "max_delay": "1h"}}


def test_the_shipped_deployment_serves_all_its_models(keel):
    image = {"image": np.load(ROOT / "configs" / "digits" / "seven.npy")}
    with Server(ROOT / "configs" / "serve.yaml") as server:
        assert server.infer("digits", image).outputs()["digit"] == [7]
        assert server.infer("digits-on-device", image).outputs()["digit"] == [7]
        assert server.infer("sharpen", image).outputs()
        request = (ROOT / "configs" / "digits" / "seven.json").read_bytes()
        assert json.loads(server.send("/v2/models/digits/infer", request).body)["outputs"][0]["data"] == [7]


def test_check_loads_everything_and_does_not_listen(shell, serve):
    server = serve({"a": NEG, "b": NEG}, {"workers": 3, "batching": {"max_size": 8}})
    taken = "serve", "deploy.yaml", "--port", str(server.port)
    lines = shell.output(*taken, "--check", "-p", "SIM").splitlines()
    assert lines == [f"{name} on sim:0, cpu, with 3 workers and batches of up to 8" for name in "ab"]
    refused = shell.call(*taken, status=1).stderr
    assert f"cannot listen on port {server.port} of 127.0.0.1: Address already in use" in refused


@pytest.mark.parametrize(
    ("entry", "place", "message"),
    [
        ("{path: deploy.yaml}", "1:10", "deploy.yaml"),
        ("{path: neg.onnx, providers: [cppu]}", "1:10", "provider 'cppu' is missing"),
        (
            "{path: neg.onnx, warmup: [{x: [4]}, {x: 4x4}]}",
            "1:10",
            "deploy.yaml:1:46: input 'x' is float32[4,4]",
        ),
        ("{path: neg.onnx, warmup: [{z: [4]}]}", "1:10", "deploy.yaml:1:36: the model has no input 'z'"),
        ("{path: fixed.onnx, batching: {max_size: 2}}", "1:10", "first dimension to be free, but 'x' is"),
        ("{path: list.onnx}", "1:10", "the protocol cannot carry"),
    ],
)
def test_check_says_where_a_model_fails(shell, entry, place, message):
    shell.model(NEG, "neg.onnx")
    shell.model(NEG.replace("[N]", "[1]"), "fixed.onnx")
    shell.model("(seq(float) x) => (int64 y) { y = SequenceLength(x) }", "list.onnx")
    error = shell.error("serve", shell.file("deploy.yaml", f"models: [{entry}]"), "--check")
    assert error.startswith(f"deploy.yaml:{place}: ")
    assert message in error


def test_wrong_usage(shell):
    assert "is not a .yaml" in shell.error("serve", "model.onnx", "--check", status=2)
    assert "--port" in shell.error("serve", "a.yaml", "--check", "--port", "65536", status=2)
    assert "there are no models" in shell.error("serve", shell.file("a.yaml", "threads: 1"), "--check")


def test_warm_up_runs_before_the_first_request(serve):
    server = serve({"m": NEG}, {"providers": ["sim"], "warmup": [{"x": [100]}, {"x": 7}, {}]})
    assert server.metric("keel_transfers_total", to="cpu") == 3
    assert server.metric("keel_transfer_bytes_total", to="cpu") == 4 * (100 + 7 + 1)
    assert server.metric("keel_requests_total") == 0


def test_metrics_count_and_escape(serve):
    name = 'é "a"\\\nb'
    server = serve({name: NEG, "other": NEG}, {"providers": ["sim"]})
    path = urllib.parse.quote(name)
    statuses = [server.infer(path, inputs).status for inputs in (X, X, {"z": X["x"]})]
    assert [*statuses, server.infer("absent", X).status] == [200, 200, 400, 404]
    assert server.send("/metrics").headers["content-type"].startswith("text/plain; version=0.0.4")
    assert server.metric("keel_requests_total", model=name) == 3
    assert server.metric("keel_requests_total", model="other") == 0
    assert server.metric("keel_request_failures_total", model=name, code="400") == 1
    assert server.metric("keel_other_failures_total", code="404") == 1
    for histogram, count in ("request", 3), ("queue", 3), ("run", 2):
        assert server.metric(f"keel_{histogram}_duration_seconds_bucket", model=name, le="+Inf") == count
    assert server.metric("keel_allocator_stat", model=name, allocator="sim:0", stat="NumKernels") == 2
    assert server.metric("keel_allocator_stat", model=name, allocator="cpu", stat="Limit") == -1
    assert server.metric("keel_transfers_total", model=name, to="sim:0") == 2
    server.reload()
    assert server.metric("keel_requests_total", model=name) == 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_stopping_finishes_accepted_requests(serve, number):
    server = serve({"m": NEG}, WAIT)
    request = wire("/v2/models/m/infer", *encode(X))
    with server.connect() as idle, server.connect(request[:-1]) as slow, server.connect(request) as queued:
        eventually(lambda: server.metric("keel_queue_depth") == 1)
        server.process.send_signal(number)
        assert idle.recv(1) == b""
        with pytest.raises(ConnectionRefusedError):
            server.connect()
        slow.sendall(request[-1:])
        for answer in map(Answer.read, [slow, queued]):
            assert (answer.outputs(), answer.headers["connection"]) == ({"y": -1}, "close")
    assert server.process.wait(60) == 0


def test_a_reload_lets_the_old_deployment_answer_its_own(shell, serve):
    server = serve({"m": NEG, "dropped": NEG}, WAIT)
    request = wire("/v2/models/m/infer", *encode(X))
    with server.connect(request[:-1]) as slow, server.begin("dropped", X) as queued:
        eventually(lambda: server.metric("keel_queue_depth") == 1)
        shell.model(DOUBLE, "0.onnx")
        shell.file("deploy.yaml", "models: [{name: m, path: 0.onnx}]\nserver: {max_body_size: 1kB}")
        assert server.reload().startswith("reloaded")
        assert Answer.read(queued).outputs() == {"y": -1}
        slow.sendall(request[-1:])
        assert Answer.read(slow).outputs() == {"y": -1}
        slow.sendall(request)
        assert Answer.read(slow).outputs() == {"y": 2}
    assert server.infer("dropped", X).status == 404
    assert server.infer("m", {"x": np.ones(250, np.float32)}).status == 413


@pytest.mark.parametrize(
    ("file", "contents", "message"),
    [("deploy.yaml", "model: []", "deploy.yaml:1:1: unknown key 'model'"), ("0.onnx", "half", "0.onnx")],
)
def test_a_broken_file_leaves_the_old_deployment_serving(shell, serve, file, contents, message):
    server = serve({"m": NEG})
    shell.file(file, contents)
    verdict = server.reload()
    assert verdict.startswith("not reloaded")
    assert message in verdict
    assert server.infer("m", X).outputs() == {"y": -1}
    assert server.metric("keel_reloads_total", result="failure") == 1

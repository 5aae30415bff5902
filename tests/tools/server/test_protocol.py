"""The Open Inference Protocol, as Triton's client and plain HTTP clients speak it."""

import json
import math
import struct

import ml_dtypes
import numpy as np
import pytest
import tritonclient.http as triton
import yaml
from tritonclient.utils import InferenceServerException

from tests.command import Shell
from tests.serving import JSON_SIZE, Answer, Server, encode, wire

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [0.1, -0.0, 65504, 6e-8, math.inf, -math.inf, math.nan]
SAMPLES = {
    **{
        name.upper(): (name, np.array([np.iinfo(name).min, 1, np.iinfo(name).max], name)) for name in INTEGERS
    },
    "BOOL": ("bool", np.array([True, False])),
    "FP16": ("float16", np.array(FLOATS, np.float16)),
    "BF16": ("bfloat16", np.array(FLOATS, ml_dtypes.bfloat16)),
    "FP32": ("float", np.array([*FLOATS, 3.4028235e38, 1e-45], np.float32)),
    "FP64": ("double", np.array([*FLOATS, 2.2250738585072011e-308, 1 / 3])),
    "BYTES": ("string", np.array([b"", 'né "x"\n\\'.encode()], object)),
}
ODD_NAME = 'né "a\\b"?'
MODELS = {
    **{name: f"({t}[N] x) => ({t}[N] y) {{ y = Identity(x) }}" for name, (t, _) in SAMPLES.items()},
    "pair": "(float[N, 3] a, float[N, 3] b) => (float[N, 3] sum, float[N, 3] less) "
    "{ sum = Add(a, b) less = Sub(a, b) }",
    "neg": "(float[N, M] x) => (float[N, M] y) { y = Neg(x) }",
    "scalar": "(float x, float gain = {2}) => (float y, seq(float) z) "
    "{ y = Mul(x, gain) z = SequenceConstruct(x) }",
    ODD_NAME: "(float[N] x) => (float[N] y) { y = Neg(x) }",
}
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(scope="module")
def server(keel, tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("served"))
    models = [{"name": name, "path": shell.model(MODELS[name], f"{i}.onnx")} for i, name in enumerate(MODELS)]
    with Server(shell.folder / shell.file("deploy.yaml", yaml.safe_dump({"models": models}))) as started:
        yield started


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.address) as connected:
        yield connected


def tensor(name, datatype, array, binary=True):
    return triton.InferInput(name, array.shape, datatype).set_data_from_numpy(array, binary)


def one(**changes):
    return {"inputs": [{"name": "x", "datatype": "FP32", "shape": [2, 3], "data": X.tolist(), **changes}]}


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("pair", "1")
    assert not client.is_model_ready("pair", "2")
    assert not client.is_model_ready("absent")
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert client.get_model_metadata(ODD_NAME) == {
        "name": ODD_NAME,
        "versions": ["1"],
        "platform": "onnx_onnxv1",
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [-1]}],
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [-1]}],
    }


@pytest.mark.parametrize("datatype", SAMPLES)
def test_every_type_returns_as_it_was_sent(client, datatype):
    x = SAMPLES[datatype][1]
    for array in x, x[:0]:
        y = client.infer(datatype, [tensor("x", datatype, array)]).as_numpy("y")
        assert (y.dtype, y.shape) == (array.dtype, array.shape)
        assert y.tolist() == array.tolist() if datatype == "BYTES" else y.tobytes() == array.tobytes()


@pytest.mark.parametrize("datatype", SAMPLES)
def test_json_loses_nothing(server, datatype):
    x = SAMPLES[datatype][1]
    data = [item.decode() for item in x] if datatype == "BYTES" else x.tolist()
    request = json.dumps(one(datatype=datatype, shape=x.shape, data=data))
    [y] = json.loads(server.send(f"/v2/models/{datatype}/infer", request).body)["outputs"]
    assert y["datatype"] == datatype
    assert repr(np.array(y["data"], x.dtype).tolist()) == repr(data)


def test_json_and_binary_mix_and_outputs_come_as_asked(client):
    inputs = [tensor("b", "FP32", X), tensor("a", "FP32", 3 * X, binary=False)]
    asked = [triton.InferRequestedOutput("less", False), triton.InferRequestedOutput("sum", True)]
    result = client.infer("pair", inputs, "1", asked, request_id='id "7"')
    response = result.get_response()
    assert (response["id"], response["model_name"], response["model_version"]) == ('id "7"', "pair", "1")
    assert [(y["name"], "data" in y) for y in response["outputs"]] == [("less", True), ("sum", False)]
    np.testing.assert_array_equal([result.as_numpy("less"), result.as_numpy("sum")], [2 * X, 4 * X])
    assert client.infer("pair", inputs, outputs=asked[:1]).as_numpy("sum") is None


@pytest.mark.parametrize("data", [X.tolist(), X.ravel().tolist(), [[0, 1, 2], [3, 4e0, 5]]])
def test_data_may_be_flat_or_nested(server, data):
    request = one(data=data, parameters=None) | {"outputs": None, "parameters": {"unknown": 1}}
    np.testing.assert_array_equal(server.send("/v2/models/neg/infer", json.dumps(request)).outputs()["y"], -X)


def test_keys_may_come_in_any_order_and_other_data_is_passed_over(server):
    request = r"""{"parameters": {"other": {"data": [1, 2]}}, "inputs": [
        {"data": [9], "d\u0061ta": [1, 2, 3], "shape": [1, 3], "datatype": "FP32", "name": "b"},
        {"name": "a", "parameters": {"data": [4]}, "data": [[7, 8, 9]], "shape": [1, 3], "datatype": "FP32"}
    ]}"""
    assert server.send("/v2/models/pair/infer", request).outputs()["less"].tolist() == [[6, 6, 6]]
    assert server.send("/v2/models/scalar/infer", json.dumps(one(shape=[], data=3))).outputs() == {"y": 6}


@pytest.mark.parametrize("binary", [True, False])
def test_large_tensors(server, binary):
    x = np.random.default_rng(0).normal(size=(300, 1000)).astype(np.float32)
    np.testing.assert_array_equal(server.infer("neg", {"x": x}, binary).outputs()["y"], -x)


def test_only_tensors_are_served_and_weights_stay_as_they_are(server):
    x = np.array(4, np.float32)
    assert server.infer("scalar", {"x": x}).outputs() == {"y": 8}
    assert any("without its output 'z'" in line for line in server.log)
    assert "cannot replace" in server.infer("scalar", {"x": x, "gain": x}).error(400)


def test_the_client_sees_errors(client):
    x = tensor("x", "BYTES", np.array([b"\xff"], object))
    assert client.infer("BYTES", [x]).as_numpy("y") == [b"\xff"]
    with pytest.raises(InferenceServerException, match="not UTF-8; ask for it with 'binary_data'"):
        client.infer("BYTES", [x], outputs=[triton.InferRequestedOutput("y", False)])
    with pytest.raises(InferenceServerException, match="compressed bodies are not accepted"):
        client.infer("BYTES", [x], request_compression_algorithm="gzip")
    with pytest.raises(InferenceServerException, match="'classification' is not offered"):
        client.infer("BYTES", [x], outputs=[triton.InferRequestedOutput("y", class_count=1)])
    with pytest.raises(InferenceServerException, match="there is no model 'absent'"):
        client.infer("absent", [x])


def test_no_request_loads_anything(server):
    for path in "/v2/repository/models/neg/load", "/v2/models/0.onnx/infer", "/v2/models/..%2F0.onnx/infer":
        assert "there is no" in server.send(path, json.dumps(one())).error(404)
    assert "there is nothing" in server.send("/deploy.yaml").error(404)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (b"", "not valid JSON"),
        (b'{"inputs": []} x', "not valid JSON: extra data after 15 bytes"),
        (b'{"id": "\xff"}', "not valid JSON"),
        (b"[" * 100_000, "nests more than 32 deep"),
        ([], "the request must be an object"),
        ({}, "'inputs' is missing"),
        ({"inputs": {}}, "'inputs' must be a list"),
        ({"inputs": [3]}, "each input must be an object"),
        ({"inputs": []}, "neg: input 'x' is missing"),
        ({"inputs": one()["inputs"] * 2}, "input 'x' is given twice"),
        (one(name="z"), "'z'"),
        (one(name="x\0"), "none of them zero"),
        (one(datatype="float"), "unknown datatype 'float'; expected one of BOOL"),
        (one(datatype="FP64"), "float64[2,3]"),
        (one(shape=[6], data=[0] * 6), "float32[6]"),
        (one(shape=[3, 2]), "not nested as the shape is"),
        (one(shape=[-1, 3]), "a whole number of 0 or more"),
        (one(shape=[1] * 65), "more than 64 dimensions"),
        (one(shape=[2**32, 2**32], data=[]), "too large"),
        (one(shape=[10**6, 10**6], data=[1]), "1 elements where the shape needs 1000000000000"),
        (one(data=[[0, 1, 2], [3, 4]]), "5 elements where the shape needs 6"),
        (one(data=[[0, 1, 2, 3], [4, 5]]), "input 'x': 'data' is not nested as the shape is: a list has 4"),
        (one(data=[[[0, 1, 2]], [[3, 4, 5]]]), "not nested as the shape is"),
        (one(data=[0, 1, 2, 3, 4, {}]), "element 5 of 'data' is not a value of FP32"),
        (one(data=[0, 1, 2, 3, 4, None]), "element 5 of 'data' is not a value of FP32"),
        (one(data=7), "'data' must be a list"),
        (one(datatype="BYTES"), "element 0 of 'data' is not a value of BYTES"),
        (one() | {"parameters": {"unknown": [0] * 100_000}}, "more than 100000 values besides"),
        (one(data=[[0, 1, 2], 3, 4, 5]), "mixes lists and elements"),
        (one(data=None), "input 'x': 'data' is missing"),
        (one(data=[0, 1, "2", 3, 4, 5]), "element 2 of 'data' is not a value of FP32"),
        (one(data=[1e39] * 6), "not a value of FP32"),
        (one(datatype="FP16", data=[1e5] * 6), "not a value of FP16"),
        (one(datatype="UINT8", data=[256] * 6), "not a value of UINT8"),
        (one(datatype="INT64", data=[0.5] * 6), "not a value of INT64"),
        (one(datatype="INT64", data=[2**63] * 6), "not a value of INT64"),
        (one(datatype="BOOL", data=[2] * 6), "not a value of BOOL"),
        (one(parameters={"binary_data_size": 24}), "both 'data' and 'binary_data_size'"),
        (one(parameters={"shared_memory_region": "a"}), "is not offered"),
        (one() | {"outputs": [{"name": "z"}]}, "there is no output 'z'; expected one of 'y'"),
        (one() | {"outputs": [{"name": "y"}] * 2}, "asked for twice"),
        (one() | {"parameters": {"binary_data_output": "yes"}}, "must be true or false"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_request_is_told_why(server, request_, message):
    body = request_ if isinstance(request_, bytes) else json.dumps(request_)
    assert message in server.send("/v2/models/neg/infer", body).error(400)


@pytest.mark.parametrize(
    ("datatype", "size", "data", "message"),
    [
        ("FP32", 4, bytes(4), "FP32[2] takes 8 bytes"),
        ("FP32", 8, bytes(7), "only 7 bytes are left"),
        ("FP32", 8, bytes(9), "1 bytes of binary data belong to no input"),
        ("BOOL", 2, b"\1\2", "must be 0 or 1"),
        ("BYTES", 6, bytes(6), "ends within element 1 of 2"),
        ("BYTES", 8, struct.pack("<II", 0, 2**32 - 1), "ends within element 1 of 2"),
        ("BYTES", 9, bytes(9), "1 bytes follow the last"),
    ],
)
def test_binary_data_must_add_up(server, datatype, size, data, message):
    head = json.dumps(one(datatype=datatype, shape=[2], data=None, parameters={"binary_data_size": size}))
    answer = server.send(f"/v2/models/{datatype}/infer", head.encode() + data, {JSON_SIZE: str(len(head))})
    assert message in answer.error(400)


@pytest.mark.parametrize("size", ["0", "-1", "9999", "12x", "1" * 30])
def test_the_size_of_the_json_must_be_within_the_body(server, size):
    assert JSON_SIZE in server.send("/v2/models/neg/infer", json.dumps(one()), {JSON_SIZE: size}).error(400)


def test_methods_and_paths(server):
    answer = server.send("/v2/models/neg/infer")
    assert (answer.error(405), answer.headers["allow"]) == ("/v2/models/neg/infer takes POST", "POST")
    assert server.send("/v2/health/live/?probe=1").body == b'{"live":true}'
    assert "percent-encode" in server.send("/v2/models/%zz").error(400)
    assert "no model '\ufffd'" in server.send("/v2/models/%ff").error(404)


def test_chunks_pipelines_and_old_clients(server):
    body, headers = encode({"x": X})
    chunked = server.send("/v2/models/neg/infer", iter([body[:9], body[9:]]), headers)
    np.testing.assert_array_equal(chunked.outputs()["y"], -X)
    requests = wire("/v2/models/neg/infer", body, headers) * 2 + b"HEAD /v2 HTTP/1.0\r\n\r\n"
    with server.connect(requests) as connection, connection.makefile("rb") as stream:
        answers = stream.read()
    assert answers.count(b" 200 OK\r\n") == 3
    assert answers.count((-X).tobytes()) == 2
    assert answers.endswith(b"\r\n\r\n")


def test_a_client_that_waits_for_leave_to_send_its_body(server):
    body, headers = encode({"x": X})
    request = wire("/v2/models/neg/infer", body, headers | {"Expect": "100-continue"})
    with server.connect(request.removesuffix(body)) as connection:
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        np.testing.assert_array_equal(Answer.read(connection).outputs()["y"], -X)

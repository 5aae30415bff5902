"""Model files as people have them."""

import gzip
import pickle
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import keel
from tests.cases import Case, check, parse
from tests.checkout import BUILD
from tests.command import Shell

WEIGHTS = np.arange(6000, dtype=np.float32).reshape(3000, 2)


def lookup(weights=None):
    model = parse("(int64[1] i) => (float[1,2] y) { y = Gather(w, i) }")
    model.graph.initializer.append(weights or numpy_helper.from_array(WEIGHTS, "w"))
    return model


def external(location, dims=WEIGHTS.shape, **more):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=dims, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **more}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


@pytest.fixture
def run(keel, tmp_path):
    """Looks up one row with the model in a file, and returns it or the error."""

    def run(path, row=2999):
        np.save(tmp_path / "i.npy", np.array([row]))
        command = [keel, "run", path, "-i", tmp_path / "i.npy", "-o", tmp_path / "out"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        return done.stderr if done.returncode else np.load(tmp_path / "out" / "output_0.npy").tolist()

    return run


def test_external_weights_through_links(tmp_path, run):
    """The layout of a Hugging Face cache, under a name with a space and an accent."""
    blobs, snapshot = tmp_path / "blobs", tmp_path / "modèle 1"
    blobs.mkdir()
    snapshot.mkdir()
    (blobs / "a").write_bytes(lookup(external("w.data", offset=3)).SerializeToString())
    (blobs / "b").write_bytes(b"pad" + WEIGHTS.tobytes())
    (snapshot / "model.onnx").symlink_to("../blobs/a")
    (snapshot / "w.data").symlink_to("../blobs/b")
    assert run(snapshot / "model.onnx") == [[5998, 5999]]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


@pytest.mark.parametrize("where", ["external", "inline"])
def test_weights_over_2_gib(tmp_path, run, where):
    """The files are sparse: only their last row is written."""
    rows = 2**28 + 5
    path = tmp_path / "model.onnx"
    if where == "external":
        path.write_bytes(lookup(external("w.data", (rows, 2))).SerializeToString())
        data, head = tmp_path / "w.data", b""
    else:
        # Protobuf cannot write this, so the graph gets one more initializer from a second `graph` field.
        head = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=(rows, 2)).SerializeToString()
        head += varint(9 << 3 | 2) + varint(8 * rows)
        for field in 5, 7:
            head = varint(field << 3 | 2) + varint(len(head) + 8 * rows) + head
        data, head = (
            path,
            parse("(int64[1] i) => (float[1,2] y) { y = Gather(w, i) }").SerializeToString() + head,
        )
    with data.open("wb") as file:
        file.write(head)
        file.seek(len(head) + 8 * (rows - 1))
        file.write(np.float32([7, 8]).tobytes())
    assert run(path, rows - 1) == [[7, 8]]
    data.unlink()


WHOLE = lookup().SerializeToString()
MISTAKES = {
    "empty": (b"", "the file is empty"),
    "truncated": (WHOLE[:-9000], "truncated"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    "pytorch": (b"PK\x03\x04" + bytes(40), "PyTorch"),
    "safetensors": (b'\x02\0\0\0\0\0\0\0{"w":', "safetensors"),
    "pickle": (pickle.dumps({"w": 1}), "a pickle"),
    "gzip": (gzip.compress(WHOLE), "gzip"),
    "array": (b"\x93NUMPY\1\0", "a NumPy array"),
    "web page": (b"<!doctype html>", "a web page"),
    "web page after blank lines": (b"\n\n\n<!DOCTYPE html>", "a web page"),
    "text syntax": (onnx.printer.to_text(parse("() => () {}")).encode(), "text syntax"),
    "weights in lfs": (lookup(external("lfs.data")).SerializeToString(), "'lfs.data', which is a Git LFS"),
    "small weights in lfs": (lookup(external("lfs.data", (1, 2))).SerializeToString(), "a Git LFS pointer"),
    "weights without a name": (lookup(external("", (1, 2))).SerializeToString(), "there is no file for it"),
    "weights at the root": (lookup(external("/w.data")).SerializeToString(), "outside the model's folder"),
    "sizes that overflow": (lookup(external("w.data", (2**62, 2**62))).SerializeToString(), "too large"),
    "text": (b'{"model_type": "bert"}', "not an ONNX model"),
    "missing weights": (lookup(external("gone.data")).SerializeToString(), "gone.data: cannot read the file"),
    "short weights": (lookup(external("w.data", offset=8)).SerializeToString(), "past the end of 'w.data'"),
    "weights above": (lookup(external("../w.data")).SerializeToString(), "outside the model's folder"),
    "zero in a name": (
        parse("(int64[1] i) => (int64[1] y_z) { y_z = Neg(i) }").SerializeToString().replace(b"y_z", b"y\0z"),
        "has a zero byte after 'y'",
    ),
    "wrong length": (
        lookup(TensorProto(name="w", data_type=1, dims=[9, 2], raw_data=bytes(8))).SerializeToString(),
        "float32[9,2] needs 72 bytes of data, but has 8",
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_mistakes_are_named(tmp_path, run, name):
    content, message = MISTAKES[name]
    (tmp_path / "w.data").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "lfs.data").write_bytes(MISTAKES["lfs"][0])
    (tmp_path / "model.onnx").write_bytes(content)
    error = run(tmp_path / "model.onnx")
    assert "model.onnx: " in error
    assert message in error


@pytest.mark.parametrize("provider", ["cpu", "sim"])
def test_a_session_outlives_its_files(tmp_path, provider):
    path, data = tmp_path / "model.onnx", tmp_path / "w.data"
    path.write_bytes(lookup(external("w.data")).SerializeToString())
    data.write_bytes(WEIGHTS.tobytes())
    session = keel.InferenceSession(path, providers=[provider])
    for spoil in lambda file: file.write_bytes(b"short"), Path.unlink:
        spoil(path)
        spoil(data)
        assert session.run(None, {"i": np.array([2999])})[0].tolist() == [[5998, 5999]]


@pytest.mark.parametrize("op", ["MatMul", "Mul", "Conv"])
def test_a_file_that_is_truncated_while_it_loads(tmp_path, op):
    path = tmp_path / "model.onnx"
    model = parse(
        f'''<ir_version: 10, opset_import: ["" : 21, "local" : 1]> graph (float[1,900,900] x) => (float[] y)
        {{ t = local.Truncate<path="{path}">(x)  y = {op}(t, w) }}'''
    )
    shape = (900, 900, 1) if op == "Conv" else (900, 900)
    model.graph.initializer.append(numpy_helper.from_array(np.full(shape, 0.5, np.float32), "w"))
    onnx.save(model, path)
    probe = BUILD / "tests" / "libkeel_probe.so"
    assert "became shorter" in Shell(tmp_path).error("inspect", path, "-p", probe, "--threads", "2")


@pytest.mark.parametrize("step", [1, 50])
def test_fields_of_every_size_around_large_weights(tmp_path, step):
    """The file is read through a window, whose end falls in ever different places."""
    cases = []
    for length in range(980, 980 + 40 * step, step):
        model = parse("(float[N] x) => (float[] y) { a = Add(x, u)  y = Mul(a, v) }")
        u, v = np.arange(2 * length, dtype=np.float32).reshape(2, length)
        model.doc_string = "." * length
        model.graph.initializer.append(numpy_helper.from_array(u, "u"))
        model.graph.node.append(helper.make_node("Constant", [], ["v"], value_floats=v.tolist()))
        cases.append(Case(str(length), model, [u], [2 * u * v]))
    check(tmp_path, cases)


def test_graphs(tmp_path):
    x = np.float32([1, -2])
    header = '<ir_version: 10, opset_import: ["" : 21, "local" : 1]> g (float[2] x) => (float[2] y)'
    function = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'
    functions = f"""{header} {{ a = local.Twice(x)  y = local.Twice<by = 10.0>(a) }}
        {function} Twice <by: float = 2.0> (v) => (w) {{ t = local.Scale<k: float = @by>(v)
            w = local.Scale<k: float = @by>(t) }}
        {function} Scale <k> (v, unused) => (w) {{ c = Constant<value_float: float = @k>()
            w = Mul(v, c) }}"""
    branching = f"""{header} {{ y = local.Flip<k = 3.0>(x) }}
        {function} Flip <k> (v) => (w) {{ s = ReduceSum<keepdims=0>(v)  c = Cast<to=9>(s)
            w = If(c) <then_branch = t () => (a) {{ f = Constant<value_float: float = @k>()  a = Mul(v, f) }},
                       else_branch = e () => (b) {{ b = Identity(v) }}> }}"""
    recursive = f"{header} {{ y = local.F(x) }} {function} F (v) => (w) {{ w = local.F(v) }}"
    plain = "(float[2] x) => (float[2] y)"
    sparse = parse(f"{plain} {{ y = Add(x, w) }}")
    values, indices = numpy_helper.from_array(np.float32([5]), "w"), numpy_helper.from_array(np.int64([1]))
    sparse.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    versions = []
    for ir_version in 3, onnx.IR_VERSION + 5:
        model = parse("(float[2] x, float[2] w = {1,1}) => (float[2] y) { y = Add(x, w) }", 7)
        model.ir_version = ir_version
        versions.append(Case(f"IR {ir_version}", model, [x], [x + 1]))
    check(
        tmp_path,
        [
            *versions,
            Case("nested functions", functions, [x], [400 * x]),
            Case("a branch in a function", branching, [x], [3 * x]),
            Case("nodes out of order", f"{plain} {{ y = Neg(t)  t = Abs(x) }}", [x], [-abs(x)]),
            Case("a sparse weight", sparse, [x], [np.float32([1, 3])]),
            Case("recursion", recursive, [x], error="recursive"),
            Case("cycle", f"{plain} {{ y = Add(x, t)  t = Abs(y) }}", [x], error="cycle"),
            Case(
                "undefined", f"{plain} {{ y = Add(x, t) }}", [x], error="it reads 't', which nothing defines"
            ),
            Case("defined twice", f"{plain} {{ y = Abs(x)  y = Neg(x) }}", [x], error="'y' is defined twice"),
            Case(
                "mixed types",
                f"{plain} <int64 k = {{1}}> {{ y = Add(x, k) }}",
                [x],
                error="input 'k' is int64",
            ),
            Case("stray attribute", f"{plain} {{ y = Abs<axis=1>(x) }}", [x], error="axis"),
            Case("future opset", f"{plain} {{ y = Abs(x) }}", [x], opset=99, error="opset 99 is newer than"),
        ],
    )

"""Each stated limit: just within it works, and beyond it is refused by name, within a small address space."""

import resource
import subprocess

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, helper

from tests.cases import parse
from tests.checkout import KEEL, SANITIZED

HEADER = '<ir_version: 10, opset_import: ["" : 21, "local" : 1]>'
FUNCTION = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'
ADDRESS_SPACE = 512 << 20


def capped(shell, file):
    """Runs the file on a 1, and returns what the command printed."""
    done = subprocess.run(
        [KEEL, "run", file, "-i", shell.array("x.npy", np.ones(1, "f4")), "--threads", "1"],
        cwd=shell.folder,
        capture_output=True,
        text=True,
        timeout=60,
        preexec_fn=None
        if SANITIZED
        else lambda: resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE,) * 2),
    )
    assert done.returncode in (0, 1), done.stderr
    return done.stdout + done.stderr


def calls(depth, each=1, last="w = Neg(v)"):
    """Each function calls the next `each` times."""
    names = ["v", *(f"t{i}" for i in range(each - 1)), "w"]
    bodies = [
        " ".join(f"{names[i + 1]} = local.F{level + 1}({names[i]})" for i in range(each))
        for level in range(depth - 1)
    ]
    functions = [f"{FUNCTION} F{level} (v) => (w) {{ {body} }}" for level, body in enumerate([*bodies, last])]
    return parse(f"{HEADER} g (float[1] x) => (float[1] y) {{ y = local.F0(x) }} {' '.join(functions)}")


def nested(depth, op):
    """Built in place, since Python's protobuf cannot copy messages this deep."""
    model = parse("(float[1] x) => (float[1] y0) <int64 one = {1}> { c = Cast<to=9>(x) }")
    graph = model.graph
    for level in range(depth):
        node = graph.node.add(
            op_type=op, input=["c"] if op == "If" else ["one", "", "x"], output=[f"y{level}"]
        )
        if op == "If":
            other = onnx.parser.parse_graph("e () => (float[1] z) { z = Abs(x) }")
            node.attribute.append(helper.make_attribute("else_branch", other))
        graph = node.attribute.add(name="then_branch" if op == "If" else "body", type=AttributeProto.GRAPH).g
        if op == "Loop":
            graph.input.extend(onnx.ValueInfoProto(name=name) for name in ("i", "go", "v"))
            graph.output.add(name="go")
        graph.output.add(name=f"y{level + 1}")
    graph.node.add(op_type="Neg", input=["x"], output=[f"y{depth}"])
    return model


def self_referring_branch():
    """A function's default attribute is a graph that holds a reference to that attribute."""
    model = calls(1, last="c = Cast<to=9>(v)  w = If<then_branch: graph = @g, else_branch: graph = @g>(c)")
    function = model.functions[0]
    branch = helper.make_graph([function.node[1]], "b", [], [onnx.ValueInfoProto(name="w")])
    function.attribute_proto.append(helper.make_attribute("g", branch))
    return model


def reshaped(rank):
    ones = ",".join("1" * rank)
    return parse(f"(float[1] x) => (float[] y) <int64[{rank}] s = {{{ones}}}> {{ y = Reshape(x, s) }}")


def unsqueezed(rank):
    nodes = " ".join(f"t{i + 1} = Unsqueeze(t{i}, a)" for i in range(1, rank))
    return parse(f"(float[1] t1) => (float[] t{rank}) <int64[1] a = {{0}}> {{ {nodes} }}")


def sparse(length):
    model = parse("(float[1] x) => (float[] y) { y = Add(x, w) }")
    values, indices = (helper.make_tensor("w", dtype, [1], [0]) for dtype in (1, 7))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [length]))
    return model


LONG_LIST = f"k = Constant<value_floats = [{'1.0,' * 50_000}1.0]>()  w = Add(v, k)"
DEEP = "nested more than 64 deep"
MODELS = {
    "rank 16": (lambda: reshaped(16), "float32[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]"),
    "rank 17": (lambda: reshaped(17), "at most 16 dimensions"),
    "rank 17, step by step": (lambda: unsqueezed(17), "at most 16 dimensions"),
    "rank 17, declared": (
        lambda: parse(f"(float[{','.join('1' * 17)}] x) => (float[] y) {{ y = Neg(x) }}"),
        "'x' has more than 16 dimensions",
    ),
    "64 branches": (lambda: nested(64, "If"), "-1"),
    "65 branches": (lambda: nested(65, "If"), DEEP),
    "2,000 branches": (lambda: nested(2000, "If"), DEEP),
    "64 loops": (lambda: nested(64, "Loop"), "-1"),
    "65 loops": (lambda: nested(65, "Loop"), DEEP),
    "64 calls": (lambda: calls(64), "-1"),
    "65 calls": (lambda: calls(65), DEEP),
    "mutual recursion": (lambda: calls(3, last="w = local.F1(v)"), "function 'F1' is recursive"),
    "a branch within itself": (self_referring_branch, DEEP),
    "2^33 zeros": (lambda: sparse(2**33), "a sparse tensor expands to more than 2048 MiB"),
    "2^10 nodes": (lambda: calls(11, each=2), "y: float32[1]\n  1\n"),
    "2^60 nodes": (lambda: calls(61, each=2), "expand to more than 2000000 nodes"),
    "2^15 long lists": (lambda: calls(16, each=2, last=LONG_LIST), "expand to more than 1024 MiB"),
}


@pytest.mark.parametrize("name", MODELS)
def test_models(shell, name):
    make, expected = MODELS[name]
    assert expected in capped(shell, shell.model(make()))


def aliases(levels):
    lines = [f"x-{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 10)}]" for i in range(levels)]
    return "\n".join(["x-0: &a0 1", *lines])


DEPLOYMENTS = {
    "10^5 values": (aliases(5), "-1"),
    "10^30 values": (aliases(30), "deploy.yaml:8:11: the file exceeds 4 MiB here"),
    "depth 64": (f"x-0: {'[' * 63}{']' * 63}", "-1"),
    "depth 65": (f"x-0: {'[' * 64}{']' * 64}", f"deploy.yaml:1:69: values are {DEEP}"),
    "depth 100,000": (f"x-0: {'[' * 100_000}", DEEP),
}


@pytest.mark.parametrize("name", DEPLOYMENTS)
def test_deployments(shell, name):
    text, expected = DEPLOYMENTS[name]
    model = shell.model(calls(1))
    assert expected in capped(shell, shell.file("deploy.yaml", f"{text}\nmodels: [{{path: {model}}}]"))

"""Providers that compile get acyclic regions, as nodes and as ONNX, and may give one up."""

import numpy as np
import onnx
import pytest

from tests.cases import onnx_runtime, parse
from tests.checkout import KEEL

COMPILERS = KEEL.parents[1] / "tests" / "compilers"
X = np.float32([1, -2, 0.5])
FIRST = "-p", f"{COMPILERS}/libkeel_first.so:ops=Neg+Add+Div,save=."
SECOND = "-p", f"{COMPILERS}/libkeel_second.so:ops=Neg+Add+Abs,save=."


def model_of(nodes, opset=21):
    return parse(f"(float[N] x) => (float[N] y) {{ {nodes} }}", opset)


def regions_in(graph):
    """Each region as its provider and the names of what its nodes write."""
    written = {node["name"]: node["outputs"][0] for node in graph["nodes"]}
    kernels = [kernel for segment in graph["segments"] for kernel in segment["kernels"]]
    found = {
        f"{kernel['provider']}: {' '.join(sorted(written[name] for name in kernel['nodes']))}"
        for kernel in kernels
        if kernel["name"] == "region"
    }
    return found.union(*(regions_in(body) for node in graph["nodes"] for body in node["graphs"]))


def run(shell, model, *providers):
    """Checks the result, and returns what `inspect` shows."""
    for node in model.graph.node:
        node.name = node.name or node.output[0]
    shell.call("run", shell.model(model), "-i", shell.array("x.npy", X), "-o", ".", *providers)
    np.testing.assert_allclose(np.load(shell.folder / "output_0.npy"), onnx_runtime(model, {"x": X})[0], 1e-5)
    return shell.json("inspect", "model.onnx", *providers)["graph"]


CASES = {
    "a chain is one": ("a = Neg(x) b = Add(a, x) y = Div(b, a)", ["first: a b y"]),
    "a way round cuts it": ("a = Neg(x) b = Exp(a) y = Add(a, b)", ["first: a", "first: y"]),
    "a side input does not": ("a = Neg(x) b = Exp(x) y = Add(a, b)", ["first: a y"]),
    "nor does a side output": ("a = Neg(x) b = Exp(a) c = Add(a, x) y = Mul(b, c)", ["first: a c"]),
    "strangers stay apart": ("a = Neg(x) b = Add(x, x) y = Mul(a, b)", ["first: a", "first: b"]),
    "only the one that fails is lost": ("[unsupported] a = Neg(x) b = Exp(a) y = Neg(b)", ["first: y"]),
    "in a branch": (
        """m = ReduceMax<keepdims=0>(x) c = Cast<to=9>(m) y = If(c) <
           then_branch = t () => (float[N] b) { [p] a = Neg(x) [q] b = Add(a, x) },
           else_branch = e () => (float[N] d) { [unsupported] d = Add(x, x) }>""",
        ["first: a b"],
    ),
}


@pytest.mark.parametrize(("nodes", "expected"), CASES.values(), ids=CASES)
def test_regions(shell, nodes, expected):
    assert regions_in(run(shell, model_of(nodes), *FIRST, *SECOND)) == set(expected)


def test_an_inner_value_that_a_branch_or_the_caller_reads_is_an_output(shell):
    model = parse("""(float[N] x) => (float[N] y, float[N] b) { a = Neg(x) b = Add(a, x) c = Add(b, a)
        m = ReduceMax<keepdims=0>(x) q = Cast<to=9>(m) i = If(q) <
        then_branch = t () => (float[N] d) { d = Exp(a) }, else_branch = e () => (float[N] f) { f = Sin(a) }>
        y = Add(i, c) }""")
    assert regions_in(run(shell, model, *FIRST)) == {"first: a b c", "first: y"}
    assert [value.name for value in onnx.load(shell.folder / "a.onnx").graph.output] == ["a", "b", "c"]


def test_two_providers_form_no_cycle(shell):
    """{a, c} and {b, d} are each acyclic, but would wait for each other."""
    model = model_of("a = Neg(x) b = Abs(x) c = Div(a, b) d = Add(a, b) y = Mul(c, d)")
    graph = run(shell, model, "-p", f"{COMPILERS}/libkeel_first.so:ops=Neg+Div", *SECOND)
    assert regions_in(graph) == {"first: a", "second: b d", "first: c"}


@pytest.mark.parametrize("seed", range(8))
def test_any_graph_runs_and_each_region_is_a_model_of_itself(shell, seed):
    random = np.random.default_rng(seed)
    names, nodes = ["x"], []
    for i in range(40):
        op, count = [("Neg", 1), ("Abs", 1), ("Add", 2), ("Add", 2), ("Tanh", 1)][random.integers(5)]
        name = f"unsupported{i}" if random.random() < 0.05 else f"n{i}"
        nodes.append(f"[{name}] v{i} = {op}({','.join(random.choice(names[-6:], count))})")
        names.append(f"v{i}")
    model = model_of(" ".join(nodes) + f" y = Sum({','.join(names)})")
    first, second = (f"{COMPILERS}/libkeel_{name}.so" for name in ("first", "second"))
    providers = "-p", f"{first}:ops=Neg+Abs,save=.", "-p", f"{second}:ops=Neg+Add,save=."
    shell.call("run", shell.model(model), "-i", shell.array("x.npy", X), "-o", ".", *providers)

    model.graph.output.extend(onnx.helper.make_tensor_value_info(name, 1, ["N"]) for name in names[1:])
    values = dict(zip(["y", *names[1:]], onnx_runtime(model, {"x": X}), strict=True)) | {"x": X}
    np.testing.assert_allclose(np.load(shell.folder / "output_0.npy"), values["y"], 1e-4, 1e-4)
    files = list(shell.folder.glob("v*.onnx"))
    assert files
    for region in map(onnx.load, files):
        results = onnx_runtime(region, {value.name: values[value.name] for value in region.graph.input})
        np.testing.assert_array_equal(results, [values[value.name] for value in region.graph.output])


@pytest.mark.parametrize("opset", [13, 18, 21, 23])
def test_the_onnx_form_has_computed_constants_and_expanded_functions(shell, opset):
    nodes = "k = Constant<value_float=4.0>() r = Sqrt(k) a = Div(x, r) b = Softsign(a) y = Softsign(b)"
    model = model_of(nodes, opset)
    run(shell, model, "-p", f"{COMPILERS}/libkeel_first.so:ops=Abs+Add+Div,save=.")
    region = onnx.load(shell.folder / "y.onnx")
    onnx.checker.check_model(region, full_check=True)
    assert [node.op_type for node in region.graph.node] == ["Div", *["Abs", "Add", "Div"] * 2]
    assert region.ir_version == onnx.helper.find_min_ir_version_for(region.opset_import)
    np.testing.assert_allclose(onnx_runtime(region, {"x": X}), onnx_runtime(model, {"x": X}), 1e-6)


def test_nodes_that_no_one_opset_has_are_not_exported(shell):
    """Softsign's body is in opset 18, by which Softmax means something else."""
    model = shell.model(model_of("a = Softmax<axis=0>(x) y = Softsign(a)", opset=11))
    report = shell.json(
        "inspect", model, "-p", f"{COMPILERS}/libkeel_first.so:ops=Abs+Add+Div+Softmax,save=."
    )
    assert "(Softmax) has changed by opset" in report["graph"]["nodes"][0]["refusals"]["first"]


def test_the_next_provider_gets_what_it_can_of_a_failed_region(shell):
    graph = run(shell, model_of("a = Neg(x) b = Add(a, a) [unsupported] y = Div(b, x)"), *FIRST, *SECOND)
    assert regions_in(graph) == {"second: a b"}


def test_inspect_gives_each_provider_s_reason(shell):
    graph = run(shell, model_of("[unsupported] a = Neg(x) y = Add(a, x)"), *FIRST, *SECOND)
    reason = "the region that starts at node 'unsupported' (Neg) does not compile: too hard"
    for node in graph["nodes"]:
        assert (node["provider"], node["refusals"]) == ("cpu", {"first": reason, "second": reason})


def test_a_library_s_own_failure_is_a_warning(shell):
    done = shell.call("inspect", shell.model(model_of("[failed] y = Neg(x)")), *FIRST)
    assert "does not compile: an internal error" in done.stderr


@pytest.mark.parametrize(
    ("name", "flags", "parts"),
    [
        ("device", [], ["first: ", "it caught fire"]),
        ("unsupported", ["--no-fallback"], ["has no provider", "too hard"]),
    ],
)
def test_what_cannot_go_on_is_an_error(shell, name, flags, parts):
    message = shell.error("inspect", shell.model(model_of(f"[{name}] y = Neg(x)")), *FIRST, *flags)
    assert all(part in message for part in parts), message

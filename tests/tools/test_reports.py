"""`keel inspect` and `keel plugins`."""

import itertools
import re

import pytest

from tests.checkout import KEEL

DENSE = """(float[batch, 2] x) => (float[batch, 2] y) <float[2, 2] w = {1, 2, 3, 4}, float[2] b = {5, 6}> {
    [product] p = MatMul(x, w)
    [bias] q = Add(p, b)
    [rectify] r = Relu(q)
    [normalise] y = Softmax(r)
}"""
BRANCHES = r"""(bool c, float[2] x) => (float[2] y) {
    [choice] y = If(c) <
        then_branch = yes () => (float[2] a) { ["a\"b\\c&lt;"] a = Neg(x) },
        else_branch = no () => (float[2] b) { b = Abs(x) }>
}"""


def section(text, title):
    """The words of each line under a heading."""
    [found] = [part for part in text.split("\n\n") if part.startswith(title)]
    return [line.split() for line in found.splitlines()[1:]]


def test_inspect_shows_values_nodes_and_fusions(shell):
    text = shell.output("inspect", shell.model(DENSE), "--shape", "x=64x2")
    assert section(text, "Inputs") == [["x", "float32[batch,2]", "planned", "as", "[64,2]"]]
    assert section(text, "Outputs") == [["y", "float32[batch,2]"]]
    assert section(text, "Nodes")[::3] == [["cpu", "MatMul", "product"], ["cpu", "Softmax", "normalise"]]
    assert "MatMul + Add + Relu" in text


def test_inspect_compares_the_arena_with_the_peak_of_live_bytes(shell):
    model = shell.model("(float[N, N] x) => (float[N, N] y) { square = MatMul(x, x) y = MatMul(square, x) }")
    text = shell.output("inspect", model, "--shape", "x=256x256", "--threads", "1")
    assert re.search(r"cpu arena +\d+\.\d KiB +1\.\d\d times the peak of live bytes, \d+\.\d KiB", text)


def test_no_fusion_gives_a_kernel_per_node(shell):
    assert "Fusions: none of 4 kernels" in shell.output("inspect", shell.model(DENSE), "--no-fusion")


def following(dot):
    labels = dict(re.findall(r'^(n\d+) \[label="(.*?)\\n', dot, re.MULTILINE))
    return {labels[a]: labels[b] for a, b in re.findall(r"^(n\d+) -> (n\d+)", dot, re.MULTILINE)}


def test_inspect_shows_refusals_and_copies(shell):
    arguments = "inspect", shell.model(DENSE), "-p", "sim:ops=Relu"
    text = shell.output(*arguments, "--dot", "graph.dot")
    assert section(text, "Nodes")[2] == ["sim:0", "Relu", "rectify"]
    assert section(text, "Nodes")[3][:6] == ["cpu", "Softmax", "normalise", "refused", "by", "sim:0:"]
    assert section(text, "Copies") == [["cpu", "->", "sim:0", "q"], ["sim:0", "->", "cpu", "r"]]
    assert "has no provider" in shell.error(*arguments, "--no-fallback")

    dot = (shell.folder / "graph.dot").read_text()
    chain = ["x", "MatMul", "Add", "copy cpu -> sim:0", "Relu", "copy sim:0 -> cpu", "Softmax", "y"]
    assert following(dot) == dict(itertools.pairwise(chain))
    assert re.findall(r'cluster_\d+ {\nlabel="(.*)"', dot) == ["cpu", "sim:0", "cpu"]


def test_a_copy_is_drawn_to_a_provider_that_shares_a_space(shell):
    model = "(float[2] x) => (float[2] y) { r = Relu(x) y = Neg(r) }"
    guest = f"{KEEL.parents[1]}/tests/compilers/libkeel_first.so:ops=Neg"
    shell.call("inspect", shell.model(model), "-p", "sim:ops=Relu", "-p", guest, "--dot", "graph.dot")
    chain = ["x", "copy cpu -> sim:0", "Relu", "copy sim:0 -> cpu", "Neg", "y"]
    assert following((shell.folder / "graph.dot").read_text()) == dict(itertools.pairwise(chain))


def test_a_branch_is_not_drawn_reading_the_copy_of_an_output(shell):
    model = """(float[2] x, bool c) => (float[2] r, float[2] y) { r = Relu(x) y = If(c) <
        then_branch = t () => (float[2] a) { a = Neg(r) },
        else_branch = e () => (float[2] b) { b = Abs(r) }> }"""
    shell.call("inspect", shell.model(model), "-p", "sim", "--dot", "graph.dot")
    dot = (shell.folder / "graph.dot").read_text()
    relu, choice = (re.search(rf'^(n\d+) \[label="{op}', dot, re.MULTILINE)[1] for op in ("Relu", "If"))
    assert f"{relu} -> {choice};" in dot


def test_subgraphs_are_listed_and_drawn_with_their_names_escaped(shell):
    text = shell.output("inspect", shell.model(BRANCHES), "--dot", "graph.dot")
    assert ["host", "If", "choice"] in section(text, "Nodes")
    assert ["cpu", "Neg", 'a"b\\c&lt;'] in section(text, "Nodes")
    dot = (shell.folder / "graph.dot").read_text()
    assert r'label="Neg\na\"b\\c&amp;lt;"' in dot
    assert dot.count("{") == dot.count("}")


def test_inspect_prints_the_librarys_json(shell):
    report = shell.json("inspect", shell.model(DENSE))
    assert report["inputs"] == [{"name": "x", "type": "float32[batch,2]", "shape": [1, 2]}]


@pytest.mark.parametrize(("shape", "message"), [("z=1x2", "'z'"), ("x=1x3", "float32[batch,2]")])
def test_inspect_refuses_a_wrong_shape(shell, shape, message):
    assert message in shell.error("inspect", shell.model(DENSE), "--shape", shape)


def test_plugins_lists_operators_and_says_why_a_file_does_not_load(shell):
    shell.file("more/libkeel_broken.so", "not a library")
    shell.file("deploy.yaml", "plugin_paths: [more]")
    for arguments in ["--plugin-path", "more"], ["deploy.yaml"]:
        text = shell.output("plugins", *arguments)
        assert "broken does not load: " in text
        assert "device cpu" in text
        assert "Softmax" in text.split()
    assert "broken" not in [plugin["name"] for plugin in shell.json("plugins")["plugins"]]

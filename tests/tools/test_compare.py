"""`keel run --compare` names the first kernel whose output departs."""

import numpy as np
import pytest

from tests.cases import parse
from tests.checkout import KEEL
from tests.plugin_sdk.toy import TOY

CHAIN = """(float[8] x) => (float[8] y) {
    a = Exp(x) ["fine"] b = Relu(a) ["culprit"] c = Add(b, b) ["victim"] d = Relu(c) y = Neg(d) }"""
LOOP = """(float[8] x) => (float[8] y) <int64 trips = {3}> {
    y = Loop<body = b (int64 i, bool go, float[8] a) => (go, s) {
        r = Relu(a) ["inner"] s = Add(r, r) }>(trips, , x) }"""


@pytest.fixture
def compare(shell):
    x = shell.array("x.npy", np.linspace(-1, 1, 8, dtype=np.float32))
    return lambda model, *arguments, status=0: shell.call(
        "run", shell.model(model), "-i", x, "--compare", "cpu", *arguments, status=status
    )


@pytest.mark.parametrize(("model", "count"), [(CHAIN, 5), (LOOP, 6)])
@pytest.mark.parametrize("provider", [TOY, "sim:lazy=true"])
def test_a_right_provider_agrees_at_every_kernel(compare, model, count, provider):
    text = compare(model, "-p", provider, "--no-fusion").stdout
    assert text.endswith(f"{count} outputs of {count} kernels agree with cpu\n")


@pytest.mark.parametrize(("model", "node", "value"), [(CHAIN, "culprit", "c"), (LOOP, "inner", "s")])
def test_the_first_wrong_kernel_is_named(shell, compare, model, node, value):
    shell.env["TOY_QUIRK"] = "wrong_add"
    error = compare(model, "-p", TOY, status=1).stderr
    assert f"'Add' for node '{node}'" in error
    assert f"on toy:0, is the first to depart from cpu: '{value}' differs in 1 of 8 elements: [4] is" in error
    compare(model, "-p", TOY, "--tolerance", "2")


def test_files_are_written_only_if_the_providers_agree(shell, compare):
    files = ["-o", "out", "--stats", "out/stats.json"]
    shell.env["TOY_QUIRK"] = "wrong_add"
    compare(CHAIN, "-p", TOY, *files, status=1)
    assert not (shell.folder / "out").exists()
    compare(CHAIN, *files)
    assert {file.name for file in (shell.folder / "out").iterdir()} == {"output_0.npy", "stats.json"}


def test_the_result_of_an_expanded_function_is_compared(compare):
    """This provider runs Softsign as Abs, Add and Div."""
    provider = f"{KEEL.parents[1]}/tests/compilers/libkeel_first.so:ops=Abs+Add+Div"
    model = "(float[8] x) => (float[8] y) { y = Softsign(x) }"
    assert "1 output of 1 kernel agree" in compare(model, "-p", provider).stdout


def test_a_model_with_a_custom_operator_is_compared(shell, compare):
    model = parse('(float[8] x) => (float[8] y) { t = com.example.Twice(x) ["culprit"] y = Add(t, t) }')
    model.opset_import.add(domain="com.example", version=3)
    assert "2 outputs of 2 kernels agree" in compare(model, "-p", TOY).stdout
    shell.env["TOY_QUIRK"] = "wrong_add"
    assert "'Add' for node 'culprit'" in compare(model, "-p", TOY, status=1).stderr


def test_fused_kernels_are_compared_with_single_nodes(compare):
    assert "1 output of 1 kernel agree" in compare(CHAIN).stdout

"""Which provider runs each node, and what happens when none does."""

import shutil
import subprocess

import numpy as np
import onnx

from tests.cases import Case, check, parse
from tests.kernel.inspection import inspect, placed

X = np.float32([[1, -2]])
CHAIN = "(float[1,2] x) => (float[1,2] y) { a = Abs(x)  b = Exp(a)  y = Neg(b) }"
SOFTSIGN = "(float[1,2] x) => (float[1,2] y) { y = Softsign(x) }"


def test_an_unknown_operator_is_the_one_error(tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 21, "com.acme" : 1]> g (float[1,2] x) => (float[1,2] y) {
        [fft] t = com.acme.Fft(x)  y = Relu(t) }"""
    message = "node 'fft' (com.acme::Fft, opset 1) has no provider. cpu: unknown operator."
    check(tmp_path, [Case("unknown", text, [X], error=message)])


def test_providers_claim_in_order_and_cpu_takes_the_rest(tmp_path):
    report = inspect(tmp_path, CHAIN, "-p", "sim:ops=Abs", "-p", "sim:device=1,ops=Abs+Neg")
    assert placed(report) == [("Abs", "sim:0"), ("Exp", "cpu"), ("Neg", "sim:1")]
    assert list(report["graph"]["nodes"][1]["refusals"]) == ["sim:0", "sim:1"]


def test_without_fallback_a_refusal_is_an_error(tmp_path):
    case = Case("refused", CHAIN, [X], error="(Exp) has no provider. sim:0: ")
    check(tmp_path, [case], "-p", "sim:ops=Abs+Neg", "--no-fallback")


def test_a_function_stays_expanded_only_if_it_is_wholly_claimed(tmp_path):
    whole = ("-p", "sim:ops=Abs+Add+Div")
    assert placed(inspect(tmp_path, SOFTSIGN, *whole))[-3:] == [
        ("Abs", "sim:0"),
        ("Add", "sim:0"),
        ("Div", "sim:0"),
    ]
    check(tmp_path, [Case("expanded", SOFTSIGN, [X])], *whole)
    report = inspect(tmp_path, SOFTSIGN, "-p", "sim:ops=Abs+Add")
    assert placed(report) == [("Softsign", "cpu")]
    assert "its definition needs Div" in report["graph"]["nodes"][0]["refusals"]["sim:0"]


def test_a_missing_cpu_plugin_is_named_with_the_places_searched(keel, tmp_path):
    (tmp_path / "lib" / "keel").mkdir(parents=True)
    shutil.copy(keel.parent.parent / "lib" / "libkeel.so", tmp_path / "lib")
    # The working directory is never searched, not even for an empty entry of the path.
    shutil.copy(keel.parent.parent / "lib" / "keel" / "libkeel_cpu.so", tmp_path)
    onnx.save(parse(CHAIN), tmp_path / "model.onnx")
    env = {"LD_PRELOAD": str(tmp_path / "lib" / "libkeel.so"), "KEEL_PLUGIN_PATH": f":{tmp_path / 'more'}"}
    env["ASAN_OPTIONS"] = "verify_asan_link_order=0"
    done = subprocess.run(
        [keel, "inspect", "model.onnx"], capture_output=True, text=True, env=env, cwd=tmp_path
    )
    assert done.returncode == 1
    assert "provider 'cpu' is missing: there is no libkeel_cpu.so in " in done.stderr
    assert f"{tmp_path / 'lib' / 'keel'}, {tmp_path / 'more'}." in done.stderr

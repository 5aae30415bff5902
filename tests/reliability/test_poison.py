"""AddressSanitizer sees into the memory that the host reuses."""

import signal

import numpy as np
import pytest

from tests.checkout import BUILD, SANITIZED

GRAPHS = {
    "padding in the arena": (3, "float[N] y", "t = Neg(x)  y = local.Overrun(t)"),
    "a neighbour in the arena": (
        16,
        "float[N] y",
        "t = Neg(x)  u = Abs(x)  o = local.Overrun(t)  y = Mul(o, u)",
    ),
    "a recycled output": (3, "float[N] t, float[N] y", "t = Neg(x)  y = local.Overrun(t)"),
    "a mapped block": (1 << 14, "float[N] t, float[N] y", "t = Neg(x)  y = local.Overrun(t)"),
}


@pytest.mark.skipif(not SANITIZED, reason="needs AddressSanitizer: see ./dev sanitize")
@pytest.mark.parametrize("name", GRAPHS)
def test_an_overrun_is_seen(shell, name):
    size, outputs, nodes = GRAPHS[name]
    header = '<ir_version: 10, opset_import: ["" : 21, "local" : 1]>'
    model = shell.model(f"{header} g (float[N] x) => ({outputs}) {{ {nodes} }}")
    x = shell.array("x.npy", np.ones(size, "f4"))
    shell.env["ASAN_OPTIONS"] += ":symbolize=0"
    done = shell.call("run", model, "-i", x, "-p", BUILD / "tests/libkeel_probe.so", status=-signal.SIGABRT)
    assert "use-after-poison" in done.stderr

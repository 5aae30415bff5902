"""Values that a run cannot use, and runs that take too long. The session works afterwards."""

import numpy as np
import pytest

import keel
from tests.cases import parse

X = np.int64([4, 6])
ENDLESS = """(int64[2] x, int64 v) => (int64[2] y) {
    y = Loop(v, "", x) <body = l (int64 i, bool go, int64[2] a) => (bool go, int64[2] b) { b = Neg(a) }> }"""
PETA = 10**15
# The nodes, a good `v` and its result, and then a bad one and what its error says.
VALUES = {
    "index": ("[n] y = Gather(x, v)", [1], [6], [-3], "index -3 is out of range"),
    "division": ("[n] y = Div(x, v)", [2], [2, 3], [0], "division by zero"),
    "remainder": ("[n] y = Mod(x, v)", [4], [0, 2], [0], "division by zero"),
    "output": ("[n] y = ConstantOfShape<value=int64[1]{7}>(v)", [1], [7], [PETA], f"int64[{PETA}]"),
    "inner value": ("[n] t = Tile(x, v)  y = ArgMax(t)", [2], [1], [PETA], f"'t' of int64[{2 * PETA}]"),
    "overflow": ("[n] y = Tile(x, v)", [1], [4, 6], [2**62], str(2**62)),
}


@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize("provider", ["cpu", "sim"])
def test_the_error_names_the_node_and_the_value(name, provider):
    nodes, good, expected, bad, message = VALUES[name]
    model = parse(f"(int64[2] x, int64[1] v) => (int64[?] y) {{ {nodes} }}")
    session = keel.InferenceSession(model.SerializeToString(), providers=[provider])
    for _ in range(2):
        with pytest.raises(keel.Error, match="node 'n'") as error:
            session.run(None, {"x": X, "v": np.int64(bad)})
        assert message in str(error.value)
        assert session.run(None, {"x": X, "v": np.int64(good)})[0].tolist() == expected


@pytest.mark.parametrize("provider", ["cpu", "sim"])
def test_a_timeout_stops_an_endless_loop(provider):
    session = keel.InferenceSession(parse(ENDLESS).SerializeToString(), providers=[provider])
    options = keel.RunOptions()
    for options.timeout in 0.02, 1e-12:
        with pytest.raises(keel.Cancelled, match="timeout"):
            session.run(None, {"x": X, "v": np.array(2**62)}, options)
    for options.timeout in 1e6, float("inf"), None:
        assert session.run(None, {"x": X, "v": np.array(3)}, options)[0].tolist() == [-4, -6]


@pytest.mark.parametrize("seconds", [0, -1, float("nan")])
def test_a_timeout_must_be_above_zero(shell, seconds):
    options = keel.RunOptions()
    with pytest.raises(keel.InvalidArgument, match="must be above 0"):
        options.timeout = seconds
    assert options.timeout is None
    for command in ("run", shell.model(ENDLESS)), ("check-plugin", "cpu"):
        assert "--timeout: must be above 0" in shell.error(*command, f"--timeout={seconds}", status=2)


def test_the_command_takes_a_timeout_and_then_writes_nothing(shell):
    inputs = ["-i", f"x={shell.array('x.npy', X)}", "-i", f"v={shell.array('v.npy', 2**62)}"]
    error = shell.error("run", shell.model(ENDLESS), *inputs, "--timeout", "0.05", "-o", "out")
    assert "cancelled at its timeout of 0.05 s" in error
    assert not (shell.folder / "out").exists()

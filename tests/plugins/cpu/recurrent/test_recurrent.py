"""ONNX Runtime is the oracle. It has neither layout 1 nor float64, so those cases are converted for it."""

import ml_dtypes
import numpy as np
import pytest

from tests.cases import Case, check, node_model, onnx_runtime
from tests.plugins.cpu.arithmetic import each_instruction_set
from tests.plugins.cpu.moves import case

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
PARAMETERS = {"Relu": 0, "Tanh": 0, "Sigmoid": 0, "Softsign": 0, "Softplus": 0, "LeakyRelu": 1, "Elu": 1}
PARAMETERS |= {"ThresholdedRelu": 1, "Affine": 2, "ScaledTanh": 2, "HardSigmoid": 2}
X, W, R, LENGTHS, STATES = 0, 1, 2, 4, (5, 6)


def operands(rng, op, steps, batch, width, hidden, directions=1):
    rows, state = GATES[op] * hidden, (directions, batch, hidden)
    shapes = [(steps, batch, width), (directions, rows, width), (directions, rows, hidden)]
    shapes += [(directions, 2 * rows), (batch,), state, state, (directions, 3 * hidden)]
    values = [rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes]
    values[W] /= width**0.5
    values[R] /= hidden**0.5
    values[LENGTHS] = rng.integers(0, steps + 1, batch, np.int32)
    return values[: 8 if op == "LSTM" else 6]


def layer(rng, op, *sizes, dtype=np.float32, layout=0, atol=2e-5, **attributes):
    """With a random choice of the optional inputs, and of which weights are constants."""
    values = operands(rng, op, *sizes, 2 if attributes.get("direction") == "bidirectional" else 1)
    values = [x if i == LENGTHS else x.astype(dtype) for i, x in enumerate(values)]
    values = [x if i <= R or rng.random() < 0.6 else None for i, x in enumerate(values)]
    count = 3 if op == "LSTM" else 2
    attributes["hidden_size"] = sizes[3]

    single = [x if x is None or i == LENGTHS else x.astype(np.float32) for i, x in enumerate(values)]
    feeds = {f"x{i}": x for i, x in enumerate(single) if x is not None}
    expected = [y.astype(dtype) for y in onnx_runtime(node_model(op, single, count, **attributes), feeds)]
    if layout:
        values = [
            x.swapaxes(0, 1) if x is not None and i in (X, *STATES) else x for i, x in enumerate(values)
        ]
        expected = [expected[0].transpose(2, 0, 1, 3), *(y.swapaxes(0, 1) for y in expected[1:])]
    constants = [i for i in (W, R) if rng.random() < 0.7]
    result = case(op, values, expected, opset=22, constants=constants, layout=layout, **attributes)
    result.rtol, result.atol = 1e-4, atol
    return result


def random_attributes(rng, op):
    direction = str(rng.choice(["forward", "reverse", "bidirectional"]))
    attributes = {"direction": direction, "layout": int(rng.integers(2))}
    if op != "RNN":
        attributes["input_forget" if op == "LSTM" else "linear_before_reset"] = int(rng.integers(2))
    if rng.random() < 0.3:
        attributes["clip"] = 0.7
    return attributes


@pytest.mark.parametrize("op", GATES)
def test_random_layers(tmp_path, op):
    rng = np.random.default_rng(0)
    cases = []
    for dtype in [np.float32] * 30 + [np.float64] * 10:
        sizes = [int(size) for size in rng.integers(1, [7, 9, 20, 40])]
        cases.append(layer(rng, op, *sizes, dtype=dtype, **random_attributes(rng, op)))
    for dtype in np.float16, ml_dtypes.bfloat16:
        cases.append(layer(rng, op, 3, 2, 5, 7, dtype=dtype, atol=float(np.spacing(dtype(1)))))
    check(tmp_path, cases)


@pytest.mark.parametrize("op", GATES)
def test_activations(tmp_path, op):
    rng = np.random.default_rng(1)
    cases = []
    for name, parameters in PARAMETERS.items():
        count = 2 * FUNCTIONS[op]
        attributes = {"activations": [name] * count, "direction": "bidirectional"}
        for key in ["activation_alpha", "activation_beta"][:parameters]:
            attributes[key] = rng.uniform(0.2, 0.6, count).tolist()
        cases += [layer(rng, op, 3, 2, 4, 5, dtype=dtype, **attributes) for dtype in (np.float32, np.float64)]
    check(tmp_path, cases)


@each_instruction_set
def test_threads_share_units_or_sequences(tmp_path, env):
    rng = np.random.default_rng(2)
    sizes = [(4, 2, 9, 401), (5, 7, 9, 70), (2, 250, 3, 17), (3, 19, 5, 215), (6, 1, 9, 330)]
    cases = [layer(rng, op, *size, **random_attributes(rng, op)) for op in GATES for size in sizes]
    cases += [layer(rng, "GRU", 4, 1, 9, 263, linear_before_reset=linear) for linear in (0, 1)]
    cases += [layer(rng, "LSTM", 300, 1, 3, 161, direction=way) for way in ("reverse", "bidirectional")]
    check(tmp_path, cases, "--threads", "3", env=env)


def test_edges_and_errors(tmp_path):
    x, w, r, bias, lengths, state, *_ = operands(np.random.default_rng(3), "LSTM", 2, 3, 4, 5)
    only_cell = """(float[2, 3, 4] x, float[1, 20, 4] w, float[1, 20, 5] r) => (float[1, 3, 5] c) {
        "", "", c = LSTM<hidden_size = 5>(x, w, r) }"""
    cases = [
        Case("only the last output", only_cell, [x, w, r], atol=1e-6, opset=7),
        case("LSTM", [x[:0], w, r], [np.zeros((0, 1, 3, 5), np.float32), 0 * state], hidden_size=5),
        case("LSTM", [x[:, :0], w, r], [np.zeros((2, 1, 0, 5), np.float32)], hidden_size=5),
        case("LSTM", [x, w, r], hidden_size=4, error="hidden_size is 4"),
        case("LSTM", [x, w[:, 1:], r], constants=[W], error="W must have shape [1,20,4]"),
        case("LSTM", [x, w, r[:, 1:]], constants=[R], error="R must have shape [1,20,5]"),
        case("LSTM", [x, w, r, bias[:, 1:]], error="B must have shape"),
        case("LSTM", [x, w, r, None, 0 * lengths + 3], error="sequence length 3"),
        case("LSTM", [x, w, r, None, None, state[:, 1:]], error="initial_h must have shape"),
        case("LSTM", [x, w, r], activations=["Tanh"], error="3 activations"),
        case("LSTM", [x, w, r], activations=["Tanh", "Tanh", "Sine"], error="'Sine'"),
        case("LSTM", [x, w, r], direction="sideways", error="sideways"),
    ]
    check(tmp_path, cases)

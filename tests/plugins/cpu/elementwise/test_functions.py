"""Each element-wise function, on each type that its schema allows, against its definition in NumPy."""

import functools
import math

import numpy as np

from tests.cases import Case, check, node_model
from tests.plugins.cpu.arithmetic import (
    allowed_dtypes,
    each_instruction_set,
    exactly,
    is_real,
    rtol_of,
    sample,
)

OPSET = 24
FLOAT32 = np.dtype(np.float32)
erf, erfc = (np.vectorize(function, otypes=[float]) for function in (math.erf, math.erfc))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def truncated(a, b):
    return a / b if is_real(a.dtype) else (a - np.fmod(a, b)) // b


UNARY = [
    *[
        (op, {}, getattr(np, op.lower()))
        for op in ("Abs", "Sign", "Ceil", "Floor", "Round", "Reciprocal", "Sqrt")
    ],
    *[
        (op, {}, getattr(np, op.lower()))
        for op in ("Exp", "Log", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh")
    ],
    *[(f"A{name}", {}, getattr(np, f"arc{name}")) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")],
    ("Neg", {}, np.negative),
    ("Erf", {}, erf),
    ("Not", {}, np.logical_not),
    ("BitwiseNot", {}, np.invert),
    ("IsNaN", {}, np.isnan),
    ("IsInf", {}, np.isinf),
    ("IsInf", {"detect_negative": 0}, np.isposinf),
    ("IsInf", {"detect_positive": 0}, np.isneginf),
    ("Relu", {}, lambda x: np.maximum(x, 0)),
    ("LeakyRelu", {"alpha": 0.25}, lambda x: np.where(x < 0, x / 4, x)),
    ("ThresholdedRelu", {"alpha": 1.5}, lambda x: np.where(x > 1.5, x, 0)),
    ("Sigmoid", {}, sigmoid),
    ("Swish", {"alpha": 0.5}, lambda x: x * sigmoid(x / 2)),
    ("HardSigmoid", {"alpha": 0.25, "beta": 0.75}, lambda x: np.clip(x / 4 + 0.75, 0, 1)),
    ("HardSwish", {}, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ("Elu", {"alpha": 2.0}, lambda x: np.where(x < 0, 2 * np.expm1(x), x)),
    ("Selu", {"alpha": 2.0, "gamma": 0.75}, lambda x: 0.75 * np.where(x < 0, 2 * np.expm1(x), x)),
    ("Celu", {"alpha": 2.0}, lambda x: np.maximum(x, 0) + np.minimum(2 * np.expm1(x / 2), 0)),
    ("Celu", {"alpha": -2.0}, lambda x: np.maximum(x, 0) + np.minimum(-2 * np.expm1(x / -2), 0)),
    ("Softplus", {}, lambda x: np.logaddexp(x, 0)),
    ("Softsign", {}, lambda x: x / (1 + abs(x))),
    ("Mish", {}, lambda x: x * np.tanh(np.logaddexp(x, 0))),
    ("Gelu", {}, lambda x: x * (erfc(-x / 2**0.5) / 2)),
    ("Gelu", {"approximate": "tanh"}, lambda x: x * sigmoid((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    (
        "Shrink",
        {"bias": 0.5, "lambd": 1.5},
        lambda x: np.where(x < -1.5, x + 0.5, np.where(x > 1.5, x - 0.5, 0)),
    ),
]
# These subtract nearly equal numbers, or cut off a tail, so their error is absolute.
ABSOLUTE = {"HardSigmoid", "HardSwish", "Gelu", "Sin", "Cos"}

BINARY = [
    ("Add", {}, np.add),
    ("Sub", {}, np.subtract),
    ("Mul", {}, np.multiply),
    ("Div", {}, truncated),
    ("Mod", {}, np.mod),
    ("Mod", {"fmod": 1}, np.fmod),
    ("Min", {}, np.minimum),
    ("Max", {}, np.maximum),
    ("Sum", {}, np.add),
    ("Mean", {}, lambda a, b: (a + b) / 2),
    ("PRelu", {}, lambda x, slope: np.where(x < 0, x * slope, x)),
    ("Equal", {}, np.equal),
    ("Less", {}, np.less),
    ("Greater", {}, np.greater),
    ("LessOrEqual", {}, np.less_equal),
    ("GreaterOrEqual", {}, np.greater_equal),
    *[(name, {}, getattr(np, f"logical_{name.lower()}")) for name in ("And", "Or", "Xor")],
    *[(f"Bitwise{name}", {}, getattr(np, f"bitwise_{name.lower()}")) for name in ("And", "Or", "Xor")],
    ("BitShift", {"direction": "LEFT"}, np.left_shift),
    ("BitShift", {"direction": "RIGHT"}, np.right_shift),
]

HOT = {"uint8", "int16", "int32", "int64", "float64", "Exp float64", "Log float64", "Tanh float64"}


def case(op, inputs, expected, opset=OPSET, constants=(), **attributes):
    rtol = rtol_of(expected.dtype)
    return Case(
        f"{op} {attributes} {[f'{x.dtype}{list(x.shape)}' for x in inputs if x is not None]}",
        node_model(op, inputs, opset=opset, constants=constants, **attributes),
        [x for index, x in enumerate(inputs) if x is not None and index not in constants],
        [expected],
        rtol=rtol,
        atol=rtol / 4 if op in ABSOLUTE else 1e-36,
    )


@functools.cache
def function_cases(vectorised):
    rng = np.random.default_rng(1)
    cases = []
    for op, attributes, function in UNARY + BINARY:
        for dtype in allowed_dtypes(op, OPSET):
            binary = (op, attributes, function) in BINARY
            hot = dtype in (FLOAT32, bool) or (binary and dtype.name in HOT) or f"{op} {dtype}" in HOT
            if hot != vectorised:
                continue
            inputs = [sample(rng, dtype, 203, edges=op != "Shrink" or is_real(dtype))]
            if binary:
                inputs.append(sample(rng, dtype, 203))
            elif vectorised and is_real(dtype):
                wide = 10 ** rng.uniform(-30, 30, 200) * rng.choice([-1, 1], 200)
                inputs[0] = np.concatenate([inputs[0], wide, rng.uniform(-100, 100, 200)], dtype=dtype)
            if op in ("Div", "Mod") and not is_real(dtype):
                inputs[1][inputs[1] == 0] = 7
            cases.append(case(op, inputs, exactly(function, *inputs), **attributes))
    return cases


@each_instruction_set
def test_vectorised_types(tmp_path, env):
    check(tmp_path, function_cases(vectorised=True), env=env)


@each_instruction_set
def test_swish_where_its_exponential_overflows(tmp_path, env):
    x = np.append(np.linspace(-110, 110, 2203), [np.inf, -np.inf, np.nan, -3e38]).astype(np.float32)
    check(tmp_path, [case("Swish", [x], exactly(lambda x: x * sigmoid(x), x))], env=env)


def test_other_types(tmp_path):
    check(tmp_path, function_cases(vectorised=False))


@each_instruction_set
def test_long_rows_at_every_alignment(tmp_path, env):
    rng = np.random.default_rng(5)
    cases = []
    for dtype in FLOAT32, np.dtype(np.uint8), np.dtype(np.int64):
        inputs = [sample(rng, dtype, 65, 1031), sample(rng, dtype, 65, 1)]
        cases += [
            case(op, inputs, exactly(f, *inputs)) for op, f in (("Mul", np.multiply), ("Less", np.less))
        ]
    check(tmp_path, cases, env=env)


def test_integer_division(tmp_path):
    cases = []
    for dtype in np.int8, np.int32, np.int64:
        least, minus_one, zero = (np.array([value], dtype) for value in (np.iinfo(dtype).min, -1, 0))
        cases += [case("Div", [least, minus_one], least), case("Mod", [least, minus_one], zero)]
        cases.append(case("Mod", [least, minus_one], zero, fmod=1))
        for op in "Div", "Mod":
            cases.append(
                Case(f"{op} by zero", node_model(op, [least, zero]), [least, zero], error="division by zero")
            )
    many = [np.ones(100_000, np.int32), np.arange(-99_999, 1, dtype=np.int32)]
    cases.append(Case("on another thread", node_model("Div", many), many, error="division by zero"))
    check(tmp_path, cases)


@each_instruction_set
def test_float32_pow(tmp_path, env):
    rng = np.random.default_rng(2)
    wide = (10 ** rng.uniform(-44, 38, 500) * rng.choice([-1, 1], 500)).astype(np.float32)
    bases = [sample(rng, FLOAT32, 500), wide, rng.uniform(0.99, 1.01, 500).astype(np.float32)]
    exponents = [sample(rng, FLOAT32, 500), wide[::-1], rng.integers(-40, 40, 500).astype(np.float32)]
    check(tmp_path, [case("Pow", [x, y], exactly(np.power, x, y)) for x in bases for y in exponents], env=env)


@each_instruction_set
def test_float32_fmod_is_exact(tmp_path, env):
    rng = np.random.default_rng(3)
    y = (10 ** rng.uniform(-44, 28, 2003) * rng.choice([-1, 1], 2003)).astype(np.float32)
    multiples = (y * np.floor(2 ** rng.uniform(0, 26, 2003))).astype(np.float32)
    # Just below a multiple, the rounded quotient is one too large.
    dividends = [multiples, np.nextafter(multiples, np.float32(0)), y[::-1], sample(rng, FLOAT32, 2003)]
    pairs = [[x, y] for x in dividends] + [[y, dividends[-1]]]
    model = node_model("Mod", pairs[0], fmod=1)
    cases = [Case(str(i), model, xy, [exactly(np.fmod, *xy)], rtol=0, atol=0) for i, xy in enumerate(pairs)]
    check(tmp_path, cases, env=env)


def test_pow(tmp_path):
    rng = np.random.default_rng(2)
    cases = []
    for base_type in allowed_dtypes("Pow", OPSET):
        for exponent_type in allowed_dtypes("Pow", OPSET, 1):
            base = sample(rng, base_type, 40, edges=is_real(base_type))
            exponent = rng.integers(0, 9, 40).astype(exponent_type)
            cases.append(
                case("Pow", [base, exponent], exactly(lambda a, b: a.astype(float) ** b, base, exponent))
            )
        for known in 2, 3, 0:
            exponent = np.full((1, 1), known, np.float32)
            cases.append(case("Pow", [base, exponent], exactly(np.power, base, exponent), constants=[1]))
    integers = [np.array([3, -1, -1, 1, 2, 0]), np.array([39, -3, -2, -5, -1, 0])]
    cases.append(case("Pow", integers, np.array([3**39, -1, 1, 1, 0, 1])))
    inverse = [np.array([0]), np.array([-1])]
    check(
        tmp_path,
        [*cases, Case("inverse of zero", node_model("Pow", inverse), inverse, error="division by zero")],
    )


def test_clip(tmp_path):
    rng = np.random.default_rng(3)
    cases = []
    for dtype in allowed_dtypes("Clip", OPSET):
        x = sample(rng, dtype, 50)
        for low, high in [
            (1, 4),
            (4, 1),
            (None, 4),
            (1, None),
            (None, None),
            *[(np.nan, 4)] * is_real(dtype),
        ]:
            bounds = [None if bound is None else np.array(bound, dtype) for bound in (low, high)]
            expected = x if low is None else exactly(np.maximum, x, bounds[0])
            expected = expected if high is None else exactly(np.minimum, expected, bounds[1])
            cases += [case("Clip", [x, *bounds], expected, constants=known) for known in ((), (1, 2))]
    x = sample(rng, FLOAT32, 50)
    cases.append(case("Clip", [x], np.clip(x, -1, 2), opset=6, min=-1.0, max=2.0))
    cases.append(Case("bounds are scalars", node_model("Clip", [x, x]), [x, x], error="one number"))
    check(tmp_path, cases)


@each_instruction_set
def test_where(tmp_path, env):
    rng = np.random.default_rng(4)
    cases = []
    for dtype in allowed_dtypes("Where", OPSET, 1):
        for shapes in [(37,), (37,), ()], [(5, 1), (3,), (2, 1, 3)], [(), (37,), (37,)]:
            inputs = [
                sample(rng, t, *shape)
                for t, shape in zip([np.dtype(bool), dtype, dtype], shapes, strict=True)
            ]
            cases.append(case("Where", inputs, np.where(*inputs)))
    check(tmp_path, cases, env=env)

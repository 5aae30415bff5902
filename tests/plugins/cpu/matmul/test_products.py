import itertools

import numpy as np
import pytest

from tests.cases import Case, check, node_model
from tests.plugins.cpu.arithmetic import each_instruction_set
from tests.plugins.cpu.patterns import Pattern, check_patterns

MATMUL_SHAPES = [
    ((5,), (5,)),
    ((5,), (3, 5, 7)),
    ((2, 3, 5), (5,)),
    ((1, 64), (64, 48)),
    ((2, 7, 33), (33, 70)),
    ((7, 33), (1, 1, 33, 16)),
    ((2, 1, 9, 17), (3, 17, 32)),
    ((40, 3, 4), (40, 4, 2)),
    ((3, 70, 130), (3, 130, 90)),
    ((250, 530), (530, 65)),
    ((3, 0), (0, 4)),
    ((2, 3, 0), (2, 0, 16)),
    ((0, 2), (2,)),
    ((0, 3, 2), (1, 2, 4)),
]


def numbers(random, shape, dtype):
    """Small whole numbers, whose products every type sums exactly."""
    return random.integers(0 if np.dtype(dtype).kind == "u" else -9, 10, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint32", "uint64"])
def test_matmul_broadcasts_with_and_without_constant_weights(tmp_path, dtype):
    random = np.random.default_rng(1)
    cases = []
    for shapes, constant in itertools.product(MATMUL_SHAPES, (False, True)):
        a, b = (numbers(random, shape, dtype) for shape in shapes)
        model = node_model("MatMul", [a, b], constants=[1] if constant else [])
        cases.append(
            Case(f"{shapes} {constant}", model, [a] if constant else [a, b], [a @ b], rtol=0, atol=0)
        )
    check(tmp_path, cases, "--threads", "2")


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_gemm_transposes_scales_and_adds(tmp_path, dtype):
    random = np.random.default_rng(2)
    cases = []
    addends = [None, (), (1,), (19,), (1, 19), (7, 1), (7, 19)]
    factors = [(1.0, 1.0), (-0.5, 1.0), (2.0, 0.25)]
    for index, (addend, (alpha, beta)) in enumerate(itertools.product(addends, factors)):
        a, b = numbers(random, (7, 11), dtype), numbers(random, (11, 19), dtype)
        c = None if addend is None else numbers(random, addend, dtype)
        y = (alpha * (a @ b) + (0 if c is None else beta * c)).astype(dtype)
        flip_a, flip_b, constant = index % 2, index // 2 % 2, index // 4 % 2
        inputs = [a.T if flip_a else a, b.T if flip_b else b, *([] if c is None else [c])]
        constants = range(1, len(inputs)) if constant else []
        model = node_model(
            "Gemm", inputs, constants=constants, alpha=alpha, beta=beta, transA=flip_a, transB=flip_b
        )
        cases.append(Case(f"{addend} {alpha} {beta}", model, inputs[:1] if constant else inputs, [y], rtol=0))
    check(tmp_path, cases)


@each_instruction_set
def test_every_tile_of_float64_and_integers(tmp_path, env):
    random = np.random.default_rng(7)
    cases = []
    for dtype, flip_a, flip_b in itertools.product(["float64", "int32", "int64"], (0, 1), (0, 1)):
        a, b = (random.integers(-99, 99, shape).astype(dtype) for shape in [(71, 93), (93, 149)])
        given = [a.T if flip_a else a, b.T if flip_b else b]
        model = node_model("Gemm", given, transA=flip_a, transB=flip_b)
        cases.append(Case(f"{dtype} {flip_a} {flip_b}", model, given, [a @ b], rtol=0, atol=0))
    check(tmp_path, cases, "--threads", "2", env=env)


def test_products_at_their_edges(tmp_path):
    ones = np.ones((2, 2), np.float32)
    large = np.array([[2**53 + 1, 2]], np.int64)
    unknown = "(float[?,?] a, float[?,?] b, float[?,?] c) => (float[?,?] y) "
    check(
        tmp_path,
        [
            Case(
                "int64 stays exact",
                node_model("MatMul", [large, large.T]),
                [large, np.array([[1], [1]])],
                [np.array([[2**53 + 3]])],
            ),
            Case(
                "beta of zero ignores C",
                node_model("Gemm", [ones] * 3, beta=0.0),
                [ones, ones, ones * np.nan],
                [ones * 2],
            ),
            Case(
                "depths differ",
                unknown + "{ y = MatMul(a, b) }",
                [ones, ones[:1], ones],
                error="do not multiply",
            ),
            Case(
                "C is too large", unknown + "{ y = Gemm(a, b, c) }", [ones[:1], ones, ones], error="broadcast"
            ),
        ],
    )


LINEAR = "p = MatMul(x, w)  h = Add(b, p)  "
WEIGHTS = {"w": (24, 40), "b": (40,)}
ROWS = [{"x": (2, 5, 24)}, {"x": (1, 1, 24)}, {"x": (3, 50, 24)}, {"x": (2, 0, 24)}]
NUMBERS = {"half": 0.5, "one": 1.0, "three": 3.0, "root2": 2**0.5, "cubic": 0.044715, "k": (2 / np.pi) ** 0.5}
GELU_TANH = (
    "m = Mul(h, half)  c = Pow(h, three)  d = Mul(c, cubic)  e = Add(h, d)  f = Mul(e, k)  t = Tanh(f)"
    "  u = Add(t, one)  y = Mul(m, u)"
)
ACTIVATIONS = [
    "y = Relu(h)",
    "y = Gelu(h)",
    "d = Div(h, root2)  e = Erf(d)  f = Add(e, one)  g = Mul(h, f)  y = Mul(g, half)",
    GELU_TANH,
    "s = Sigmoid(h)  y = Mul(h, s)",
    "y = Tanh(h)",
]


def test_bias_and_activation_join_the_product(tmp_path):
    check_patterns(
        tmp_path,
        [Pattern(nodes, LINEAR + nodes, ["MatMul"], ROWS, WEIGHTS | NUMBERS) for nodes in ACTIVATIONS],
    )


def test_addends_broadcast_either_way(tmp_path):
    residuals = [(2, 5, 40), (1, 5, 40), (1, 1, 40), (2, 5, 1), (1, 1, 1)]
    runs = [{"x": (2, 5, 24), "r": r} for r in residuals]
    runs += [{"x": (1, 1, 24), "r": (3, 4, 40)}, {"x": (1, 1, 24), "r": (0, 4, 40)}]
    vector = [{"x": (3, 24), "r": (3, 1)}, {"x": (3, 24), "r": (1, 3)}, {"x": (3, 24), "r": (1, 1)}]
    check_patterns(
        tmp_path,
        [
            Pattern("residual", LINEAR + "s = Add(h, r)  y = Relu(s)", ["MatMul"], runs, WEIGHTS),
            Pattern(
                "bias widens",
                "p = MatMul(x, w)  y = Add(p, b)",
                ["MatMul"],
                [{"x": (3, 3)}],
                {"w": (3, 1), "b": (1, 4)},
            ),
            Pattern(
                "bias adds a dimension",
                LINEAR + "y = Relu(h)",
                ["MatMul"],
                ROWS,
                WEIGHTS | {"b": (1, 1, 1, 40)},
            ),
            Pattern("vector", "p = MatMul(x, w)  y = Add(p, r)", ["MatMul"], vector, {"w": (24,)}),
            Pattern(
                "batched",
                "p = MatMul(x, w)  y = Add(p, r)",
                ["MatMul"],
                [{"x": (4, 5, 6), "w": (4, 6, 7), "r": (4, 5, 7)}],
            ),
            Pattern(
                "adds its own input",
                "t = Neg(x)  p = MatMul(t, w)  s = Add(p, t)  y = Neg(s)",
                None,
                [{"x": (30, 200)}],
                {"w": (200, 200)},
                atol=1e-4,
            ),
        ],
    )


def test_fusion_reaches_through_a_reshape(tmp_path):
    nodes = "p = Gemm<beta=0.5>(x, w, b)  h = Reshape(p, shape)  "
    weights = WEIGHTS | NUMBERS | {"shape": np.array([2, -1, 40])}
    runs = [{"x": (10, 24), "r": (2, 5, 40)}, {"x": (2, 24), "r": (2, 3, 40)}]
    folded = weights | {"shape": np.array([-1, 40, 2]), "c": (40, 1)}
    check_patterns(
        tmp_path,
        [
            Pattern("activation", nodes + GELU_TANH, ["Gemm"], [{"x": (10, 24)}], weights),
            Pattern("residual", nodes + "y = Add(r, h)", ["Gemm"], runs, weights),
            Pattern("unscaled", nodes.replace("0.5", "1.0") + "y = Add(r, h)", ["Gemm"], runs, weights),
            Pattern("new rows", nodes + "y = Add(h, c)", ["Gemm"], [{"x": (10, 24)}], folded),
        ],
    )


def test_values_that_others_read_survive(tmp_path):
    check_patterns(
        tmp_path,
        [
            Pattern("product is an output", LINEAR + "y = Relu(h)", None, ROWS, WEIGHTS, ["y", "p"]),
            Pattern(
                "sum is an output", LINEAR + "y = Relu(h)", ["MatMul", "Relu"], ROWS, WEIGHTS, ["y", "h"]
            ),
            Pattern(
                "gate is an output", LINEAR + "s = Sigmoid(h)  y = Mul(h, s)", None, ROWS, WEIGHTS, ["y", "s"]
            ),
            Pattern("doubled", "p = MatMul(x, w)  y = Add(p, p)", ["MatMul", "Add"], ROWS, WEIGHTS),
            Pattern("not quite GELU", LINEAR + GELU_TANH, None, ROWS, WEIGHTS | NUMBERS | {"cubic": 0.05}),
            Pattern(
                "two products",
                "p = MatMul(x, w)  q = MatMul(x, v)  y = Add(p, q)",
                ["MatMul", "MatMul"],
                ROWS,
                WEIGHTS | {"v": (24, 40)},
            ),
        ],
    )

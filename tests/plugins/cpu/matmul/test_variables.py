"""Products whose B is not a constant, and so is read where it lies if that is faster than packing it."""

import itertools

import numpy as np

from tests.cases import Case, check, node_model
from tests.plugins.cpu.arithmetic import each_instruction_set
from tests.plugins.cpu.patterns import Pattern, check_patterns

# Rows, depth and columns.
SIZES = [
    (1, 16, 1),
    (1, 9001, 5),
    (2, 37, 1),
    (3, 261, 777),
    (403, 131, 1),
    (35, 17, 3),
    (17, 200, 15),
    (5, 70, 33),
    (41, 67, 1171),
    (50, 300, 16),
    (0, 40, 1),
    (1, 40, 0),
    (2, 0, 1),
]


@each_instruction_set
def test_each_way_to_read_b(tmp_path, env):
    rng = np.random.default_rng(0)
    cases = []
    for (rows, depth, columns), flip in itertools.product(SIZES, (0, 1)):
        shapes = (rows, depth), (depth, columns), (columns,) if flip else (rows, columns)
        a, b, c = (np.float32(rng.integers(-9, 10, shape)) for shape in shapes)
        if rows > 1 and depth > 0:
            # Each lies next to another row's end, and must stay in its own.
            a[1, 0], a[-1, -1] = np.nan, np.inf
        with np.errstate(invalid="ignore"):
            y = 2 * np.einsum("ik,kj->ij", a, b) + c
        given = [a, b.T if flip else b, c]
        model = node_model("Gemm", given, alpha=2.0, transB=flip)
        cases.append(Case(f"{rows} {depth} {columns} {flip}", model, given, [y], rtol=0, atol=0))
    check(tmp_path, cases, "--threads", "3", env=env)


def test_a_transpose_of_b_joins_the_product(tmp_path):
    sizes = [(1, 40, 33), (9, 17, 50), (40, 64, 2), (0, 16, 3)]
    matrices = [{"a": (rows, depth), "b": (columns, depth)} for rows, depth, columns in sizes]
    batches = [{"a": (2, 3, *run["a"]), "b": (3, *run["b"])} for run in matrices]
    square, both = [{"a": (4, 4, 4), "b": (4, 4, 4)}], ["MatMul", "Transpose"]
    product = "t = Transpose{}(b)  p = MatMul(a, t)  y = Relu(p)".format
    vector = [{"a": (20,), "b": (3, 7, 20)}]
    check_patterns(
        tmp_path,
        [
            Pattern("matrices", product(""), ["MatMul"], matrices),
            Pattern("batches", product("<perm=[0,2,1]>"), ["MatMul"], batches),
            Pattern("a vector", product("<perm=[0,2,1]>"), ["MatMul"], vector),
            Pattern("all axes reversed", product(""), both, square),
            Pattern("other axes", product("<perm=[1,0,2]>"), both, square),
            Pattern("it is an output", product(""), both, matrices, outputs=["y", "t"]),
            Pattern("it is A too", "t = Transpose(b)  y = MatMul(t, t)", both, [{"b": (5, 5)}]),
        ],
    )

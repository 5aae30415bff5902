import functools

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

OPSET = 26
FLOAT32 = np.dtype(np.float32)


def limits(dtype):
    if dtype.kind == "b":
        return False, True
    return (-np.inf, np.inf) if is_real(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def mean(x, **axes):
    total = np.sum(x, **axes)
    terms = x.size // max(total.size, 1)
    return total / terms if is_real(x.dtype) else np.sign(total) * (abs(total) // max(terms, 1))


REDUCTIONS = {
    "ReduceSum": np.sum,
    "ReduceMean": mean,
    "ReduceProd": np.prod,
    "ReduceMax": lambda x, **axes: np.max(x, initial=limits(x.dtype)[0], **axes),
    "ReduceMin": lambda x, **axes: np.min(x, initial=limits(x.dtype)[1], **axes),
    "ReduceL1": lambda x, **axes: np.sum(abs(x), **axes),
    "ReduceL2": lambda x, **axes: np.sqrt(np.sum(x * x, **axes)),
    "ReduceSumSquare": lambda x, **axes: np.sum(x * x, **axes),
    "ReduceLogSum": lambda x, **axes: np.log(np.sum(x, **axes)),
    "ReduceLogSumExp": lambda x, axis, keepdims: np.log(
        np.sum(np.exp(x.astype(np.longdouble)), axis, keepdims=keepdims)
    ),
}


def reduce(op, x, axes, keepdims=0, opset=OPSET, noop=None):
    axis = tuple(axes) if axes or noop else None
    expected = exactly(
        functools.partial(REDUCTIONS[op], axis=axis, keepdims=bool(keepdims)), x, dtype=x.dtype
    )
    inputs = [x, np.array(axes, np.int64)] if opset >= 18 else [x]
    listed = list(axes) if axes and opset < 18 else None
    model = node_model(op, inputs, opset=opset, axes=listed, keepdims=keepdims, noop_with_empty_axes=noop)
    rtol = rtol_of(x.dtype)
    return Case(f"{op} {x.dtype}{x.shape} {axes}", model, inputs, [expected], rtol=rtol, atol=rtol)


def arg(op, x, axis, last):
    found = exactly(
        lambda x: getattr(np, op.lower())(np.flip(x, axis) if last else x, axis), x, dtype=np.int64
    )
    model = node_model(op, [x], axis=axis, keepdims=0, select_last_index=last)
    return Case(
        f"{op} {x.dtype}{x.shape} {axis} {last}", model, [x], [x.shape[axis] - 1 - found if last else found]
    )


def random_shape(rng, most):
    shape = []
    for _ in range(rng.integers(1, 6)):
        shape.append(
            int(rng.choice([n for n in (1, 2, 3, 5, 16, 49, 131, 1030, 2500) if n * np.prod(shape) <= most]))
        )
    return [int(size) for size in rng.permutation(shape)]


@functools.cache
def float32_cases():
    rng = np.random.default_rng(12)
    cases = []
    for op in list(REDUCTIONS) * 9:
        shape = random_shape(rng, 300 if op == "ReduceProd" else 200_000)
        axes = [axis - len(shape) * (axis % 2) for axis in range(len(shape)) if rng.random() < 0.5]
        # Sums of positive terms do not cancel, so their relative error is small.
        x = rng.uniform(0.5, 1.5, shape).astype(np.float32)
        if op not in ("ReduceSum", "ReduceMean", "ReduceLogSum"):
            x *= rng.choice(np.array([-1, 1], np.float32), shape) if rng.random() < 0.5 else -1
        cases.append(reduce(op, x, axes, int(rng.integers(2)), opset=int(rng.choice([11, OPSET]))))
    special = np.ones((40, 37), np.float32)
    special[3, 36], special[20, 0], special[39, 5], special[7] = np.nan, np.inf, np.nan, -np.inf
    special[9, 9] = 1000
    for axis in 0, 1:
        cases += [reduce(op, special, [axis]) for op in REDUCTIONS]
        cases += [arg(op, special, axis, last) for op in ("ArgMax", "ArgMin") for last in (0, 1)]
    for length in 2, 3, 4, 7, 12:
        short = rng.integers(1, 4, (1301, length)).astype(np.float32)
        short.flat[::41], short.flat[::53], short[9] = np.nan, np.inf, -np.inf
        cases += [reduce(op, short, [1]) for op in REDUCTIONS]
        cases += [arg(op, short, 1, last) for op in ("ArgMax", "ArgMin") for last in (0, 1)]
    for op in ["ArgMax", "ArgMin"] * 15:
        x = rng.integers(-20, 1, random_shape(rng, 100_000)).astype(np.float32)
        cases.append(arg(op, x, int(rng.integers(-x.ndim, x.ndim)), int(rng.integers(2))))
    return cases


@each_instruction_set
def test_float32(tmp_path, env):
    check(tmp_path, float32_cases(), "--threads", "3", env=env)


def test_long_sums_stay_accurate(tmp_path):
    x = np.full((1_000_000, 2), 0.1, np.float32)
    axis = np.array(0)
    running = Case(
        "CumSum", node_model("CumSum", [x, axis]), [x, axis], [exactly(lambda x: x.cumsum(0), x)], rtol=2e-7
    )
    check(tmp_path, [reduce("ReduceSum", x, []), reduce("ReduceMean", x, [0]), running])


def test_every_type(tmp_path):
    rng = np.random.default_rng(13)
    cases = []
    for op in REDUCTIONS:
        for dtype in allowed_dtypes(op, OPSET):
            x = sample(rng, dtype, 2, 3, 5, edges=op in ("ReduceMax", "ReduceMin", "ReduceProd"))
            x = abs(x) + np.ones_like(x) if "Log" in op else x
            cases += [reduce(op, x, [0, 2]), reduce(op, x, [1])]
            if is_real(dtype) or "Log" not in op:
                cases.append(reduce(op, x[:, :0], [1]))
    for op in "ArgMax", "ArgMin":
        for dtype in allowed_dtypes(op, OPSET):
            cases += [arg(op, sample(rng, dtype, 6, 9), axis, last) for axis, last in ((0, 0), (1, 1))]
    cases += [
        reduce(op, rng.integers(0, 2**40, (70_000, 3)), [0]) for op in ("ReduceSum", "ReduceL1", "ReduceMin")
    ]
    check(tmp_path, cases)


def test_axes(tmp_path):
    x = np.array([[1, -2, 3]], np.float32)
    cases = [reduce(op, x, [], noop=1) for op in REDUCTIONS]
    cases += [
        reduce("ReduceL1", x[0, 1, ...], []),
        reduce("ReduceMax", x[:0], [1]),
        reduce("ReduceSum", x[:0], []),
    ]
    for axes, error in ([2], "out of range"), ([1, -1], "twice"):
        inputs = [x, np.array(axes)]
        cases.append(Case(error, node_model("ReduceSum", inputs), inputs, error=error))
    cases.append(Case("no index", node_model("ArgMax", [x[:0]]), [x[:0]], error="empty"))
    check(tmp_path, cases)


@each_instruction_set
def test_cumulative_down_wide_columns(tmp_path, env):
    x, axis = np.random.default_rng(15).uniform(0.5, 1.5, (9, 2051)).astype(np.float32), np.array(0)
    cases = []
    for op, function in ("CumSum", np.add), ("CumProd", np.multiply):
        for exclusive, terms in enumerate([x, np.insert(x[:-1], 0, function.identity, 0)]):
            model = node_model(op, [x, axis], opset=OPSET, exclusive=exclusive)
            cases.append(
                Case(f"{op} {exclusive}", model, [x, axis], [exactly(function.accumulate, terms)], rtol=2e-7)
            )
    check(tmp_path, cases, "--threads", "2", env=env)


def test_cumulative(tmp_path):
    rng = np.random.default_rng(14)
    cases = []
    for op, function in ("CumSum", np.add), ("CumProd", np.multiply):
        for dtype in allowed_dtypes(op, OPSET):
            for exclusive, reverse in (0, 0), (0, 1), (1, 0), (1, 1):
                x, axis = sample(rng, dtype, 3, 7, 1029 if op == "CumSum" else 5), int(rng.integers(-3, 3))
                terms = np.flip(x, axis) if reverse else x
                if exclusive:
                    terms = np.delete(np.insert(terms, 0, function.identity, axis), -1, axis)
                totals = exactly(functools.partial(function.accumulate, axis=axis), terms)
                inputs = [x, np.array(axis, np.int32)]
                model = node_model(op, inputs, opset=OPSET, exclusive=exclusive, reverse=reverse)
                expected = np.flip(totals, axis) if reverse else totals
                cases.append(
                    Case(
                        f"{op} {dtype} {axis} {exclusive} {reverse}",
                        model,
                        inputs,
                        [expected],
                        rtol=rtol_of(dtype),
                    )
                )
    check(tmp_path, cases)


def test_many_small_matrices(tmp_path):
    rng = np.random.default_rng(13)
    cases = []
    for shape in (16, 2, 2), (3001, 5, 3), (40, 4, 64):
        for dtype in map(np.dtype, ("float32", "float64", "int32")):
            x = sample(rng, dtype, *shape)
            cases += [reduce("ReduceMin", x, [1]), arg("ArgMax", x, 1, 0), arg("ArgMin", x, 1, 1)]
            cases.append(reduce("ReduceMean", abs(sample(rng, dtype, *shape, edges=False)), [1]))
    check(tmp_path, cases, "--threads", "2")

import ml_dtypes
import numpy as np
from onnx import helper, numpy_helper

from tests.cases import Case, check, node_model
from tests.plugins.cpu.arithmetic import HALVES, allowed_dtypes, each_instruction_set, is_real

OPSET = 26
NUMERIC = [dtype for dtype in allowed_dtypes("Cast", OPSET) if dtype.kind != "O"]
E8M0 = np.dtype(ml_dtypes.float8_e8m0fnu)
FLOAT8S = [dtype for dtype in NUMERIC if dtype.name.startswith("float8") and dtype != E8M0]


def cast(x, expected, op="Cast", opset=OPSET, error=None, **attributes):
    model = node_model(op, [x], opset=opset, to=helper.np_dtype_to_tensor_dtype(expected.dtype), **attributes)
    name = f"{op} {x.dtype} to {expected.dtype} {attributes}"
    return Case(name, model, [x], [expected], rtol=0, atol=0, error=error)


def rounded(x, dtype):
    with np.errstate(all="ignore"):
        return x.astype(dtype)


def every_value(dtype):
    bits = ml_dtypes.finfo(dtype).bits
    return np.arange(2**bits, dtype=np.uint16 if bits == 16 else np.uint8).view(dtype)


def hard_floats(dtype):
    """Each value of the type, each midpoint between two with its neighbours, and what is out of range."""
    values = rounded(every_value(dtype), np.float64)
    values = np.unique(values[np.isfinite(values)])
    values = np.append(values, 2 * values[-1] - values[-2])
    ties = rounded((values[1:] + values[:-1]) / 2, np.float32)
    beyond = np.array([np.inf, -np.inf, np.nan, 3e38, -3e38, 1e-45], np.float32)
    return np.concatenate(
        [beyond, rounded(values, np.float32), ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)]
    )


def test_every_pair_of_types(tmp_path):
    cases = []
    for source in NUMERIC:
        for target in NUMERIC:
            numbers = np.resize([1] if E8M0 in (source, target) else [1, 0, 0, 1, 1], 301).astype(np.float32)
            cases.append(cast(numbers.astype(source), numbers.astype(target)))
    check(tmp_path, cases)


@each_instruction_set
def test_vectorised_pairs(tmp_path, env):
    rng = np.random.default_rng(10)
    cases = []
    for dtype in HALVES:
        cases.append(cast(every_value(dtype), rounded(every_value(dtype), np.float32)))
        cases.append(cast(hard_floats(dtype), rounded(hard_floats(dtype), dtype)))
    for dtype in np.int8, np.uint8, np.int16, np.int32:
        limits = np.iinfo(dtype)
        integers = rng.integers(limits.min, limits.max, 333, dtype, endpoint=True)
        reals = rng.uniform(limits.min, limits.max, 333).astype(np.float32)
        cases += [cast(integers, integers.astype(np.float32)), cast(reals, reals.astype(dtype))]
    # The first two round the wrong way if they go through float64.
    longs = np.append(
        [2**60 + 2**36 + 1, -(2**60 + 2**36 + 1), -(2**63), 2**32, 0], rng.integers(-(2**62), 2**62, 99)
    )
    longs = np.append(longs, longs >> rng.integers(63, size=longs.size))
    cases += [cast(longs, longs.astype(dtype)) for dtype in (np.float32, np.int32, bool)]
    for x in longs.astype(np.int32), longs.astype(np.uint8), longs % 3 == 0:
        cases += [cast(x, x.astype(dtype)) for dtype in (np.int32, np.int64, bool)]
    reals = np.append([0, -0.0, np.nan, np.inf, 1e300, -1e300, 1e-42, 1e-300], rng.normal(0, 1e3, 99))
    singles = rounded(reals, np.float32)
    cases += [cast(reals, singles), *(cast(singles, singles.astype(dtype)) for dtype in (np.float64, bool))]
    huge = np.array([np.nan, np.inf, -np.inf, 2.0**63, -1e19, 2.0**62, -(2.0**40), -7.9, 0.9] * 3, np.float32)
    most = 2**63 - 1
    cases.append(cast(huge, np.array([0, most, ~most, most, ~most, 2**62, -(2**40), -7, 0] * 3)))
    undefined = np.array([np.nan, np.inf, -np.inf, 3e9, -3e9] * 5, np.float32)
    cases.append(cast(undefined, np.array([0, 2**31 - 1, -(2**31), 2**31 - 1, -(2**31)] * 5, np.int32)))
    check(tmp_path, cases, env=env)


def test_narrow_floats(tmp_path):
    cases = []
    for dtype in NUMERIC:
        if not is_real(dtype) or dtype.itemsize > 2:
            continue
        cases.append(cast(every_value(dtype), rounded(every_value(dtype), np.float64)))
        if dtype != E8M0:
            x = hard_floats(dtype)
            cases.append(cast(x.astype(np.float64), rounded(x, dtype), saturate=0))
        if dtype in FLOAT8S:
            cases.append(cast(x, numpy_helper.saturate_cast(x, dtype)))
    fnuz = ml_dtypes.float8_e4m3fnuz
    cases.append(cast(np.array([np.inf, 1e9], np.float32), np.array([np.nan, 240], fnuz), opset=23))
    # Going through float32 would make this a tie, and round it down.
    cases.append(cast(np.array([1 + 2**-11 + 2**-40]), np.array([1 + 2**-10], np.float16)))
    check(tmp_path, cases)


def test_powers_of_two(tmp_path):
    x = np.array([1, 1.25, 1.5, 1.75, 0, 1e-40, 3e38, np.inf, np.nan], np.float32)
    cases = []
    for mode, powers in ("up", [1, 2, 2, 2]), ("down", [1, 1, 1, 1]), ("nearest", [1, 1, 2, 2]):
        for saturate, ends in (1, [2.0**-127] * 2 + [2.0**127] * 2), (0, [np.nan] * 4):
            cases.append(
                cast(x, np.array([*powers, *ends, np.nan]).astype(E8M0), round_mode=mode, saturate=saturate)
            )
    check(tmp_path, cases)


def test_integers_are_exact_and_wrap(tmp_path):
    x = np.array([2**63 - 1, -(2**63), 2**53 + 1, 200, 256, -1, -7, 0, 9])
    targets = [np.uint64, np.int32, np.uint16, np.int8, ml_dtypes.int4, ml_dtypes.uint2, bool, np.float32]
    cases = [cast(x, x.astype(target)) for target in targets]
    cases.append(cast(x.astype(np.uint64), x.astype(np.uint64).astype(np.float64)))
    cases.append(cast(np.array([1.5 * 2**63, 2.9]), np.array([3 * 2**62, 2], np.uint64)))
    cases.append(cast(np.array([np.nan, -0.0, 1e-300]), np.array([True, False, True])))
    many = np.resize(np.arange(-8, 7), 100_001)
    cases += [cast(many, many.astype(ml_dtypes.int4)), cast(many.astype(ml_dtypes.int4), many)]
    check(tmp_path, cases, "--threads", "3")


def test_strings(tmp_path):
    def strings(*texts):
        return np.array(texts, object)

    reals = np.array([0.1, -2, 1e10, np.inf, -np.inf, np.nan], np.float32)
    integers = np.array([2**63 - 1, -(2**63), 0])
    check(tmp_path, [
        cast(reals, strings("0.1", "-2", "10000000000", "INF", "-INF", "NaN")),
        cast(strings("+.1", "-2.", "1E10", "+inf", "-INF", "nan"), reals),
        cast(np.array([5e-324]), strings(f"0.{'0' * 323}5")),
        cast(integers, strings(*map(str, integers))),
        cast(strings(*map(str, integers)), integers),
        cast(strings("18446744073709551615"), np.array([2**64 - 1], np.uint64)),
        cast(strings("100.5", "-1e2"), np.array([100, -100], np.int8)),
        cast(strings(*["-8", "7", "1"] * 33), np.array([-8, 7, 1] * 33, ml_dtypes.int4)),
        cast(np.array([True, False]), strings("1", "0")),
        cast(strings("a", ""), strings("a", "")),
        *[cast(strings(text), reals, error="not a number") for text in ("", "1x", "+-1", "1e999")],
    ])  # fmt: skip


def test_bit_cast(tmp_path):
    x = np.array([0, 1, 200], np.uint8)
    check(tmp_path, [cast(x, x.view(np.int8), "BitCast"), cast(x, x != 0, "BitCast")])

import numpy as np
import pytest

from tests.cases import check, onnx_runtime
from tests.plugins.cpu.arithmetic import each_instruction_set
from tests.plugins.cpu.moves import ONE_OF_EACH_SIZE, any_axis, case, i64, samples, tensor

MOST = np.iinfo(np.int64).max


def transposed(x, perm):
    return case("Transpose", [x], [x.transpose(perm)], perm=[int(axis) for axis in perm])


def sliced(x, slices, dtype=np.int64):
    """`slices` maps axes to (start, end, step)."""
    index = [slice(None)] * x.ndim
    for axis, (start, end, step) in slices.items():
        # Where NumPy gives nothing for a backward slice that starts before the axis, ONNX clamps the start.
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    starts, ends, steps = np.array(list(slices.values()), dtype).T
    return case("Slice", [x, starts, ends, np.array(list(slices), dtype), steps], [x[tuple(index)]])


def padded(x, pads, mode, value=None, axes=None):
    """`pads` has a (start, end) for each of `axes`."""
    widths = np.zeros((x.ndim, 2), np.int64)
    widths[slice(None) if axes is None else axes] = pads
    kept = x[tuple(slice(max(-a, 0), n + min(b, 0)) for (a, b), n in zip(widths, x.shape, strict=True))]
    default = "" if x.dtype == object else 0
    pool = np.append(kept.ravel(), np.array(default, x.dtype) if value is None else value)
    options = {"constant_values": -1} if mode == "constant" else {}
    places = np.pad(np.arange(kept.size).reshape(kept.shape), widths.clip(0), mode, **options)
    inputs = [x, np.array(pads, np.int64).T.ravel(), value, None if axes is None else i64(*axes)]
    return case("Pad", inputs, [pool[places]], mode=mode)


def transposes(rng):
    for x in samples(rng, "Transpose", 60, least_rank=2):
        yield transposed(x, rng.permutation(x.ndim))
    for sides, dtype in ((4, 4), np.float32), ((2, 3), np.uint8), ((7, 3), np.int64), ((3, 9), np.float32):
        yield transposed(rng.integers(0, 99, (3001, *sides)).astype(dtype), np.array([0, 2, 1]))


def slices(rng):
    for x in samples(rng, "Slice", 60):
        chosen = {}
        for axis in rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)]:
            size, step = x.shape[axis], int(rng.choice([1, 1, 1, 2, 3, -1, -2]))
            low, high = sorted(rng.integers(-1, size + 2, 2) - size * rng.integers(2))
            chosen[axis - x.ndim * rng.integers(2)] = (low, high, step) if step > 0 else (high, low, step)
        yield sliced(x, chosen, rng.choice([np.int32, np.int64]))


def repeats(rng):
    for x in samples(rng, "Tile", least_rank=0):
        counts = rng.integers(1, 4, x.ndim)
        yield case("Tile", [x, counts], [np.tile(x, counts)])
        source = np.asarray(x[tuple(slice(rng.choice([1, None])) for _ in x.shape)], x.dtype)
        target = [2, *(size if rng.random() < 0.8 else 1 for size in x.shape)][rng.integers(2) :]
        result = np.broadcast_to(source, np.broadcast_shapes(source.shape, target))
        yield case("Expand", [source, i64(*target)], [result])


def parts(rng):
    for x in samples(rng, "Concat", 40, least_size=0):
        axis = any_axis(rng, x.ndim)
        pieces = np.split(x, np.sort(rng.integers(0, x.shape[axis] + 1, rng.integers(5))), axis)
        yield case("Concat", pieces, [x], axis=axis)
        yield case("Split", [x, i64(*(piece.shape[axis] for piece in pieces))], pieces, axis=axis)
    x = rng.standard_normal((71, 1500), np.float32)
    pieces = np.split(x, np.sort(rng.integers(0, 1501, 60)), 1)
    yield case("Concat", pieces, [x], axis=1)
    yield case("Split", [x, i64(*(piece.shape[1] for piece in pieces))], pieces, axis=1)


def pads(rng):
    for x in samples(rng, "Pad", 80):
        axes = [int(axis) for axis in rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)]]
        widths = [rng.integers(-((x.shape[axis] - 1) // 2), 8, 2).clip(-2) for axis in axes]
        mode = str(rng.choice(["constant", "reflect", "edge", "wrap"]))
        has_zero = "e8m0" not in x.dtype.name
        yield padded(
            x, widths, mode, None if has_zero and rng.random() < 0.3 else tensor(rng, (), x.dtype), axes
        )


def blocks(rng):
    for x in samples(rng, "DepthToSpace", 10):
        block = int(rng.integers(1, 5))
        n, c, h, w = rng.integers(1, [3, 4, 5, 40])
        deep = tensor(rng, (n, c * block * block, h, w), x.dtype)
        yield case("DepthToSpace", [deep], blocksize=block, mode=str(rng.choice(["DCR", "CRD"])))
        yield case("SpaceToDepth", [deep.reshape(n, c, h * block, w * block)], blocksize=block)


def triangles(rng):
    for x in samples(rng, "Trilu", least_rank=2, least_size=0):
        k, upper = int(rng.integers(-6, 7)), int(rng.integers(2))
        mask = (np.triu if upper else np.tril)(np.ones(x.shape, bool), k)
        zero = np.array("" if x.dtype == object else 0, x.dtype)
        yield case("Trilu", [x, np.int64(k)], [np.where(mask, x, zero)], upper=upper)


def reversals(rng):
    for x in samples(rng, "ReverseSequence", least_rank=2):
        lengths = rng.integers(0, x.shape[1] + 1, len(x))
        y = np.stack([np.concatenate([row[:n][::-1], row[n:]]) for row, n in zip(x, lengths, strict=True)])
        yield case("ReverseSequence", [x, lengths], [y], batch_axis=0, time_axis=1)
        yield case("ReverseSequence", [x.swapaxes(0, 1), lengths], [y.swapaxes(0, 1)])


@pytest.mark.parametrize("family", [transposes, slices, repeats, parts, pads, blocks, triangles, reversals])
def test_random_cases(tmp_path, family):
    check(tmp_path, family(np.random.default_rng(0)))


@each_instruction_set
def test_vectors_and_threads(tmp_path, env):
    rng = np.random.default_rng(1)
    cases = []
    for dtype in ONE_OF_EACH_SIZE:
        x = tensor(rng, (3, 131, 701 // dtype.itemsize), dtype)
        halves = np.split(x, [17], 2)
        cases += [transposed(x, perm) for perm in ([0, 2, 1], [2, 1, 0], [1, 0, 2])]
        for planes in x[:2], x:
            cases += [transposed(planes, [1, 2, 0]), transposed(planes.transpose(1, 2, 0), [2, 0, 1])]
        cases += [sliced(x, {2: bounds}) for bounds in [(MOST, -MOST, -1), (0, MOST, 2), (1, -1, 1)]]
        cases += [
            case("Expand", [x[..., :1], i64(*x.shape)], [np.broadcast_to(x[..., :1], x.shape)]),
            case("Tile", [x, i64(2, 1, 1)], [np.tile(x, (2, 1, 1))]),
            case("Concat", halves, [x], axis=2),
            case(
                "Split", [x.reshape(3, -1), i64(5, x[0].size - 5)], np.split(x.reshape(3, -1), [5], 1), axis=1
            ),
            padded(x, [(1, 0), (2, -1), (40, 3)], "reflect"),
            padded(x, [(1, 1)], "constant", x[0, 0, 0], [0]),
        ]
    check(tmp_path, cases, "--threads", "3", env=env)


def test_edges_and_old_versions(tmp_path):
    x = tensor(np.random.default_rng(2), (2, 3, 4))
    deep = tensor(np.random.default_rng(3), [2] * 9, np.uint8)
    cases = [
        case("Transpose", [x], [x.T]),
        transposed(x[:0], [2, 0, 1]),
        sliced(x, {0: (MOST, -MOST - 1, -MOST - 1), 2: (1, MOST, MOST)}),
        sliced(x[:0], {0: (-1, -MOST, -1)}),
        case("Slice", [x, i64(1), i64(2)], [x[1:]]),
        case("Slice", [x], [x[:, 1:]], opset=9, starts=[1], ends=[99], axes=[1]),
        case("Tile", [deep, np.full(9, 2)], [np.tile(deep, [2] * 9)]),
        case("Tile", [x, i64(1, 0, 2)], [np.tile(x, (1, 0, 2))]),
        case("Expand", [x[:1], i64(0, 1, 1)], [x[:0]]),
        case("Split", [x], [x[:, :2], x[:, 2:]], axis=1, num_outputs=2),
        case("Split", [x], [x[..., :1], x[..., 1:]], opset=11, axis=-1, split=[1, 3]),
        case("Split", [x], [x[:1], x[1:]], opset=13),
        case("Concat", [x] * 40, [np.tile(x, 40)], axis=-1),
        case("Pad", [x], onnx_runtime, opset=7, pads=[0, 1, -1, 0, 0, 2], value=1.5),
        case("Pad", [x[0, 0], i64(-5, 3)], [np.zeros(2, np.float32)]),
        case("Pad", [np.float32(3), i64()], [np.float32(3)]),
        padded(x[:0], [(1, 1), (0, 0), (0, 1)], "constant"),
        case("Trilu", [x, np.int64(MOST)], [x], upper=0),
    ]
    check(tmp_path, cases)


def test_errors(tmp_path):
    x = np.zeros((2, 3), np.float32)
    cases = [
        case("Transpose", [x], perm=[0, 0], error="twice"),
        case("Transpose", [x], perm=[0], error="perm [0]"),
        case("Slice", [x, i64(0), i64(1), i64(0), i64(0)], error="step must not be zero"),
        case("Slice", [x, i64(0, 0), i64(1)], error="differ in length"),
        case("Slice", [x, i64(0), i64(1), i64(2)], error="axis 2"),
        case("Expand", [x, i64(2, 2)], error="do not broadcast"),
        case("Expand", [x, i64(-1, 1, 1)], error="negative"),
        case("Tile", [x, i64(1)], error="repeats [1]"),
        case("Tile", [x, i64(MOST, 1)], error="too large"),
        case("Concat", [x, x.T], axis=0, error="cannot be joined"),
        case("Split", [x, i64(3, -1)], outputs=2, error="sizes [3,-1]"),
        case("Split", [x], outputs=2, opset=13, axis=1, error="equal parts"),
        case("Pad", [x, i64(0, 0)], error="two entries"),
        case("Pad", [x, i64(-2, 0, -1, 0)], error="do not fit"),
        case("Pad", [x, i64(MOST, 0, MOST, 0)], error="do not fit"),
        case("Pad", [x[:0], i64(1, 0, 0, 0)], mode="edge", error="no elements"),
        case("DepthToSpace", [x[None, None]], blocksize=2, error="blocks of 2"),
        case("SpaceToDepth", [x], blocksize=1, error="four dimensions"),
        case("Trilu", [x[0]], error="two dimensions"),
        case("ReverseSequence", [x, i64(0, 1, 3)], error="sequence length 3"),
    ]
    check(tmp_path, cases)

import numpy as np

from tests.cases import Case, check, node_model
from tests.plugins.cpu.arithmetic import allowed_dtypes, rtol_of, sample


def random_col2im(rng, dtype, rank, widest=8):
    image, block = rng.integers(widest - 3, widest, rank), rng.integers(1, 4, rank)
    strides, dilations, pads = (
        rng.integers(1, 4, rank),
        rng.integers(1, 3, rank),
        rng.integers(0, 3, 2 * rank),
    )
    padded = image + pads[:rank] + pads[rank:]
    blocks = (padded - (block - 1) * dilations - 1) // strides + 1
    x = sample(rng, dtype, 2, 2, *block, *blocks, edges=dtype.kind in "iu")
    x = x * dtype.type(1 - 2j) if dtype.kind == "c" else x
    y = np.zeros((2, 2, *padded), np.float64 if "float" in dtype.name else dtype)
    for tap in np.ndindex(*block):
        places = map(slice, tap * dilations, tap * dilations + (blocks - 1) * strides + 1, strides)
        y[(..., *places)] += x[(slice(None), slice(None), *tap)].astype(y.dtype)
    y = y[(..., *map(slice, pads[:rank], pads[:rank] + image))].astype(dtype)
    inputs = [x.reshape(2, -1, blocks.prod()), image, block]
    attributes = {"strides": strides.tolist(), "dilations": dilations.tolist(), "pads": pads.tolist()}
    model = node_model("Col2Im", inputs, **attributes)
    return Case(f"{dtype} {image} {block} {attributes}", model, inputs, [y], rtol=rtol_of(dtype), atol=1e-5)


def test_col2im(tmp_path):
    rng = np.random.default_rng(1)
    dtypes = [dtype for dtype in allowed_dtypes("Col2Im", 18) if dtype.kind != "O"]
    cases = [random_col2im(rng, dtype, rank) for dtype in dtypes for rank in (1, 2, 3, 4)]
    cases += [random_col2im(rng, dtype, rank, 40) for dtype in dtypes for rank in (1, 1, 1, 1, 2)]
    x = np.zeros((1, 4, 9), np.float32)
    for image, block, error in (
        ([4, 5], [2, 2], "blocks of"),
        ([4, 4], [2, 0], "from 1"),
        ([1, 4], [2, 2], "fit"),
    ):
        inputs = [x, np.int64(image), np.int64(block)]
        cases.append(Case(error, node_model("Col2Im", inputs), inputs, error=error))
    check(tmp_path, cases)


def test_max_unpool(tmp_path):
    rng = np.random.default_rng(2)
    cases = []
    for dtype in allowed_dtypes("MaxUnpool", 22):
        for rank in 1, 2, 3:
            x = sample(rng, dtype, 2, 3, *rng.integers(2, 5, rank))
            attributes = {"kernel_shape": [3] * rank, "strides": [2] * rank, "pads": [1] * rank + [0] * rank}
            y = np.zeros((2, 3, *(2 * size for size in x.shape[2:])), dtype)
            indices = rng.permutation(y.size)[: x.size].reshape(x.shape)
            y.flat[indices.ravel()] = x.ravel()
            larger = np.zeros((2, 3, *(size + 1 for size in y.shape[2:])), dtype)
            larger[tuple(map(slice, y.shape))] = y
            for inputs, expected in ([x, indices], y), ([x, indices, np.int64(larger.shape)], larger):
                model = node_model("MaxUnpool", inputs, opset=22, **attributes)
                cases.append(Case(f"{dtype} {expected.shape}", model, inputs, [expected], rtol=0, atol=0))
    x, halving = np.float32([[[1, 2]]]), {"kernel_shape": [2], "strides": [2]}
    inputs = [x, np.int64([[[0, 2]]]), np.int64([1, 1, 3])]
    cases.append(
        Case("smaller", node_model("MaxUnpool", inputs, **halving), inputs, [np.float32([[[1, 0, 2]]])])
    )
    for index in -1, 4:
        inputs = [x, np.int64([[[0, index]]])]
        cases.append(
            Case(f"index {index}", node_model("MaxUnpool", inputs, **halving), inputs, error="range")
        )
    check(tmp_path, cases)

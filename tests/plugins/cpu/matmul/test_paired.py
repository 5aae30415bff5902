"""Paired products, forced on, so that they are tested on processors that would not choose them."""

import numpy as np
import onnx
import pytest

from tests.cases import Case, check, node_model

ISAS = pytest.mark.parametrize("isa", ["avx512", "avx2", "baseline"])


def run(folder, cases, isa, threads=2):
    check(folder, cases, "--threads", str(threads), env={"KEEL_CPU_PAIRED": "on", "KEEL_CPU_ISA": isa})


def product(name, a, b, c=None, **tolerance):
    """A Gemm on constant weights, against float64."""
    inputs = [x.astype(np.float32) for x in (a, b, c) if x is not None]
    with np.errstate(all="ignore"):
        y = inputs[0].astype(np.float64) @ inputs[1] + (0 if c is None else inputs[2])
    model = node_model("Gemm", inputs, constants=[1])
    return Case(name, model, [inputs[0], *inputs[2:]], [y.astype(np.float32)], **tolerance)


@ISAS
@pytest.mark.parametrize("threads", [1, 3])
def test_every_remainder_of_rows_depth_and_columns(tmp_path, isa, threads):
    random = np.random.default_rng(1)
    sizes = [(rows, 96 + rows, 128 + 5 * rows) for rows in range(8, 22)]
    sizes += [(50, 384, 128), (73, 385, 200), (301, 1000, 130)]
    cases = []
    for rows, depth, columns in sizes:
        a, b = random.standard_normal((rows, depth)), random.standard_normal((depth, columns)) / depth**0.5
        c = random.standard_normal((rows, columns) if rows % 2 else columns)
        cases.append(product(f"{rows} {depth} {columns}", a, b, c, rtol=0, atol=1e-5))
    run(tmp_path, cases, isa, threads)


@ISAS
def test_the_error_follows_the_size_of_each_row(tmp_path, isa):
    random = np.random.default_rng(2)
    # Positive terms cannot cancel, so each result must be right to a few roundings.
    a = random.uniform(0.5, 1, (40, 500)) * 10.0 ** random.integers(-9, 9, (40, 1))
    b = random.uniform(0.5, 1, (500, 128)) * 1e-3
    a[1] = 0
    a[2, 1:] = 0
    unscalable = {"infinity": np.inf, "NaN": np.nan, "huge": 1e30}
    cases = [product("finite", a, b, rtol=1e-5, atol=0), product("tiny", a * 1e-18, b, rtol=1e-5, atol=0)]
    for name, value in unscalable.items():
        spoiled = a.copy()
        spoiled[5, 400] = value
        cases.append(product(name, spoiled, b, rtol=1e-5, atol=0))
    run(tmp_path, cases, isa)


@ISAS
def test_weights_that_select_or_are_uneven_keep_small_results(tmp_path, isa):
    random = np.random.default_rng(3)
    a, dense = random.uniform(0.5, 1, (16, 128)), random.uniform(0.5, 1, (128, 128))
    loud = np.where(np.arange(128) == 100, 1e7, 1)
    cases = [
        product("identity", a * loud, np.eye(128), rtol=0, atol=0),
        product("nearly identity", a * loud, np.eye(128) + 1e-9, rtol=1e-5, atol=0),
        product("running sum", a * loud, np.triu(np.ones((128, 128))), rtol=1e-5, atol=0),
        product("quiet row", a * loud, dense / loud[:, None], rtol=1e-5, atol=0),
        product("quiet column", a, dense / loud, rtol=1e-5, atol=0),
        product("infinite weight", a, np.where(np.outer(loud, loud) > 1e8, np.inf, dense), rtol=1e-5, atol=0),
    ]
    run(tmp_path, cases, isa)


@ISAS
def test_whole_weights_give_exact_sums(tmp_path, isa):
    random = np.random.default_rng(4)
    table = random.integers(1, 30000, (384, 128))
    cases = [
        product("counting", random.integers(0, 1000, (16, 384)), np.ones((384, 128)), rtol=0, atol=0),
        product("looking up", np.eye(16, 384), table, rtol=0, atol=0),
    ]
    run(tmp_path, cases, isa)


def test_a_mistyped_setting_is_an_error(tmp_path):
    case = product("setting", np.ones((8, 128)), np.ones((128, 128)), error="must be on or off")
    check(tmp_path, [case], env={"KEEL_CPU_PAIRED": "yes"})


def in_an_encoder(name, a, b, alpha=1.0, **tolerance):
    """The same product beside a Softmax, which makes the graph an encoder, whose weights may be balanced."""
    case = product(name, a, b, **tolerance)
    graph = case.model.graph
    graph.node[0].attribute.append(onnx.helper.make_attribute("alpha", alpha))
    graph.node.append(onnx.helper.make_node("Softmax", ["scores"], ["attention"]))
    graph.input.append(onnx.helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, [1, 1, 1]))
    graph.output.append(onnx.helper.make_tensor_value_info("attention", onnx.TensorProto.FLOAT, [1, 1, 1]))
    one = np.ones((1, 1, 1), np.float32)
    return Case(name, case.model, [*case.inputs, one], [case.outputs[0] * alpha, one], **tolerance)


@ISAS
def test_an_encoders_uneven_weights_keep_small_results(tmp_path, isa):
    random = np.random.default_rng(5)
    rows, columns = 10.0 ** random.integers(-6, 6, (401, 1)), 10.0 ** random.integers(-6, 6, 139)
    a, b = random.uniform(0.5, 1, (29, 401)) / rows.T, random.uniform(0.5, 1, (401, 139)) * rows * columns
    spoiled = a.copy()
    spoiled[3, 7], spoiled[20, 400] = np.inf, np.nan
    table = random.integers(1, 200, (384, 128)) * np.where(np.arange(128) == 5, 1024, 1)
    close = {"rtol": 1e-5, "atol": 0}
    cases = [
        *(in_an_encoder(f"{count} rows", a[:count], b, **close) for count in (0, 1, 7, 29)),
        in_an_encoder("not finite", spoiled, b, **close),
        in_an_encoder("alpha", a, b, alpha=0.5, **close),
        in_an_encoder("triangle", a, np.triu(b), **close),
        in_an_encoder("looking up", np.eye(16, 384), table, rtol=0, atol=0),
    ]
    run(tmp_path, cases, isa)


@ISAS
def test_an_encoders_weights_serve_any_number_of_rows(tmp_path, isa):
    """They lie in strips, which end in every possible way here, and which a few rows read unpaired."""
    random = np.random.default_rng(7)
    cases = []
    for columns, depth in zip([128, 129, 159, 161, 177, 200], [96, 385, 101, 1100, 130, 97], strict=True):
        a, b = random.uniform(0.5, 1, (50, depth)), random.uniform(0.5, 1, (depth, columns))
        a[6, 5], a[30, -1] = np.inf, np.nan
        cases += [
            in_an_encoder(f"{rows} {depth} {columns}", a[:rows], b, rtol=1e-5, atol=0) for rows in (1, 7, 50)
        ]
    run(tmp_path, cases, isa)


@ISAS
def test_rows_that_share_a_vector_of_their_last_columns_stay_apart(tmp_path, isa):
    random = np.random.default_rng(8)
    a = random.uniform(0.5, 1, (61, 19))
    a[2, 0], a[9, 18], a[12, 7] = np.inf, np.nan, -np.inf
    cases = [
        product(f"{n}", a, random.uniform(0.5, 1, (19, n)), random.uniform(0, 1, (61, n)), rtol=1e-5, atol=0)
        for n in (7, 8, 17, 24, 25, 40, 53, 72)
    ]
    run(tmp_path, cases, isa)


def test_a_band_that_outgrows_a_threads_own_scratch(tmp_path):
    random = np.random.default_rng(6)
    a, b = random.uniform(0.5, 1, (288, 4000)), random.uniform(0.5, 1, (4000, 128))
    run(tmp_path, [product("deep", a, b, rtol=1e-5, atol=0)], "avx512")

"""A seeded operator's first run draws what NumPy's RandomState does, which pins down its distribution."""

import numpy as np
from onnx import helper

from tests.cases import Case, check, node_model
from tests.command import Shell
from tests.plugins.cpu.arithmetic import allowed_dtypes, each_instruction_set, rtol_of, sample

SEED = 7


def seeded(op, inputs, expected, **attributes):
    code = helper.np_dtype_to_tensor_dtype(expected.dtype)
    model = node_model(op, inputs, opset=22, seed=float(SEED), dtype=code, **attributes)
    name = f"{op} {[x.dtype for x in inputs]} to {expected.dtype}"
    return Case(name, model, inputs, [expected], rtol=rtol_of(expected.dtype), atol=0)


def state():
    return np.random.RandomState(SEED)


def test_normal_and_uniform(tmp_path):
    rng, shape = np.random.default_rng(1), (3, 1001)
    results = allowed_dtypes("RandomNormal", 22)
    cases = []
    for index, like in enumerate(allowed_dtypes("RandomNormalLike", 22)):
        x, dtype = sample(rng, like, *shape), results[index % len(results)]
        normal, uniform = (
            state().normal(20, 3, shape).astype(dtype),
            state().uniform(-1, 3, shape).astype(dtype),
        )
        uniform[uniform == 3] = -1
        cases.append(seeded("RandomNormalLike", [x], normal, mean=20.0, scale=3.0))
        cases.append(seeded("RandomUniformLike", [x], uniform, low=-1.0, high=3.0))
        if index < len(results):
            cases.append(seeded("RandomNormal", [], normal, mean=20.0, scale=3.0, shape=shape))
            cases.append(seeded("RandomUniform", [], uniform, low=-1.0, high=3.0, shape=shape))
    cases.append(seeded("RandomNormal", [], np.zeros((0, 2), np.float32), shape=[0, 2]))
    check(tmp_path, cases)


@each_instruction_set
def test_long_streams_in_float64(tmp_path, env):
    shape = [20_001]
    cases = [seeded("RandomNormal", [], state().normal(size=shape), shape=shape)]
    check(tmp_path, [*cases, seeded("RandomUniform", [], state().uniform(size=shape), shape=shape)], env=env)


def test_bernoulli_and_multinomial(tmp_path):
    rng = np.random.default_rng(2)
    given = allowed_dtypes("Bernoulli", 22)
    cases = []
    for index, dtype in enumerate(allowed_dtypes("Bernoulli", 22, 1)):
        p = np.append(rng.random(600), [0, 1]).astype(given[index % len(given)])
        cases.append(
            seeded("Bernoulli", [p], (state().uniform(size=p.shape) < p.astype(float)).astype(dtype))
        )
    for dtype, result in zip(given, [np.int32, np.int64] * 2, strict=True):
        logits = np.array([[0, 1, -np.inf, 2], [1000, 1000, 996, -np.inf]]).astype(dtype)
        weights = np.exp(logits.astype(float) - [[0], [1000]])
        numpy = state()
        drawn = np.array([numpy.choice(4, 500, p=row / row.sum()) for row in weights], result)
        cases.append(seeded("Multinomial", [logits], drawn, sample_size=500))
    for value in np.nan, np.inf, -np.inf:
        logits = np.full((1, 2), value, np.float32)
        cases.append(
            Case(f"logits of {value}", node_model("Multinomial", [logits]), [logits], error="finite")
        )
    check(tmp_path, cases)


def test_only_a_seed_repeats_and_only_in_a_new_session(tmp_path):
    shell = Shell(tmp_path)

    def runs(attribute):
        model = shell.model(f"""() => (float[4,8] all) <int64 n = {{4}}, bool go = {{1}}> {{
            all = Loop(n, go) <body = b (int64 i, bool c) => (bool c2, float[8] y) {{
                c2 = Identity(c)  y = RandomNormal<shape = [8]{attribute}>() }}> }}""")
        shell.call("run", model, "-o", "out")
        return np.load(tmp_path / "out" / "output_0.npy")

    first = runs(", seed = 0.5")
    assert len(np.unique(first)) == first.size
    assert np.array_equal(first, runs(", seed = 0.5"))
    assert not np.array_equal(first, runs(", seed = 0.25"))
    assert not np.array_equal(runs(""), runs(""))

"""Builds the C# binding, with the analyzers as its linter, and runs each class of tests in Tests/."""

import shutil
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.benchmarks.languages import Program
from tests.bindings.csharp import programs
from tests.cases import onnx_runtime, parse
from tests.checkout import ROOT
from tests.models import inputs, outputs, small

DIGITS = ROOT / "configs" / "digits"
MODELS = {
    "add": "(float[N] a, float[N] b) => (float[N] sum) { sum = Add(a, b) }",
    "append": "(float[2,P] past, float[2,1] x) => (float[2,T] all) { all = Concat<axis = 1>(past, x) }",
    "strings": "(string[N] x) => (string[M] y) { y = Concat<axis = 0>(x, x) }",
    "sequence": "(seq(float[]) x, float[N] item) => (seq(float[]) y) { y = SequenceInsert(x, item) }",
    "loop": """(int64 steps) => (float y) <float zero = {0}, float one = {1}> {
        y = Loop(steps, "", zero) <body = step(int64 i, bool go, float sum) => (bool more, float next) {
            more = Identity(go)
            next = Add(sum, one)
        }>
    }""",
}
DEPLOYMENT = """
models:
  - path: digits.onnx
  - {name: on-sim, path: digits.onnx, providers: ["sim:device=1"]}
"""


def described_model():
    model = parse(
        "(float[N, 2] x, float[1] gain) => (float[N, 2] y) <float[1] gain = {2}> { y = Mul(x, gain) }"
    )
    graph = model.graph
    graph.input[0].name = graph.node[0].input[0] = "入力"
    graph.output[0].name = graph.node[0].output[0] = "salida-ñ😀"
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = "länge"
    model.producer_name, model.producer_version, model.domain = "prodüzent", "1.5", "com.example"
    model.doc_string, graph.doc_string, model.model_version = "a model", "a graph", 1 << 40
    helper.set_model_props(model, {"鍵": "値"})
    return model


@pytest.fixture(scope="module")
def folder(keel, tmp_path_factory):
    """Builds the programs, and writes the files that they read."""
    programs.build("Programs.slnx")
    folder = tmp_path_factory.mktemp("csharp")
    for name, text in MODELS.items():
        onnx.save(parse(text), folder / f"{name}.onnx")
    onnx.save(described_model(), folder / "größe-模型.onnx")
    (folder / "deploy.yaml").write_text(DEPLOYMENT)
    (folder / "misspelt.yaml").write_text("modles: []")
    (folder / "plugins").mkdir()
    shutil.copy(ROOT / "build/lib/keel/libkeel_sim.so", folder / "plugins/libkeel_elsewhere.so")

    digits = onnx.load(shutil.copy(DIGITS / "digits.onnx", folder))
    seven = np.load(DIGITS / "seven.npy")
    images = np.concatenate([seven, seven.swapaxes(2, 3), seven[..., ::-1] / 2])
    _, probabilities = onnx_runtime(digits, {"image": images})
    for name, array in ("images", images), ("probabilities", probabilities):
        onnx.save_tensor(numpy_helper.from_array(array), folder / f"{name}.pb")
    return folder


@pytest.mark.parametrize("suite", sorted(file.stem for file in programs.FOLDER.glob("Tests/*Tests.cs")))
def test_suite(suite, folder):
    command = [*programs.command("Keel.Tests"), suite]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("way", ["bound", "plain"])
def test_the_benchmark_computes_the_model(way, folder):
    model, feeds = folder / "mlp.onnx", {"x": inputs.normal(2, small.MLP_WIDTHS[0])}
    small.write_mlp(model)
    engine = Program("C#", (*programs.command("Keel.Bench"), way))
    results = engine.outputs([str(model), *inputs.save(feeds, folder), "--threads", "1"])
    expected = onnx_runtime(onnx.load(model), feeds)
    assert outputs.relative_error(results, expected) <= outputs.MAX_RELATIVE_ERROR

"""examples/onednn, built outside the tree against an installed Keel."""

import json
import shutil
import subprocess

import numpy as np
import onnxruntime
import pytest

from tests.cases import onnx_runtime, parse
from tests.checkout import ENVIRONMENTS, ROOT
from tests.models import inputs, outputs, zoo

pytestmark = pytest.mark.slow


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def plugin(installed, tmp_path_factory):
    library = ENVIRONMENTS / "onednn"
    if not library.exists():
        pytest.fail(f"{library} is missing: run ./dev test-models", pytrace=False)
    source = shutil.copytree(ROOT / "examples" / "onednn", tmp_path_factory.mktemp("onednn") / "source")
    build = source.parent / "build"
    call("cmake", "-S", source, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={installed};{library}")
    call("cmake", "--build", build)
    return build / "libkeel_onednn.so"


def test_it_passes_the_kit(installed, plugin):
    call(installed / "bin" / "keel", "check-plugin", plugin)


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("name", ["resnet18-torchscript", "resnet18-dynamo"])
def test_resnet_is_one_region_and_agrees(installed, plugin, tmp_path, name, batch):
    keel, model, feeds = installed / "bin" / "keel", zoo.model_path(name), inputs.images(batch)
    [segment] = json.loads(call(keel, "inspect", model, "-p", plugin, "--json"))["graph"]["segments"]
    assert [kernel["name"] for kernel in segment["kernels"] if kernel["name"] != "Sizes"] == ["oneDNN"]

    arguments = "-p", plugin, "--no-fallback", "-o", tmp_path, "--stats", tmp_path / "stats.json"
    call(keel, "run", model, *inputs.save(feeds, tmp_path), *arguments)
    expected = onnxruntime.InferenceSession(model).run(None, feeds)
    assert outputs.relative_error(outputs.load(tmp_path), expected) <= outputs.MAX_RELATIVE_ERROR
    # It has 11.7 million weights, of which only the packed form is left.
    memory = json.loads((tmp_path / "stats.json").read_text())["allocators"]
    assert memory["onednn"]["InUse"] > 46e6 > memory["cpu"]["InUse"]


def test_a_fused_relu_keeps_nan(shell, plugin):
    model = "(float[1,1,4] x) => (float[1,1,4] y) <float[1,1,1] w = {2}> { c = Conv(x, w) y = Relu(c) }"
    x = shell.array("x.npy", np.float32([[[np.nan, -np.inf, -1, 3]]]))
    shell.call("run", shell.model(model), "-i", x, "-o", ".", "-p", plugin, "--no-fallback")
    [y] = outputs.load(shell.folder)
    np.testing.assert_array_equal(y, [[[np.nan, 0, 0, 6]]])
    assert not np.signbit(y[..., 1:]).any()


def test_a_region_that_it_cannot_compile_runs_on_the_cpu(shell, plugin):
    model = parse("""(float[1,2,6] x) => (float[1,2,3] y) { a = Relu(x)
        y = AveragePool<kernel_shape=[3], strides=[2], ceil_mode=1, count_include_pad=1>(a) }""")
    x = inputs.normal(1, 2, 6)
    shell.call("run", shell.model(model), "-i", shell.array("x.npy", x), "-o", ".", "-p", plugin)
    np.testing.assert_allclose(outputs.load(shell.folder), onnx_runtime(model, {"x": x}), 1e-5)
    for node in shell.json("inspect", "model.onnx", "-p", plugin)["graph"]["nodes"]:
        assert "beyond the padding" in node["refusals"]["onednn"]

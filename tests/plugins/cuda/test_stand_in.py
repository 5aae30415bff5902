"""The provider on a stand-in for NVIDIA's libraries: see stand_in/stand_in.hpp. No GPU takes part."""

import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.checkout import KEEL, ROOT
from tests.command import Shell
from tests.models import seeded

STAND_IN = KEEL.parents[1] / "tests" / "stand_in"
MODEL = "(float[2,2] x) => (float[2,2] y) { t = Transpose(x) y = Add(t, x) }"

pytestmark = pytest.mark.skipif(
    not (STAND_IN / "libcuda.so.1").exists(), reason="the cuda provider was not built"
)


def environment(*before, **settings):
    path = os.pathsep.join(
        filter(None, [*map(str, before), str(STAND_IN), os.environ.get("LD_LIBRARY_PATH")])
    )
    chosen = {f"KEEL_STAND_IN_{name}": str(value) for name, value in settings.items()}
    return os.environ | chosen | {"LD_LIBRARY_PATH": path, "KEEL_STAND_IN": "1", "KEEL_TEST_DEVICE": "cuda"}


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path)
    shell.env = environment(tmp_path)
    return shell


@pytest.mark.parametrize(
    ("selection", "settings"),
    [
        pytest.param(
            "not (node_tests or full_size or minilm or float16 and (mobilenet or vit or whisper or gpt2))",
            {},
            id="all",
        ),
        pytest.param("windows or products", {"ENGINES": 1}, id="libraries that fuse nothing"),
        pytest.param(
            "tiled_layers and (float32 or tf32) or extreme or warpgroups or gives_way",
            {"CAPABILITY": 90},
            id="Hopper's large tiles",
        ),
        pytest.param(
            "tiled_layers and float16 and not bfloat16",
            {"CAPABILITY": 90, "MULTIPROCESSORS": 16},
            id="Hopper's clusters",
        ),
        pytest.param("every_form", {"CAPABILITY": 90}, id="Hopper's streams"),
        pytest.param("windows", {"ENGINES": 0}, id="no convolution engine"),
        pytest.param(
            "test_attention and not (decoding or full_size or tf32)",
            {"CAPABILITY": 75},
            id="attention without tensor cores",
        ),
        pytest.param("streams_change", {"FAIL_GRAPH": 1}, id="graphs that fail to build"),
    ],
)
def test_the_gpu_checks_pass_on_the_stand_in(selection, settings):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/gpu", "-k", selection]
    done = subprocess.run(command, cwd=ROOT, env=environment(**settings), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_slice_of_the_conformance_kit_passes(shell):
    plugin = KEEL.parents[1] / "lib" / "keel" / "libkeel_cuda.so"
    cases = "Add/broadcast,MatMul/weight,pattern.conv/Relu,Gather"
    assert "PASS  streams" in shell.output("check-plugin", plugin, "--type", "float32", "--case", cases)


@pytest.mark.parametrize(
    ("name", "kernels"),
    [
        ("resnet", {"Conv": 17, "ToChannelsLast": 1, "Relu": 0, "Add": 0}),
        ("mobilenet", {"Conv": 34, "SqueezeExcite": 9, "ToChannelsLast": 1, "FromChannelsLast": 1}),
        ("bert", {"Attention": 2, "Softmax": 0, "Gelu": 0, "LayerNormalization": 5}),
        ("resnet float16", {"Conv": 17, "Relu (channels-last)": 0}),
        ("bert float16", {"Lookup": 2, "MaskSummary": 1, "Gather": 1, "Gelu": 0, "Tanh": 0}),
        ("vit", {"FromChannelsLast": 0, "Transpose": 0, "Attention": 2, "Softmax": 0, "Gelu": 0}),
        ("gpt2", {"Attention": 2, "Lookup": 2, "Split": 0, "Transpose": 0, "Concat": 0, "Tanh": 0}),
    ],
)
def test_fusions(shell, name, kernels):
    report = shell.json(
        "inspect", seeded.variant(name.split()[0], half="float16" in name).path(), "-p", "cuda"
    )
    on_device = [segment for segment in report["graph"]["segments"] if segment["provider"] == "cuda:0"]
    assert len(on_device) == 1
    found = Counter(kernel["name"] for segment in on_device for kernel in segment["kernels"])
    assert {kernel: found[kernel] for kernel in kernels} == kernels
    assert not [
        copy
        for segment in report["graph"]["segments"][:-1]
        for copy in segment["copies"]
        if copy["to"] == "cpu"
    ]


@pytest.mark.parametrize(
    ("file", "title"),
    [
        ("libcuda.so.1", "the NVIDIA driver"),
        ("libnvrtc.so.13", "NVRTC"),
        ("libcublasLt.so.13", "cuBLASLt"),
        ("libcudnn.so.9", "cuDNN"),
    ],
)
def test_a_library_that_does_not_load_is_named(shell, file, title):
    shell.file(file, "")
    assert f"{title} ({file}) cannot be loaded" in shell.error("bench", shell.model(MODEL), "-p", "cuda")


@pytest.mark.parametrize(
    ("provider", "settings", "message"),
    [
        (
            "cuda",
            {"DRIVER": 12040},
            "driver (libcuda.so.1) is too old: it offers version 12.4, and Keel needs 13.0",
        ),
        (
            "cuda",
            {"CUDNN": 90100},
            "cuDNN (libcudnn.so.9) is too old: it offers version 9.1, and Keel needs 9.12",
        ),
        ("cuda", {"DEVICES": 0}, "the NVIDIA driver finds no CUDA device"),
        ("cuda", {"CAPABILITY": 61}, "it has compute capability 6.1"),
        ("cuda", {"FAIL_LAUNCH": 1}, "cannot launch a kernel: injected failure"),
        ("cuda:device=2", {}, "there is no CUDA device 2: the driver finds 2"),
        ("cuda:tiles=3x3", {}, "must be one of auto, 64x32, "),
        ("cuda:precision=int8", {}, "must be model, tf32 or fp16"),
    ],
)
def test_a_failure_says_what_is_wrong(shell, provider, settings, message):
    shell.env = environment(**settings)
    assert message in shell.error("bench", shell.model(MODEL), "-p", provider)


def test_without_a_device_inspect_gives_the_claims_and_the_reason(shell):
    shell.env = environment(DEVICES=0)
    report = shell.output("inspect", shell.model(MODEL), "-p", "cuda")
    assert "cuda:0" in report
    assert "finds no CUDA device" in report


def test_the_shipped_deployment_runs(shell):
    image = ROOT / "configs" / "digits" / "seven.npy"
    assert "digit: int64[1]\n  7\n" in shell.output("run", ROOT / "configs" / "cuda.yaml", "-i", image)


def test_a_custom_cuda_kernel_joins_the_providers_segment(shell):
    nodes = "a = Abs(x) b = ai.keel.Polynomial<coefficients = [1.0, 2.0]>(a) y = Neg(b)"
    header = '<ir_version: 10, opset_import: ["" : 21, "ai.keel" : 1]>'
    model = shell.model(f"{header} graph (float[4] x) => (float[4] y) {{ {nodes} }}")
    segments = shell.json("inspect", model, "-p", "cuda")["graph"]["segments"]
    assert [(s["provider"], len(s["kernels"])) for s in segments if s["kernels"]] == [("cuda:0", 3)]

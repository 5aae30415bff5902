"""Merged and channels-last kernels against one kernel for each node, at sizes that leave partial bands."""

import json
import subprocess

import numpy as np
import pytest
from onnx import numpy_helper

from tests.cases import Case, check, parse
from tests.checkout import KEEL


class Net:
    """Writes a chain of nodes from `x`, in which each step reads the one before it."""

    def __init__(self, *shape, declared=None):
        self.random = np.random.default_rng(shape)
        self.x = self.random.normal(size=shape).astype(np.float32)
        self.declared = declared or ",".join(map(str, shape))
        self.last, self.channels = "x", shape[1]
        self.lines, self.weights, self.outputs = [], [], []

    def constant(self, value, dtype=np.float32):
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def then(self, operator, *others, source=None):
        inputs = ", ".join([source or self.last, *others])
        self.last = f"v{len(self.lines)}"
        self.lines.append(f"{self.last} = {operator}({inputs})")
        return self

    def conv(self, outputs, size=1, stride=1, group=1, dead=0, **window):
        rank = self.x.ndim - 2
        w = self.random.normal(size=(outputs, self.channels // group, *[size] * rank))
        w[:, :dead] *= 1e-9
        window = {"pads": [size // 2] * 2 * rank, "strides": [stride] * rank, "group": group, **window}
        attributes = ", ".join(f"{name}={value}" for name, value in window.items())
        self.channels = outputs
        bias = self.constant(self.random.normal(size=outputs))
        return self.then(f"Conv<{attributes}>", self.constant(w / np.sqrt(w[0].size)), bias)

    def depthwise(self, size=3, stride=1, **window):
        return self.conv(self.channels, size, stride, self.channels, **window)

    def silu(self):
        before = self.last
        return self.then("Sigmoid").then("Mul", before)

    def excite(self, pooling="GlobalAveragePool"):
        before, channels = self.last, self.channels
        return self.then(pooling).conv(5).then("Relu").conv(channels).then("Sigmoid").then("Mul", before)

    def standardize(self):
        before, mean = self.last, "ReduceMean<axes=[2]>"
        centred = self.then(mean).then("Sub", self.last, source=before).last
        self.then("Mul", centred).then(mean).then("Add", self.constant(1e-5)).then("Sqrt")
        return self.then("Div", self.last, source=centred)

    def per_channel(self, operator):
        return self.then(operator, *(self.constant(self.random.normal(size=self.channels)) for _ in range(2)))

    def shown(self):
        self.outputs.append(self.last)
        return self

    def model(self):
        outputs = ", ".join(f"float[] {name}" for name in [self.last, *self.outputs])
        model = parse(f"(float[{self.declared}] x) => ({outputs}) {{ {' '.join(self.lines)} }}", opset=17)
        model.graph.initializer.extend(self.weights)
        return model


def resized(mode):
    net = Net(2, 6, 9, 7).conv(19, 3)
    return net.then(f'Resize<mode="{mode}">', '""', net.constant([1, 1, 2, 1.5])).conv(8, 3)


def reflected():
    net = Net(1, 6, 9, 7).conv(19, 3)
    return net.then('Pad<mode="reflect">', net.constant([0, 0, 1, 2, 0, 0, 3, 0], np.int64)).conv(8, 3)


def far_from_zero():
    net = Net(1, 5, 33, 21).conv(19)
    return net.then("Add", net.constant(30)).per_channel("InstanceNormalization").conv(8)


def with_nan():
    net = Net(1, 70, 33, 29).conv(130).depthwise().conv(70)
    net.x[0, 3, 23, 7] = np.nan
    return net


# Each network, a kernel that it must have, and one that it must not.
NETS = {
    "residual": (
        Net(1, 24, 53, 45).conv(90).then("Relu").depthwise().then("Relu").conv(24).then("Add", "x"),
        "(direct + depthwise + direct)",
        "Add",
    ),
    "stem": (
        Net(2, 3, 131, 127).conv(27, 3, 2).then("HardSwish").depthwise().then("HardSwish").conv(13),
        "+ depthwise + direct)",
        "ToChannelsLast",
    ),
    "stride": (Net(3, 9, 61, 50).conv(75).silu().depthwise(5, 2).conv(21), "+ depthwise +", "(direct)"),
    "dilation": (
        Net(1, 9, 67, 50).conv(75).depthwise(dilations=[2, 3], pads=[9, 0, 7, 4]).then("Tanh").conv(21),
        "+ depthwise +",
        "(direct)",
    ),
    "few channels": (Net(1, 7, 211, 139).depthwise().then("Relu").conv(5), "(depthwise + direct)", "Relu"),
    "dead channels": (
        Net(1, 70, 33, 29).conv(130, dead=3).then("Relu").depthwise().conv(70, dead=7),
        "(paired + depthwise + paired)",
        "(direct)",
    ),
    "nan": (with_nan(), "(paired + depthwise + paired)", "(direct)"),
    "an inner value is an output": (
        Net(1, 24, 53, 45).conv(90).shown().depthwise().shown().conv(24),
        "(depthwise)",
        "+ depthwise",
    ),
    "excite, scaling weights": (
        Net(2, 9, 61, 50).conv(75).silu().depthwise(3, 2).silu().excite().conv(21),
        "(direct + depthwise + mean)",
        "Mul",
    ),
    "excite, scaling inputs": (
        Net(3, 37, 5, 4).depthwise(5).excite("ReduceMean<axes=[2,3]>").conv(37).then("Add", "x"),
        "(depthwise + mean)",
        "Mul",
    ),
    "excite, paired": (Net(2, 131, 9, 8).depthwise().excite().conv(70, dead=2), "(paired)", "Mul"),
    "a gated value is an output": (Net(1, 37, 9, 8).depthwise().excite().shown().conv(9), "Mul", "Pool"),
    "instance norm": (far_from_zero(), "InstanceNormalization (channels-last)", "LayerNormalization"),
    "spelled out": (Net(2, 6, 777).conv(19, 3).standardize().conv(8, 3), "(channels-last)", "LayerNorm"),
    "spelled out, alone": (Net(2, 6, 77).standardize().conv(16, 3), "LayerNormalization", "InstanceNorm"),
    "nearest": (resized("nearest"), "Resize", "Transpose"),
    "linear": (resized("linear"), "Resize", "Transpose"),
    "pad": (reflected(), "Pad", "Transpose"),
}
PAIRED = {"KEEL_CPU_PAIRED": "on"}


@pytest.fixture(scope="module")
def unfused(tmp_path_factory):
    def run(model, feeds):
        folder = tmp_path_factory.mktemp("unfused")
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        np.save(folder / "x.npy", feeds["x"])
        command = [KEEL, "run", "model.onnx", "-i", "x.npy", "-o", ".", "--no-fusion"]
        subprocess.run(command, cwd=folder, env={"KEEL_CPU_PAIRED": "off"}, check=True, capture_output=True)
        return [np.load(path) for path in sorted(folder.glob("output_*.npy"))]

    return run


@pytest.fixture(scope="module")
def cases(unfused):
    models = {name: (net.model(), net.x) for name, (net, _, _) in NETS.items()}
    return [
        Case(name, model, [x], unfused(model, {"x": x}), 1e-5, 2e-5) for name, (model, x) in models.items()
    ]


@pytest.mark.parametrize(("isa", "threads"), [("avx512", 1), ("avx512", 2), ("avx2", 3), ("baseline", 2)])
def test_results_equal_the_unfused(tmp_path, cases, isa, threads):
    check(tmp_path, cases, "--threads", str(threads), env={"KEEL_CPU_ISA": isa, **PAIRED})


def test_one_merged_kernel_serves_every_size(tmp_path, unfused):
    net = Net(1, 16, 30, 30, declared="n,16,h,w").conv(32).depthwise(5, 2).conv(16)
    net.conv(32).depthwise().excite().conv(8)
    sizes = [(1, 1, 1), (3, 2, 9), (2, 301, 3), (1, 3, 2100), (0, 4, 4)]
    more = [[net.random.normal(size=(n, 16, h, w)).astype(np.float32)] for n, h, w in sizes]
    check(tmp_path, [Case("sizes", net.model(), [net.x], unfused, 1e-5, 2e-5, more=more)], "--threads", "2")


@pytest.mark.parametrize("name", NETS)
def test_the_kernels_are_merged(shell, name):
    net, present, absent = NETS[name]
    shell.env.update(PAIRED)
    report = json.loads(shell.output("inspect", shell.model(net.model()), "--threads", "2", "--json"))
    kernels = [kernel["name"] for part in report["graph"]["segments"] for kernel in part["kernels"]]
    assert any(present in kernel for kernel in kernels), kernels
    assert not any(absent in kernel for kernel in kernels), kernels
    assert kernels.count("FromChannelsLast") == 1 + len(net.outputs), kernels

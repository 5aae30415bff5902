"""The installed wheel. It borrows the test environment's packages, so that nothing is downloaded."""

import os
import shlex
import sys

import pytest

# It reads YAML and fails once, since streams and exceptions are what two copies of libstdc++ break.
PROGRAM = """
import importlib, sys
for name in sys.argv[1:]:
    importlib.import_module(name)
import importlib.metadata, keel, numpy
assert keel.__file__.startswith(sys.prefix)
assert keel.__version__ == importlib.metadata.version("keel-runtime")
feed = {"image": numpy.load("configs/digits/seven.npy")}
session = keel.InferenceSession("configs/quickstart.yaml", providers=["sim"])
print(*session.run(["digit"], feed))
try:
    session.run(None, {})
except keel.InvalidArgument:
    print("refused")
if "onnxruntime" in sys.argv:
    print(*sys.modules["onnxruntime"].InferenceSession("configs/digits/digits.onnx").run(["digit"], feed))
if "onnx" in sys.argv:
    sys.modules["onnx"].checker.check_model("configs/digits/digits.onnx", full_check=True)
"""


@pytest.fixture(scope="module")
def venv(package, home, call):
    folder = home / "venv"
    call(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", folder)
    call(folder / "bin" / "python", "-m", "pip", "install", "--no-index", package("keel_runtime-*.whl"))
    return folder


def test_it_needs_nothing_outside(venv, check_self_contained):
    [prefix] = venv.glob("lib/*/site-packages/keel")
    check_self_contained(prefix)
    for file in "py.typed", "_native.pyi", "share/licenses/keel/nanobind/LICENSE":
        assert (prefix / file).is_file()


@pytest.mark.parametrize("order", ["keel onnx onnxruntime torch", "torch onnx onnxruntime keel"])
def test_it_imports_beside_its_neighbours(venv, call, order):
    assert call(venv / "bin" / "python", "-c", PROGRAM, *order.split()).split() == ["[7]", "refused", "[7]"]


def test_it_loads_after_the_systems_libstdcxx(venv, call):
    library = call(*shlex.split(os.environ.get("CXX", "c++")), "-print-file-name=libstdc++.so").strip()
    assert call(venv / "bin" / "python", "-c", PROGRAM, LD_PRELOAD=library).split() == ["[7]", "refused"]


def test_it_installs_the_command(venv, call):
    output = call(
        venv / "bin" / "keel", "run", "configs/quickstart.yaml", "-i", "image=configs/digits/seven.npy"
    )
    assert "digit: int64[1]\n  7\n" in output


def test_the_command_serves(venv, check_serves):
    check_serves(venv / "bin" / "keel")

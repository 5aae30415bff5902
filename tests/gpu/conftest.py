import os

import pytest

from tests.checkout import ROOT
from tests.gpu.api import KeelError, Runtime


@pytest.fixture(scope="session", autouse=True)
def device(keel):
    """The provider under test. It must start if KEEL_TEST_DEVICE names it, and may be skipped otherwise."""
    name = os.environ.get("KEEL_TEST_DEVICE", "cuda")
    try:
        Runtime.on(name)
    except KeelError as error:
        if "KEEL_TEST_DEVICE" in os.environ:
            pytest.exit(str(error), returncode=1)
        pytest.skip(f"needs a GPU: {error}")
    return name


@pytest.fixture(scope="session")
def space(device):
    return f"{device}:0"


@pytest.fixture
def cuda(device):
    if device != "cuda":
        pytest.skip("only for cuda")


@pytest.fixture
def hardware(cuda):
    """For what NVIDIA's runtime must run, which the stand-in of tests/plugins/cuda cannot serve."""
    if "KEEL_STAND_IN" in os.environ:
        pytest.skip("needs a GPU")


@pytest.fixture
def hopper(cuda):
    """For what is about compute capability 9.0's kernels. Any GPU must pass it too."""
    if "KEEL_STAND_IN" in os.environ and os.environ.get("KEEL_STAND_IN_CAPABILITY") != "90":
        pytest.skip("the stand-in is not simulating Hopper")


@pytest.fixture(scope="session")
def node_folders(request):
    """A bundle carries its own, since newer onnx packages have none."""
    carried = ROOT / "node_tests"
    folders = sorted((carried if carried.exists() else request.getfixturevalue("node_tests")).glob("test_*"))
    assert folders, "there are no node tests"
    return folders

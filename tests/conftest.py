from pathlib import Path

import onnx
import pytest

from tests.checkout import KEEL, STAGE
from tests.command import Shell


@pytest.fixture(scope="session")
def keel():
    """The path of the built command."""
    if not KEEL.exists():
        pytest.fail(f"{KEEL} is missing: run ./dev build", pytrace=False)
    return KEEL


@pytest.fixture(scope="session")
def installed():
    """The folder of an installed Keel: what the archive holds."""
    if not STAGE.exists():
        pytest.fail(f"{STAGE} is missing: run ./dev build stage", pytrace=False)
    return STAGE


@pytest.fixture(scope="session")
def node_tests():
    """The folder of ONNX's node tests, in the installed onnx package."""
    folder = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
    if not folder.is_dir():
        pytest.fail(f"onnx {onnx.__version__} ships no node tests: see environment-test.yml", pytrace=False)
    return folder


@pytest.fixture
def shell(keel, tmp_path):
    """Calls the command in the test's own folder."""
    return Shell(tmp_path)

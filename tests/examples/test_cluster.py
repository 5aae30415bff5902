"""What of examples/cluster can run on one machine."""

import os
import subprocess
import tempfile

import numpy as np
import onnx
import pytest

from tests.cases import onnx_runtime
from tests.checkout import CACHE, PYTHON_PATH, ROOT
from tests.models import packages

EXAMPLES = ROOT / "examples" / "cluster"
DIGITS = ROOT / "configs" / "digits" / "digits.onnx"
# Only loopback, and no process outlives the first.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
ISOLATED += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]


def test_the_images_deployment_loads(shell):
    shell.env.update(MODEL_NAME="digits", MODEL_PATH=str(DIGITS))
    assert shell.output("serve", EXAMPLES / "deployment.yaml", "--check").startswith("digits on cpu")


@pytest.mark.slow
def test_ray_spreads_a_batch_job_over_two_workers(tmp_path):
    try:
        subprocess.run([*ISOLATED, "true"], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        pytest.skip(f"Ray runs only in a network namespace of its own, which cannot be had: {error}")
    python = packages.interpreter(CACHE / "ray", ["ray[data]==2.61.*"])
    images = np.random.default_rng(0).random((12_000, 1, 8, 8), np.float32)
    np.save(tmp_path / "images.npy", images)
    with tempfile.TemporaryDirectory() as sockets:  # whose paths must be short
        settings = {
            "PYTHONPATH": str(PYTHON_PATH),
            "PYTHONDONTWRITEBYTECODE": "",  # each of Ray's many processes would compile it anew
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_TMPDIR": sockets,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # use 127.0.0.1, and look for no route outside
            "RAY_worker_niceness": "0",  # at the default of 15, they starve on a busy machine
            "RAY_DATA_PARQUET_BIN_PACKING_BYTES": "1000000",  # or all the files make one block
            "RAY_DATA_DEFAULT_WAIT_FOR_MIN_ACTORS_S": "120",  # or the first to start may do everything
        }
        script = ROOT / "tests" / "examples" / "ray_cluster.py"
        arguments = [
            EXAMPLES / "ray_batch.py",
            ROOT / "configs" / "quickstart.yaml",
            "images.npy",
            "result.npz",
        ]
        subprocess.run(
            [*ISOLATED, python, script, *arguments],
            cwd=tmp_path,
            env=os.environ | settings,
            check=True,
            timeout=600,
        )
    result = np.load(tmp_path / "result.npz")
    _, probabilities = onnx_runtime(onnx.load(DIGITS), {"image": images})
    assert sorted(result["id"]) == list(range(len(images)))
    np.testing.assert_array_equal(result["digit"], result["probabilities"].argmax(axis=1))
    np.testing.assert_allclose(result["probabilities"], probabilities[result["id"]], rtol=1e-3, atol=1e-7)
    assert len(set(result["node"])) == 2

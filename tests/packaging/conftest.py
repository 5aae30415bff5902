import os
import shutil
import subprocess

import numpy as np
import pytest

from tests.checkout import ROOT
from tests.serving import Server


@pytest.fixture(scope="session")
def package():
    """The file in dist/ that matches a pattern."""

    def find(pattern):
        files = list((ROOT / "dist").glob(pattern))
        if len(files) != 1:
            pytest.fail(f"dist/ must have one {pattern}: run ./dev package", pytrace=False)
        return files[0]

    return find


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """A user's folder, which has a copy of configs/."""
    folder = tmp_path_factory.mktemp("home")
    shutil.copytree(ROOT / "configs", folder / "configs")
    return folder


@pytest.fixture(scope="session")
def call(home):
    """Runs a program in `home`, with no setting that leads to the checkout's libraries."""
    inherited = {name: os.environ[name] for name in ("PATH", "CC", "CXX") if name in os.environ}

    def run(*command, **variables):
        env = inherited | {"ORT_DISABLE_TELEMETRY": "1"} | variables
        result = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="session")
def check_serves(home):
    """Checks a `keel` command's server. Its errors are exceptions, which cross from library to library."""

    def check(keel):
        with Server(home / "configs" / "quickstart.yaml", keel=keel, env={}) as server:
            image = np.load(home / "configs" / "digits" / "seven.npy")
            assert server.infer("digits", {"image": image}).outputs()["digit"] == [7]
            assert "'image'" in server.infer("digits", {}).error(400)
            assert server.metric("keel_requests_total") == 2

    return check


@pytest.fixture(scope="session")
def check_self_contained(call):
    """Checks that a package would work without the checkout, and that it credits what it carries."""

    def check(prefix):
        binaries = [prefix / "bin" / "keel", *prefix.rglob("*.so*")]
        entries = call("readelf", "--dynamic", *binaries).splitlines()
        folders = {
            f for line in entries if "PATH)" in line for f in line.split("[")[1].rstrip("]").split(":")
        }
        assert folders
        assert all(folder.startswith("$ORIGIN") for folder in folders), folders

        # CUDA's libraries are the user's to provide.
        loaded = call("ldd", *(file for file in binaries if "cuda" not in file.name)).splitlines()
        outside = {
            line.split(".so")[0].strip() for line in loaded if "=>" in line and str(prefix) not in line
        }
        assert outside <= {"libc", "libm", "libdl", "librt", "libpthread", "libgcc_s"}

        exported = call("nm", "--dynamic", "--defined-only", *prefix.glob("lib/keel/bundled/*")).splitlines()
        cpp_names = [line.split()[-1].split("@")[0] for line in exported if " _Z" in line]
        assert cpp_names
        assert all(name.endswith(".keel") for name in cpp_names)

        licences = prefix / "share" / "licenses" / "keel"
        for name in "libonnx", "libprotobuf", "libabseil", "libhwy", "libstdcxx", "libboost-headers":
            assert name in (licences / "THIRD_PARTY").read_text()
            assert list((licences / name).iterdir())

        built = {file.name for file in (ROOT / "build" / "lib" / "keel").glob("*.so")}
        assert {file.name for file in prefix.glob("lib/keel/*.so")} == built

    return check

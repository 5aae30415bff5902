"""The host and the template, cross-compiled with MinGW, run under Wine."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.checkout import ENVIRONMENTS, ROOT

BUILD = ROOT / "build" / "windows"
MISSING = [tool for tool in ("x86_64-w64-mingw32-g++-posix", "wine") if not shutil.which(tool)]
pytestmark = pytest.mark.skipif(
    bool(MISSING), reason=f"Windows is not tested without {' and '.join(MISSING)}: run ./dev test-windows"
)


def call(*command, **settings):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The template's DLLs and the model, under a name that no ANSI code page has."""
    source = Path(__file__).parent
    headers = f"-DKEEL_LIBRARY_HEADERS={ENVIRONMENTS / 'build' / 'include'}"
    call("cmake", "-S", source, "-B", BUILD, "-G", "Ninja", "--toolchain", source / "mingw.cmake", headers)
    call("cmake", "--build", BUILD, "--parallel", str(len(os.sched_getaffinity(0))))
    folder = tmp_path_factory.mktemp("windows") / "Kiel 竜骨 é"
    shutil.copytree(BUILD / "template" / "plugins", folder)
    np.float32([1, 2, 3, 4]).tofile(folder / "model")
    shutil.copy(BUILD / "libkeel.dll", folder / "libkeel_other.dll")
    shutil.copy(BUILD / "needy" / "libkeel_needy.dll", folder)
    (folder / "libkeel_text.dll").write_text("This is no library.")
    return folder


@pytest.fixture(scope="module")
def client(folder):
    # Without the overrides, a new prefix offers to download Mono and Gecko, and adds to the user's menus.
    env = os.environ | {"WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=", "WINEDEBUG": "-all"}
    prefix = folder.parent / "wine"
    prefix.mkdir()
    env |= {"WINEPREFIX": str(prefix), "LC_ALL": "C.UTF-8"}

    def control(*command):
        # Wine's services outlive the command, and would keep a pipe open.
        silent = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        subprocess.run(command, env=env, timeout=300, check=True, **silent)

    def run(*providers, plugin_path=folder, **variables):
        lines = "\n".join([on_windows(folder / "model"), on_windows(plugin_path), *providers])
        return call("wine", BUILD / "client.exe", input=lines, env=env | variables, timeout=300)

    control("wineserver", "--persistent=60")
    control("wine", "wineboot", "--init")
    yield run
    control("wineserver", "--kill")
    control("wineserver", "--wait")
    shutil.rmtree(prefix)


RIGHT = "y: 20 0 50 40 10 20 30 0\nconcurrent runs that agree: 12\nthe device holds memory: 1"


def test_the_template_gives_the_right_result(client):
    assert client("sample", "sample_ops") == RIGHT


def test_plugins_are_found_by_path_and_by_the_variable(client, folder):
    by_path = on_windows(folder / "libkeel_sample.dll") + ":memory_limit=8MiB"
    variable = f"C:\\nowhere;{on_windows(folder)}"
    assert client(by_path, "sample_ops", plugin_path=BUILD, KEEL_PLUGIN_PATH=variable) == RIGHT


def test_a_plugin_finds_the_dll_beside_it(client):
    assert client(on_windows(BUILD / "needy" / "libkeel_needy.dll"), "sample_ops") == RIGHT


@pytest.mark.parametrize(
    ("provider", "parts"),
    [
        ("absent", ["there is no libkeel_absent.dll", "竜骨"]),
        ("other", ["竜骨 é\\libkeel_other.dll", "it is not a Keel plugin"]),
        ("needy", ["libkeel_needy.dll: a DLL that it needs is missing"]),
        ("text", ["cannot load the plugin", "libkeel_text.dll", "is not a DLL"]),
        ("sample:colour=red", ["it has no options"]),
        ("sample_ops:colour=red", ["colour"]),
        ("sample_ops", ["(Add) has no provider. sample_ops: unknown operator."]),
    ],
)
def test_a_failure_is_a_message(client, provider, parts):
    message = client(provider)
    assert all(part in message for part in parts), message

"""The unpacked archive, as a user of the command, of C and of C++ meets it."""

import json
import os
import shlex

import pytest

from tests.checkout import ROOT

DIGITS = "configs/digits/digits.onnx"


@pytest.fixture(scope="module")
def prefix(package, home, call):
    archive = package("keel-*.tar.gz")
    call("tar", "--extract", "--file", archive)
    return (home / archive.name.removesuffix(".tar.gz")).rename(home / "moved here")


def test_it_needs_nothing_outside(prefix, check_self_contained):
    check_self_contained(prefix)
    for file in [*prefix.glob("lib/cmake/Keel/*"), *prefix.glob("lib/pkgconfig/*")]:
        assert str(ROOT) not in file.read_text()


@pytest.mark.parametrize("provider", ["cpu", "sim"])
def test_the_command_runs_through_a_link(prefix, call, tmp_path, provider):
    (tmp_path / "keel").symlink_to(prefix / "bin" / "keel")
    arguments = "configs/quickstart.yaml", "-i", "image=configs/digits/seven.npy", "-p", provider
    assert "digit: int64[1]\n  7\n" in call(tmp_path / "keel", "run", *arguments)


def test_it_serves(prefix, check_serves):
    check_serves(prefix / "bin" / "keel")


def test_cmake_builds_programs_and_a_plugin(prefix, call, tmp_path):
    source = ROOT / "tests" / "packaging" / "consumer"
    call("cmake", "-S", source, "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", tmp_path)
    assert call(tmp_path / "run", DIGITS) == "it is a 7\n"
    assert call(tmp_path / "native_ops") == "on sim:0: 33 at 2, 22 at 1\n"
    report = json.loads(call(prefix / "bin" / "keel", "plugins", "--json", KEEL_PLUGIN_PATH=str(tmp_path)))
    [plugin] = [plugin for plugin in report["plugins"] if plugin.get("version") == "outside"]
    assert plugin["operators"] == ["ai.keel::Polynomial"]


def test_pkg_config_builds_a_c_program(prefix, call, tmp_path):
    search = {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
    call("pkg-config", "--validate", "keel-plugin-sdk", **search)
    flags = shlex.split(call("pkg-config", "--cflags", "--libs", "keel", **search))
    compiler = shlex.split(os.environ.get("CC", "cc"))
    call(*compiler, ROOT / "examples" / "run.c", *flags, f"-Wl,-rpath,{prefix}/lib", "-o", tmp_path / "run")
    assert call(tmp_path / "run", DIGITS) == "it is a 7\n"

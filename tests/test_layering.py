"""Dependencies point one way, as the built files show."""

import re
import subprocess

import pytest

from tests.checkout import KEEL

LIB = KEEL.parent.parent / "lib"


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def needed(path):
    return re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", path))


def symbols(path, which):
    return [line.split()[-1] for line in output_of("nm", "--dynamic", which, path).splitlines()]


@pytest.mark.parametrize("name", sorted({"libkeel_cpu.so", *(path.name for path in LIB.glob("keel/*.so"))}))
def test_a_plugin_exports_one_symbol_and_needs_nothing_of_the_host(name):
    plugin = LIB / "keel" / name
    assert symbols(plugin, "--defined-only") == ["keel_plugin_entry"]
    assert not [symbol for symbol in symbols(plugin, "--undefined-only") if "keel" in symbol]
    assert not [library for library in needed(plugin) if re.search("keel|protobuf|onnx|absl", library)]


def test_the_host_exports_only_the_c_api_and_links_no_simd_or_gpu_library():
    assert all(symbol.startswith("keel_") for symbol in symbols(LIB / "libkeel.so", "--defined-only"))
    assert not [
        library
        for library in needed(LIB / "libkeel.so")
        if re.search("hwy|cud|cublas|nv|onnxruntime", library)
    ]


def test_the_command_is_a_client_of_the_public_api():
    assert "libkeel.so" in needed(KEEL)
    assert not [library for library in needed(KEEL) if re.search("protobuf|onnx|yaml", library)]


def test_only_the_server_needs_its_libraries():
    assert not [
        name for name in needed(KEEL) + needed(LIB / "libkeel.so") if re.search("boost|prometheus", name)
    ]
    assert not [name for name in needed(LIB / "libkeel-server.so") if re.search("protobuf|onnx|yaml", name)]


def test_no_library_is_looked_for_in_the_working_directory():
    for path in KEEL, *LIB.glob("*.so"), *LIB.glob("keel/*.so"):
        for folders in re.findall(r"\(R\w*PATH\).*\[(.*)\]", output_of("readelf", "--dynamic", path)):
            assert all(folder.startswith(("/", "$ORIGIN")) for folder in folders.split(":")), path

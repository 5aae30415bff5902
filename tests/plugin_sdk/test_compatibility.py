"""Plugins of other versions, and files that are none. The toy is built from the headers of ABI 1.0."""

import shutil

import numpy as np
import pytest

from tests.plugin_sdk.toy import NEEDY, NO_PLUGIN, TOY

MODEL = "(float[3] x) => (float[3] y) { r = Relu(x) y = Add(r, x) }"


def run(shell, *arguments):
    x = shell.array("x.npy", np.array([-1, 0, 2], np.float32))
    shell.call("run", shell.model(MODEL), "-i", x, "-o", "out", "--no-fallback", *arguments)
    return np.load(shell.folder / "out" / "output_0.npy").tolist()


@pytest.mark.parametrize("tables", ["as in 1.0", "shorter", "longer"])
def test_a_plugin_of_another_minor_version_runs_and_passes_the_kit(shell, tables):
    shell.env["TOY_QUIRK"] = tables
    assert run(shell, "-p", TOY) == [-1, 0, 4]
    assert "passed: 0 findings" in shell.output("check-plugin", TOY, "--case", "Relu,Add,pattern.loop")
    [toy] = [p for p in shell.json("plugins", "--plugin-path", TOY.parent)["plugins"] if p["name"] == "toy"]
    assert ("Add" in toy["operators"]) == (tables != "shorter")


@pytest.mark.parametrize(
    ("source", "quirk", "cause"),
    [
        (TOY, "next_major", "it was built for version 2 of the plugin ABI, but this host has version 1"),
        (TOY, "no_table", "keel_plugin_entry gave no table for version 1."),
        (TOY, "no_size", "its table's size is 0"),
        (NEEDY, "", "libkeel_absent.so: cannot open shared object file"),
        (NO_PLUGIN, "", "it is not a Keel plugin: it does not export keel_plugin_entry"),
        (__file__, "", "invalid ELF header"),
    ],
)
def test_a_file_that_does_not_load_is_named_with_the_cause_and_stops_no_other(shell, source, quirk, cause):
    file = shutil.copy(source, shell.folder / "libkeel_bad.so")
    shell.env |= {"TOY_QUIRK": quirk, "KEEL_PLUGIN_PATH": str(shell.folder)}
    errors = {plugin["name"]: plugin.get("error") for plugin in shell.json("plugins")["plugins"]}
    messages = [
        errors["bad"],
        shell.error("inspect", shell.model(MODEL), "-p", "bad"),
        shell.output("check-plugin", file, status=1),
    ]
    for message in messages:
        assert f"cannot load the plugin {file}: " in message
        assert cause in message
        assert "boost" not in message
    assert errors["cpu"] is None
    assert errors["sim"] is None
    assert run(shell, "-p", "sim") == [-1, 0, 4]


@pytest.mark.parametrize(
    ("quirk", "cause"),
    [
        ("provider_without_size", "set it to sizeof(keel_provider)"),
        ("allocator_without_size", "set it to sizeof(keel_raw_allocator)"),
        ("transfer_without_size", "set it to sizeof(keel_data_transfer)"),
        ("streams_without_size", "set it to sizeof(keel_streams)"),
        ("kernel_without_size", "set it to sizeof(keel_kernel)"),
        ("keeps_provider", "create_provider did not set *provider"),
        # The last text before this failure is the refusal of Neg.
        ("fails_silently", "no reason was given (a plugin gives one with host->fail)"),
    ],
)
def test_what_an_author_forgets_is_named(shell, quirk, cause):
    shell.env["TOY_QUIRK"] = quirk
    model = shell.model("(float[3] x) => (float[3] y) { r = Relu(x) y = Neg(r) }")
    assert cause in shell.error("run", model, "-i", shell.array("x.npy", np.ones(3, np.float32)), "-p", TOY)


def test_a_provider_that_compiles_regions_needs_no_create_kernels(shell):
    shell.env["TOY_QUIRK"] = "only_compiles"
    assert run(shell, "-p", TOY) == [-1, 0, 4]

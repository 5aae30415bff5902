"""docs/writing-a-provider.md is true: its commands and changes work on an installed Keel."""

import os
import re
import subprocess

import onnx

from tests.checkout import ROOT


def apply(diff, folder):
    header, *lines = diff.splitlines(keepends=True)
    file = folder / header.removeprefix("--- ").strip()
    before, after = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert file.read_text().count(before) == 1, diff
    file.write_text(file.read_text().replace(before, after))


def test_from_an_empty_folder_to_a_passing_check(installed, tmp_path):
    """`sh` blocks run, `diff` blocks are applied, and each line of a `text` block is in the last output."""
    page = (ROOT / "docs" / "writing-a-provider.md").read_text()
    env = {name: os.environ[name] for name in ("PATH", "CC", "CXX") if name in os.environ}
    env |= {"KEEL": str(installed), "CFLAGS": "-Wall -Wextra -Wpedantic -Werror"}
    exports = output = transcript = ""
    for kind, block in re.findall(r"^```(\w*)\n(.*?)^```$", page, re.DOTALL | re.MULTILINE):
        if kind == "diff":
            apply(block, tmp_path)
        elif kind == "text":
            assert all(line in output for line in block.splitlines()), output
        elif kind == "sh":
            done = subprocess.run(
                ["sh", "-ec", exports + block], cwd=tmp_path, env=env, capture_output=True, text=True
            )
            output = done.stdout + done.stderr
            assert done.returncode == 0, output
            transcript += output
            exports += "".join(re.findall(r"^export .*\n", block, re.MULTILINE))
    assert transcript.count("passed: 0 findings") == 2, transcript
    assert "with no reference" not in transcript, transcript


def test_the_template_s_model_is_its_text():
    folder = ROOT / "plugin_sdk" / "template"
    assert onnx.load(folder / "model.onnx") == onnx.parser.parse_model((folder / "model.onnxtxt").read_text())

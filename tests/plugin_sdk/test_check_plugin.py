"""The conformance kit passes the bundled providers, and each check fails a plugin that deserves it."""

import re
from xml.etree import ElementTree

import pytest

from tests.plugin_sdk.toy import PLUGINS, TOY

QUIRKS = [
    ("no_device", "loading", "there is no toy"),
    ("exact_version", "versions", "must give any host of version 1.x its table"),
    ("echoes_version", "versions", "with its own version"),
    ("exact_size", "versions", "longer table of services"),
    ("matches_prefix", "versions", "keel.streams/10"),
    ("ignores_options", "versions", "takes the option 'unheard_of'"),
    ("claims_nothing", "claims", "it claims nothing"),
    ("refuses_empty", "claims", "it is empty"),
    ("crashes", "claims", "Add/itself float32: it crashed: Aborted"),
    ("exits", "claims", "it ended the process, with status 0"),
    ("overruns", "guards", "kernel 'Relu' wrote up to 4 bytes past the end of output 0"),
    ("underruns", "guards", "4 bytes before the start of output 0"),
    ("overruns_workspace", "guards", "1 bytes past the end of its workspace"),
    ("changes_input", "inputs", "kernel 'Relu' changed input 0"),
    ("no_tail", "poison", "left 8 of the 680 bytes of output 0 unwritten, from byte 672 on"),
    ("accumulates", "poison", "kernel 'Relu' reads bytes that it did not write"),
    ("wrong_add", "results", "output 'y' differs in 1 of"),
    ("longer_output", "results", "output 'y' is float32[2,17,6], not float32[2,17,5]"),
    ("drops_nan", "results", "with NaN and infinities"),
    ("keeps_shape", "shapes", "after other inputs"),
    ("two_passes", "aliases", "in place as may_overwrite allows"),
    ("aligned_only", "alignment", "one element past aligned addresses"),
    ("copies_words", "transfers", "3 bytes: after a copy from the host"),
    ("uploads_at_once", "streams", "copies of 64 bytes"),
    ("keeps_stream", "streams", "on the caller's stream"),
    ("forgets_frees", "statistics", "InUse"),
    ("leaks", "statistics", "InUse of toy:0 grew"),
    ("leaks_heap", "leaks", "bytes with each run"),
    ("leaks_kernel", "leaks", "bytes with each session"),
    ("shares_scratch", "concurrency", "beside other runs"),
    ("hides_failure", "allocations", "reports success"),
    ("mislabels_failure", "allocations", "another code than KEEL_OUT_OF_MEMORY"),
]
ALSO_FAILED = {"copies_words": ["streams"], "forgets_frees": ["allocations"]}
FEW = "--case", "Relu,Add,Add/itself"


def checks(report, verdict):
    return re.findall(rf"^{verdict}  (\w+)", report, re.MULTILINE)


def test_a_right_plugin_passes_every_check_and_each_check_has_a_quirk(shell):
    report = shell.output("check-plugin", TOY, "--type", "float32")
    assert set(checks(report, "PASS")) == set(checks(report, "[A-Z]{4}")) == {check for _, check, _ in QUIRKS}
    assert re.search(r"1 operator ran with no reference.*: com.example.Twice\n", report)
    assert re.search(r"1 operator that it lists ran in no case.*: com.example.Unused\n", report)


@pytest.mark.parametrize(("quirk", "check", "message"), QUIRKS)
def test_a_quirk_fails_its_own_check(shell, quirk, check, message):
    shell.env["TOY_QUIRK"] = quirk
    report = shell.output("check-plugin", TOY, *FEW, "--type", "float32", "--all", status=1)
    assert message in report
    assert checks(report, "FAIL") == [check, *ALSO_FAILED.get(quirk, [])]


def test_a_hang_is_a_finding(shell):
    shell.env["TOY_QUIRK"] = "hangs"
    report = shell.output(
        "check-plugin", TOY, "--case", "Relu", "--check", "claims", "--timeout", "2", status=1
    )
    assert "Relu float32: it hung: there was no answer in 2 s" in report


def test_junit_has_each_case_and_a_crash_hides_no_later_one(shell):
    shell.env["TOY_QUIRK"] = "crashes"
    shell.call("check-plugin", TOY, "--case", "Add/itself,com*", "-j", "1", "--junit", "report.xml", status=1)
    claims = ElementTree.parse(shell.folder / "report.xml").find("testsuite[@name='claims']")
    outcomes = {case.get("name"): [child.tag for child in case] for case in claims}
    assert outcomes["Add/itself float32"] == ["failure"]
    assert outcomes["com.example.Twice/y=(a)[n,m] float32"] == []
    assert outcomes["com.example.Unused"] == ["skipped"]
    assert (claims.get("tests"), claims.get("failures")) == (str(len(outcomes)), "1")


@pytest.mark.parametrize(("same_as", "status"), [("Add(x, x)", 0), ("Mul(x, x)", 1)])
def test_an_authors_table_gives_a_custom_operator_a_reference(shell, same_as, status):
    shell.file("mine.txt", f"com.example.Twice | floats opset=3 | T[n,m] x | y = $(x)\n  | y = {same_as}\n")
    report = shell.output("check-plugin", TOY, "--cases", "mine.txt", "--case", "com.ex*", status=status)
    assert "no reference" not in report
    assert checks(report, "FAIL") == ["results"] * status


def test_an_authors_folders_are_cases(shell, node_tests):
    arguments = "check-plugin", TOY, "--cases", node_tests / "test_add", "--case", "test_add"
    assert re.search(r"PASS  results +1 ", shell.output(*arguments))
    shell.env["TOY_QUIRK"] = "wrong_add"
    assert "test_add: test_data_set_0: output 'sum' differs" in shell.output(*arguments, status=1)


def test_checks_can_be_picked_and_options_reach_the_provider(shell):
    arguments = "check-plugin", PLUGINS / "libkeel_sim.so", "--case", "Relu", "--check", "results"
    assert checks(shell.output(*arguments), "PASS") == ["loading", "claims", "results"]
    assert "it claims nothing" in shell.output(*arguments, "-O", "ops=Add", status=1)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["nothing.so"], 1, "there is no file nothing.so"),
        ([TOY, "--check", "gards"], 2, "there is no check 'gards'"),
        ([TOY, "--case", "Rulu"], 2, "no case is left"),
        ([TOY, "-O", "device"], 2, "KEY=VALUE"),
        ([TOY, "--cases", "bad.txt"], 1, "bad.txt:2: 'flots' is neither a type nor a flag"),
    ],
)
def test_mistakes(shell, arguments, status, message):
    shell.file("bad.txt", "# mine\nRelu | flots | T[n] x | y = Relu(x)")
    assert message in shell.error("check-plugin", *arguments, status=status)


def test_a_case_that_is_no_valid_model_is_not_passed_over(shell):
    shell.file("mine.txt", "mine | floats | T[n] x | y = Relu(x, x)")
    assert "valid for none" in shell.output(
        "check-plugin", TOY, "--cases", "mine.txt", "--case", "mine", status=1
    )


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("cpu", []),
        ("sim", ["-O", "lazy=true", "--type", "float32,int8"]),
        ("custom_ops", []),
        ("formats", []),
    ],
)
def test_a_bundled_provider_passes(shell, name, arguments):
    file = PLUGINS / f"libkeel_{name}.so"
    if name == "formats" and not file.exists():
        pytest.skip("formats was not built")
    report = shell.output("check-plugin", file, *arguments)
    assert "results" in checks(report, "PASS")

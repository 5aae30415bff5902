"""`keel run`: its arguments, the files that it reads and writes, and its summaries."""

import io
import json
import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.cases import node_model

ADD = "(float[N] a, float[N] b) => (float[N] sum) { sum = Add(a, b) }"
CUBE = np.arange(24).reshape(2, 3, 4)
NUMBER_TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def identity(shell, element_type):
    return shell.model(f"({element_type}[] x) => ({element_type}[] y) {{ y = Identity(x) }}")


def copier(shell, array):
    return shell.model(node_model("Identity", [array]))


@pytest.mark.parametrize(
    "array",
    [
        *(CUBE.astype(code) for code in NUMBER_TYPES),
        np.array(2.5, np.float32),
        np.zeros((2, 0), np.float32),
        np.array([["a", "naïve"], ["", "日本語🙂"]]),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_every_way_of_saving_an_array_reads_the_same(shell, array):
    array = array - 2j * array if array.dtype.kind == "c" else array
    swapped = array.astype(array.dtype.newbyteorder(">"))
    model = copier(shell, array)
    for contents in npy(array), npy(array.copy("F"), (2, 0)), npy(swapped), npy(swapped.copy("F"), (3, 0)):
        assert shell.call("run", model, "-i", shell.file("x.npy", contents), "-o", "out").stderr == ""
        np.testing.assert_array_equal(np.load(shell.folder / "out/output_0.npy"), array, strict=True)


def test_byte_strings_are_read_as_they_are(shell):
    shell.call(
        "run", identity(shell, "string"), "-i", shell.array("x.npy", np.array([b"ab", b"c"])), "-o", "."
    )
    assert np.load(shell.folder / "output_0.npy").tolist() == ["ab", "c"]


@pytest.mark.parametrize(
    ("saved", "declared", "wanted"), [("f8", "float", "f4"), ("i4", "int64", "i8"), ("i8", "int32", "i4")]
)
def test_numpys_default_types_are_converted_with_a_note(shell, saved, declared, wanted):
    array = np.array([-(2**31), 7], saved)
    done = shell.call("run", identity(shell, declared), "-i", shell.array("x.npy", array), "-o", ".")
    assert f"converted x.npy from {np.dtype(saved)} to {np.dtype(wanted)}" in done.stderr
    np.testing.assert_array_equal(np.load(shell.folder / "output_0.npy"), array.astype(wanted), strict=True)


@pytest.mark.parametrize(
    ("declared", "contents", "message"),
    [
        ("int32", npy(np.array([[1, 2**31]])), "[0,1] is 2147483648, which does not fit the model's int32"),
        ("float", npy(np.array([1e300])), "does not fit the model's float32"),
        ("float", npy(np.zeros(3, "f4"))[:-1], "needs 12 bytes of data, but it holds 11"),
        ("float", npy(np.zeros(3, "f4"))[:40], "header is damaged"),
        ("float", npy(np.zeros(3, "f4")).replace(b"(3,)", b"(-3)"), "header is damaged"),
        (
            "float",
            npy(np.zeros(3, "f4")).replace(b"3,), }" + b" " * 20, b"4294967296,4294967296), } "),
            "needs",
        ),
        ("float", npy(np.zeros(3, "f4,f4")), "structured array"),
        ("float", npy(np.zeros(3, "M8[s]")), "type 'M8[s]' is none of ONNX's"),
        ("string", npy(np.array(["a"], object)), "astype(str)"),
        ("float", b"1,2,3\n", "neither a .npy file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_fault(shell, declared, contents, message):
    error = shell.error("run", identity(shell, declared), "-i", shell.file("x.npy", contents))
    assert error.startswith("x.npy: ")
    assert message in error


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("-i a=v.npy -i bb=v.npy", 1, "'bb'"),
        ("-i a=v.npy", 1, "'b'"),
        ("-i a=v.npy -i b=ints.npy", 1, "int64[2]"),
        ("-i a=v.npy -i b=matrix.npy", 1, "float32[2,2]"),
        ("-i a=v.npy -i b=absent.npy", 1, "cannot read absent.npy: No such file"),
        ("-i a=v.npy -i b=.", 1, "cannot read .: Is a directory"),
        ("-i a=v.npy -i b=v.npy -p absent", 1, "'absent'"),
        ("-i v.npy", 2, "inputs are 'a', 'b'; say which, as in -i a=v.npy"),
        ("-i a=v.npy -i a=v.npy", 2, "input 'a' is given twice"),
        ("-i a=", 2, "name is missing"),
        ("--threads -1", 2, "--threads"),
        ("--threads many", 2, "--threads"),
        ("--model first", 2, "--model picks from a .yaml"),
        ("-p cpu:fast", 2, "KEY=VALUE"),
        ("--inptu x", 2, "--inptu"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(shell, arguments, status, message):
    shell.array("v.npy", np.ones(2, "f4"))
    shell.array("ints.npy", np.ones(2, "i8"))
    shell.array("matrix.npy", np.ones((2, 2), "f4"))
    assert message in shell.error("run", shell.model(ADD), "-o", "out", *arguments.split(), status=status)
    assert not (shell.folder / "out").exists()


def test_version_and_help(shell):
    assert re.fullmatch(r"keel \d+\.\d+\.\d+\n", shell.output("--version"))
    assert "--stats" in shell.output("run", "--help")
    assert "inspect" in shell.call(status=2).stderr
    assert "rnu" in shell.error("rnu", status=2)
    assert "MODEL is required" in shell.error("run", status=2)


def test_names_and_paths_may_hold_equals_signs(shell):
    model = shell.model('(float[1] "a=b") => (float[1] y) { y = Neg("a=b") }')
    file = shell.array("n=1.npy", np.ones(1, "f4"))
    for argument in file, f"a=b={file}":
        assert shell.output("run", "-i", argument, model) == "y: float32[1]\n  -1\n"


@pytest.mark.parametrize(
    ("array", "summary"),
    [
        (CUBE.astype("f2"), "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, ...\n  min 0, max 23 at [1,2,3], mean 11.5"),
        (np.array([np.nan, 1, -2], "f4"), "nan, 1, -2\n  min -2, max 1 at [1], mean -0.5, 1 NaN"),
        (np.array([2**53, 2**53 + 1]), "min 9007199254740992, max 9007199254740993 at [1]"),
        (np.array([True, False]), "true, false\n  1 of 2 true"),
        (np.array([1 - 2j], "c8"), "1-2j"),
        (np.array(["é\x1b[2J\n"]), r'"é\x1b[2J\n"'),
    ],
    ids=["long", "NaN", "large integers", "bool", "complex", "control characters"],
)
def test_summary(shell, array, summary):
    assert summary in shell.output("run", copier(shell, array), "-i", shell.array("x.npy", array))


def test_names_cannot_drive_the_terminal(shell):
    model = shell.model('(float[1] "x\x1b[1m") => (float[1] "y\x1b[2J") { "y\x1b[2J" = Neg("x\x1b[1m") }')
    assert r"y\x1b[2J" in shell.output("run", model, "-i", shell.array("x.npy", np.ones(1, "f4")))
    assert r"x\x1b[1m" in shell.error("run", model)
    assert "\x1b" not in shell.output("inspect", model) + shell.output("bench", model, "--seconds", "0")


@pytest.mark.parametrize(
    ("tensor", "shown"),
    [
        (helper.make_tensor("x", onnx.TensorProto.BFLOAT16, [2], [1.5, -2]), "1.5, -2"),
        (helper.make_tensor("x", onnx.TensorProto.INT4, [3], [-8, 7, 1]), "-8, 7, 1"),
        (onnx.TensorProto(data_type=onnx.TensorProto.STRING, dims=[1], string_data=[b"\xff"]), r'"\xff"'),
        (onnx.TensorProto(data_type=onnx.TensorProto.STRING, dims=[1], string_data=[b"a\0"]), r'"a\x00"'),
    ],
    ids=["bfloat16", "int4", "not UTF-8", "final zero"],
)
def test_what_numpy_cannot_hold_is_written_as_a_proto(shell, tensor, shown):
    file = shell.file("x.pb", tensor.SerializeToString())
    assert shown in shell.output("run", copier(shell, tensor), "-i", file, "-o", "out")
    written = onnx.load_tensor(shell.folder / "out/output_0.pb")
    assert (written.data_type, written.dims, written.string_data) == (
        tensor.data_type,
        tensor.dims,
        tensor.string_data,
    )
    if not tensor.string_data:
        assert numpy_helper.to_array(written).tolist() == numpy_helper.to_array(tensor).tolist()


def test_a_sequence_is_read_summarised_and_written(shell):
    model = shell.model("(seq(float[N]) x) => (seq(float[N]) y) { y = Identity(x) }")
    items = numpy_helper.from_list([np.ones(1, "f4"), np.zeros(0, "f4")])
    summary = shell.output("run", model, "-i", shell.file("x.pb", items.SerializeToString()), "-o", ".")
    assert summary == "y: sequence of 2 items\n  [0]: float32[1]\n    1\n  [1]: float32[0]\n"
    written = onnx.SequenceProto.FromString((shell.folder / "output_0.pb").read_bytes())
    assert [item.tolist() for item in numpy_helper.to_list(written)] == [[1], []]


def test_a_failure_to_write_leaves_no_file(shell):
    model = shell.model("(float[1] x) => (float[1] y, float[1] z) { y = Neg(x) z = Abs(x) }")
    (shell.folder / "out/output_1.npy").mkdir(parents=True)
    error = shell.error("run", model, "-i", shell.array("x.npy", np.ones(1, "f4")), "-o", "out")
    assert "cannot write out/output_1.npy" in error
    assert [path.name for path in (shell.folder / "out").iterdir()] == ["output_1.npy"]


def test_a_failure_to_write_leaves_a_linked_file_as_it_was(shell):
    model = shell.model("(float[1] x) => (float[1] y, float[1] z) { y = Neg(x) z = Abs(x) }")
    (shell.folder / "out/output_1.npy").mkdir(parents=True)
    (shell.folder / "out/output_0.npy").symlink_to(shell.folder / shell.file("kept", "as it was"))
    shell.error("run", model, "-i", shell.array("x.npy", np.ones(1, "f4")), "-o", "out")
    assert (shell.folder / "kept").read_text() == "as it was"


def test_paths_may_hold_spaces_and_accents(shell):
    model = shell.model("(float[1] x) => (float[1] y) { y = Neg(x) }", "mes modèles/né 1.onnx")
    shell.call("run", model, "-i", shell.array("entrée 1.npy", np.ones(1, "f4")), "-o", "résultats 日本")
    assert np.load(shell.folder / "résultats 日本/output_0.npy").tolist() == [-1]


def test_stats_count_allocations_and_copies(shell):
    vector = shell.array("v.npy", np.ones(1024, "f4"))
    shell.call(
        "run", shell.model(ADD), "-i", f"a={vector}", "-i", f"b={vector}", "-p", "sim", "--stats", "s.json"
    )
    stats = json.loads((shell.folder / "s.json").read_text())
    assert stats["allocators"]["cpu"]["Limit"] == -1
    assert stats["allocators"]["sim:0"]["MaxInUse"] >= 8192
    assert sorted(stats["transfers"], key=lambda transfer: transfer["from"]) == [
        {"from": "cpu", "to": "sim:0", "count": 2, "bytes": 8192},
        {"from": "sim:0", "to": "cpu", "count": 1, "bytes": 4096},
    ]


def test_json_escapes_what_a_terminal_would_act_on(shell):
    name = "é\x7f\x9b2J\u202e"
    model = shell.model(f'(float[1] x) => (float[1] "{name}") {{ ["{name}"] "{name}" = Neg(x) }}')
    shell.call("bench", model, "--seconds", "0", "--trace", "trace.json")
    for text in shell.output("inspect", model, "--json"), (shell.folder / "trace.json").read_text("utf-8"):
        assert r"é\u007f\u009b2J\u202e" in text
    assert shell.json("inspect", model)["outputs"][0]["name"] == name

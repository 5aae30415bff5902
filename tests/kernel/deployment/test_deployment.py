"""Deployment files, as the `keel` command reads them."""

import shutil

import pytest

from tests.checkout import KEEL, ROOT

NEG = "(float[1024] x) => (float[1024] y) { y = Neg(x) }"
MODELS = "models: [{path: neg.onnx}]\n"
EVERY_KEY = """\
plugin_paths: [plugins]  # café
threads: 4
fallback: true
providers:
  - name: sim
    options: {device: 1}
    memory_limit: 8GiB
  - cpu
models:
  - name: négatif
    path: neg.onnx
    batching: {max_size: 16, max_delay: 2ms}
server: {host: 127.0.0.1, port: 8000}
"""


@pytest.fixture
def deploy(shell):
    """Writes a deployment beside a model, away from the working directory."""
    shell.model(NEG, "site/neg.onnx")
    return lambda contents: shell.file("site/deploy.yaml", contents)


def providers(shell, file, *arguments):
    return shell.json("inspect", file, *arguments)["providers"]


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-be", "\n")],
)
def test_every_key_loads_however_the_file_was_saved(shell, deploy, encoding, newline):
    text = EVERY_KEY.replace("\n", newline)
    assert providers(shell, deploy(text.encode(encoding)), "--model", "négatif")[:2] == ["sim:1", "cpu"]
    mistaken = deploy(text.replace("memory_limit", "memory_limt").encode(encoding))
    message = "site/deploy.yaml:7:5: unknown key 'memory_limt'; did you mean 'memory_limit'?"
    assert shell.error("inspect", mistaken) == message


@pytest.mark.parametrize("file", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda file: file.name)
def test_shipped_files_load(shell, file):
    assert shell.json("plugins", file)["plugins"]


def test_a_model_overrides_the_file_and_the_command_line_both(shell, deploy):
    file = deploy("""
        providers: [sim]
        models:
          - {name: first, path: neg.onnx, providers: }
          - {name: second, path: neg.onnx, providers: ["sim:device=1"], threads: 1}
    """)
    assert providers(shell, file, "--model", "first")[0] == "sim:0"
    assert providers(shell, file, "--model", "second")[0] == "sim:1"
    assert providers(shell, file, "--model", "second", "-p", "cpu")[0] == "cpu"
    assert "several models; give --model one of 'first', 'second'" in shell.error("run", file, status=2)
    assert "no model 'third'" in shell.error("run", file, "--model", "third", status=2)


def test_fallback_and_memory_limit_take_effect(shell, deploy):
    file = deploy("""
        fallback: false
        providers: [{name: sim, options: {ops: Relu}}]
        models:
          - {name: strict, path: neg.onnx}
          - {name: lenient, path: neg.onnx, fallback: yes}
          - {name: small, path: neg.onnx, providers: [{name: sim, memory_limit: 1 KiB}]}
    """)
    assert "has no provider" in shell.error("bench", file, "--model", "strict")
    assert shell.json("bench", file, "--model", "lenient", "--seconds", "0")["runs"] == 1
    assert "limit" in shell.error("bench", file, "--model", "small")


def test_a_providers_path_is_relative_to_the_file(shell, deploy):
    shutil.copy(KEEL.parents[1] / "lib/keel/libkeel_sim.so", shell.folder / "site/device.so")
    assert providers(shell, deploy("providers: [./device.so]\n" + MODELS))[0] == "sim:0"


@pytest.mark.parametrize(
    ("name", "expanded"),
    [
        ("${SET}-${SET:-no}", "a b-a b"),
        ("${UNSET:-x: y}${EMPTY:-z}${EMPTY}", "x: yz"),
        ("$${SET} $5 ${TRICKY}", "${SET} $5 ${SET}"),
    ],
)
def test_variables_expand_once(shell, deploy, name, expanded):
    shell.env.update(SET="a b", EMPTY="", TRICKY="${SET}")
    file = deploy(f"threads: ${{UNSET:-2}}\nmodels: [{{name: '{name}', path: neg.onnx}}]")
    assert shell.output("bench", file, "--seconds", "0").startswith(f"{expanded} on cpu")


def test_anchors_and_merge_keys(shell, deploy):
    file = deploy("""
        x-base: &base {path: neg.onnx, providers: [cpu], <<: *base}
        x-device: &device {providers: [sim]}
        models:
          - {<<: *base, name: plain}
          - {<<: [*device, *base], name: earlier wins}
          - {<<: *device, name: own wins, path: neg.onnx, providers: ["sim:device=1"]}
    """)
    chosen = [providers(shell, file, "--model", name)[0] for name in ["plain", "earlier wins", "own wins"]]
    assert chosen == ["cpu", "sim:0", "sim:1"]


@pytest.mark.parametrize(
    ("contents", "place", "message"),
    [
        ("", "1:1", "the file is empty"),
        ("- cpu", "1:1", "the file must be a mapping of keys to values, not a list"),
        ("thread: 2", "1:1", "unknown key 'thread'; did you mean 'threads'?"),
        ("threads: 2\nthreads: 3", "2:1", "key 'threads' is repeated; it is first on line 1"),
        ("threads: 2.5", "1:10", "'threads' must be a whole number from 0 to 1024, not '2.5'"),
        ("threads: -1", "1:10", "from 0 to 1024"),
        ("threads:\nfallback: true", "1:1", "not empty"),
        ("fallback: maybe", "1:11", "must be true or false"),
        ("providers: cpu", "1:12", "'providers' must be a list"),
        ("providers: [[cpu]]", "1:13", "an item of 'providers' must be a single value"),
        ("providers: [{options: {}}]", "1:13", "the key 'name' is missing"),
        ("providers: [{name: cpu, memory_limit: 8 gigs}]", "1:39", "'8 gigs' is not a size"),
        ("providers: [{name: 'cpu:a=1', options: {a: 2}}]", "1:44", "'a' is set twice"),
        ("providers: [./absent.so]", "1:13", "there is no file"),
        ("plugin_paths: [neg.onnx]", "1:16", "is a file"),
        ("models: [neg.onnx]", "1:10", "write each model as"),
        ("models: [{name: a}]", "1:10", "the key 'path' is missing"),
        ("models: [{path: net.onnx}]", "1:17", "did you mean 'neg.onnx'?"),
        ("models: [{path: a\\neg.onnx}]", "1:17", "write / between folders"),
        ("models: [{path: .}]", "1:17", "is a folder"),
        ('models: [{path: "neg.onnx\\0"}]', "1:17", "must be a single value"),
        ("models: [{path: neg.onnx}, {path: neg.onnx}]", "1:35", "another model is named 'neg'"),
        ("models: [{path: neg.onnx, batching: {max_size: 0}}]", "1:48", "from 1 to"),
        ("models: [{path: neg.onnx, batching: {max_size: 2, max_delay: 5}}]", "1:62", "a duration like"),
        ("models: [{path: neg.onnx, warmup: [[1, 2]]}]", "1:36", "write each warm-up run as"),
        ("models: [{path: neg.onnx, warmup: [{x: 1xN}]}]", "1:40", "'x' must be a shape like [1, 16]"),
        ("server: {max_body_size: lots}", "1:25", "'lots' is not a size"),
        ("server: {request_timeout: 0s}", "1:27", "must be above 0"),
        ("server: {port: 65536}", "1:16", "from 0 to 65535"),
        ("threads: ${UNSET}", "1:10", "UNSET is not set; set it, or write ${UNSET:-default}"),
        ("threads: ${UNSET", "1:10", "lacks its closing"),
        ("threads: ${UNSET-2}", "1:10", "neither ${NAME} nor ${NAME:-default}"),
        ("server: {port: ${PORT}}", "1:17", "put quotes around"),
        ("threads: 2\n  fallback: true", "2:11", "check the indentation"),
        ("threads:\xa02\nfallback: true", "2:9", "line 1 has a no-break space"),
        ("threads: 2\rfallback: true", "1:20", "its lines end in CR alone"),
        ("```yaml\nthreads: 2\n```", "1:1", "remove any ```"),
        ("<<: 3", "1:5", "must be a mapping"),
        ("threads: *nothing", "1:10", "anchor is not defined"),
        ("threads: 2\n---\nthreads: 3", "3:1", "a second document"),
        ("{threads: 2},", "1:13", "a second document"),
    ],
)
def test_a_mistake_is_reported_with_its_place(shell, deploy, contents, place, message):
    error = shell.error("run", deploy(contents))
    assert error.startswith(f"site/deploy.yaml:{place}: ")
    assert message in error


def test_a_file_that_is_missing_or_has_no_models(shell, deploy):
    assert shell.error("run", "absent.yaml") == "cannot read absent.yaml: No such file or directory"
    assert "there are no models" in shell.error("run", deploy("threads: 2\n---\n"))

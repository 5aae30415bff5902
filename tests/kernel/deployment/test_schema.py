"""The JSON Schema that editors use accepts what the parser accepts, and nothing else."""

import copy
import json
import re
from functools import reduce
from operator import getitem

import jsonschema
import pytest
import yaml

import keel
from tests.checkout import ROOT

SCHEMA = json.loads((ROOT / "configs" / "deployment.schema.json").read_text(encoding="utf-8"))
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
OPTIONS = {
    "threads": 1,
    "fallback": True,
    "providers": [{"name": "cpu", "options": {"a": 1}, "memory_limit": 9}],
}
SERVING = {"workers": 1, "batching": {"max_size": 2, "max_delay": "1ms"}, "warmup": [{"x": [1]}]}
LIMITS = {"max_body_size": 9, "max_json_depth": 9, "max_queue_length": 9, "max_connections": 9}
EVERY_KEY = {
    "plugin_paths": ["plugins"],
    **OPTIONS,
    "models": [{"name": "m", "path": "m.onnx", **copy.deepcopy(OPTIONS), **SERVING}],
    "server": {"host": "localhost", "port": 1, **LIMITS, "request_timeout": "1s", "idle_timeout": "1s"},
}
MAPPINGS = {
    (): SCHEMA,
    ("providers", 0): SCHEMA["$defs"]["provider"],
    ("models", 0): SCHEMA["$defs"]["model"],
    ("models", 0, "batching"): SCHEMA["$defs"]["batching"],
    ("server",): SCHEMA["$defs"]["server"],
}
NUMBERS = [-1, 0, 1, 3, 4, 256, 257, 1024, 1025, 65535, 65536, 2**31 - 1, 2**31, 1.5]
TEXTS = [
    "",
    "word",
    "yes",
    "8",
    "8GiB",
    "8 GB",
    "8 gigs",
    "2ms",
    "2 MS",
    "5 µs",
    "2min",
    "2 weeks",
    "1x16",
    "1x",
]
OTHERS = [None, True, [], [[]], ["a"], {}, {"x-note": 1}, {"unknown": []}]


def places(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def with_value(path, value):
    document = copy.deepcopy(EVERY_KEY)
    reduce(getitem, path[:-1], document)[path[-1]] = value
    return document


@pytest.fixture
def complaint(shell):
    """What the parser has against a document, if anything."""
    shell.file("m.onnx", "")

    def read(document):
        try:
            keel._native.load_deployment(str(shell.folder / shell.file("deploy.yaml", json.dumps(document))))
        except keel.Error as error:
            return str(error)
        return None

    return read


def test_it_is_a_schema_and_the_shipped_files_follow_it():
    VALIDATOR.check_schema(SCHEMA)
    files = [*ROOT.glob("configs/*.yaml"), ROOT / "examples" / "cluster" / "deployment.yaml"]
    for document in [EVERY_KEY, *(yaml.safe_load(file.read_bytes()) for file in files)]:
        VALIDATOR.validate(document)


@pytest.mark.parametrize("path", MAPPINGS, ids=str)
def test_both_know_and_require_the_same_keys(complaint, path):
    keys = set(MAPPINGS[path]["properties"])
    assert set(reduce(getitem, path, EVERY_KEY)) == keys
    listed = complaint(with_value((*path, "?" * 20), 1)).split("expected one of")[1]
    assert set(re.findall(r"'(\w+)'", listed)) == keys
    assert complaint(with_value((*path, "x-anchor"), 1)) is None
    for key in keys:
        document = copy.deepcopy(EVERY_KEY)
        del reduce(getitem, path, document)[key]
        assert VALIDATOR.is_valid(document) == (complaint(document) is None), key


@pytest.mark.parametrize("path", list(places(EVERY_KEY)), ids=lambda path: ".".join(map(str, path)))
def test_both_take_the_same_values(complaint, path):
    own = reduce(getitem, path, EVERY_KEY)
    variable = [] if isinstance(own, dict | list) else [f"${{UNSET:-{own}}}"]
    for value in [*NUMBERS, *TEXTS, *OTHERS, *variable]:
        document = with_value(path, value)
        error = complaint(document)
        if "there is no file" not in (error or ""):  # which a schema cannot know
            assert VALIDATOR.is_valid(document) == (error is None), (value, error)

"""Each integer attribute and integer input of each operator, set to what no model should hold.

The models are ONNX's node tests. A changed one may run, but may only fail with an error that names its node.
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, helper, numpy_helper

from tests.cases import run_folders

EXTREMES = [0, -1, -1000, 2**31, 2**40, 2**63 - 1, -(2**63)]
# Every count of trips is a valid one.
ENDLESS = {"Loop"}


def single_nodes(node_tests):
    for folder in sorted(node_tests.iterdir()):
        if "expanded" in folder.name:
            continue
        model = onnx.load(folder / "model.onnx")
        if len(model.graph.node) == 1 and model.graph.node[0].op_type not in ENDLESS:
            yield folder, model


def attribute_changes(model):
    """Attributes that the node leaves at their default are included, unless they are lists."""
    node = model.graph.node[0]
    given = {attribute.name: attribute for attribute in node.attribute}
    opset = next(entry.version for entry in model.opset_import if entry.domain == node.domain)
    for name, declared in onnx.defs.get_schema(node.op_type, opset, node.domain).attributes.items():
        if declared.type == AttributeProto.INT:
            yield name, EXTREMES
        elif declared.type == AttributeProto.INTS and name in given:
            ints = list(given[name].ints)
            yield name, [*([extreme] * len(ints) for extreme in EXTREMES), ints[1:], ints * 9]


def with_attribute(model, name, value):
    changed = onnx.ModelProto.FromString(model.SerializeToString())
    node = changed.graph.node[0]
    others = [attribute for attribute in node.attribute if attribute.name != name]
    kind = AttributeProto.INTS if isinstance(value, list) else AttributeProto.INT
    del node.attribute[:]
    node.attribute.extend([*others, helper.make_attribute(name, value, attr_type=kind)])
    return changed


def with_weight(model, tensor):
    """A constant is seen by the host's analysis too, and not by the kernel alone."""
    changed = onnx.ModelProto.FromString(model.SerializeToString())
    changed.graph.initializer.append(tensor)
    return changed


def changes(node_tests, each_test):
    """Yields a label, a model and its input files. Without `each_test`, one test stands for its operator."""
    seen = set()

    def is_new(*key):
        return key not in seen and not seen.add(key)

    for folder, model in single_nodes(node_tests):
        subject = folder.name if each_test else model.graph.node[0].op_type
        files = [folder / "test_data_set_0" / f"input_{i}.pb" for i in range(len(model.graph.input))]
        for name, values in attribute_changes(model):
            for value in values if is_new(subject, name) else ():
                yield f"{folder.name}: {name}={value}", with_attribute(model, name, value), files
        for i, declared in enumerate(model.graph.input):
            integers = declared.type.tensor_type.elem_type in (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
            if not integers or not is_new(subject, declared.name):
                continue
            array = numpy_helper.to_array(onnx.load_tensor(files[i]))
            limits = np.iinfo(array.dtype)
            for value in sorted({min(max(extreme, limits.min), limits.max) for extreme in EXTREMES}):
                tensor = numpy_helper.from_array(np.full_like(array, value), declared.name)
                label = f"{folder.name}: {declared.name}={value}"
                yield label, model, [*files[:i], tensor, *files[i + 1 :]]
                yield f"{label}, constant", with_weight(model, tensor), [*files[:i], *files[i + 1 :]]


def complaints(root, cases, provider):
    folders = [root / str(i) for i in range(len(cases))]
    for folder, (_, model, inputs) in zip(folders, cases, strict=True):
        (folder / "test_data_set_0").mkdir(parents=True)
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        for i, value in enumerate(inputs):
            file = folder / "test_data_set_0" / f"input_{i}.pb"
            onnx.save_tensor(value, file) if isinstance(value, onnx.TensorProto) else file.symlink_to(value)
    limits = [part for name in {provider: 0, "cpu": 0} for part in ("-p", f"{name}:memory_limit=64MiB")]
    results = run_folders(folders, *limits, "--threads", "1")
    return [
        f"{label}: {result.status} {result.message.replace(f'{result.folder}/', '')}"
        for (label, _, _), result in zip(cases, results, strict=True)
        if result.status == "CRASH" or not ("node '" in result.message or "files for 0" in result.message)
    ]


@pytest.mark.parametrize(
    ("provider", "each_test"),
    [
        ("cpu", False),
        pytest.param("cpu", True, marks=pytest.mark.soak),
        pytest.param("sim", False, marks=pytest.mark.soak),
    ],
)
def test_extreme_integers(node_tests, provider, each_test):
    cases = changes(node_tests, each_test)
    count, wrong = 0, []
    # A few at a time, so that the files are gone before they reach the disk.
    while batch := list(itertools.islice(cases, 200)):
        count += len(batch)
        with tempfile.TemporaryDirectory() as folder:
            wrong += complaints(Path(folder), batch, provider)
    print(f"{count} models")
    assert count > 2500
    assert not wrong, "\n".join([f"{len(wrong)} of {count}:", *wrong])

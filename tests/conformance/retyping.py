"""Makes one small runnable node for any version of an operator and any types that its schema allows."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, defs, helper, numpy_helper

ELEMENTS = {name.lower(): number for name, number in TensorProto.DataType.items() if number}
SINGLE = defs.OpSchema.FormalParameterOption.Single
TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")
# With more combinations than this, an operator's type variables change one at a time.
MOST_COMBINATIONS = 700


@dataclass
class Example:
    attributes: dict[str, Any]
    inputs: dict[str, list[Any]]
    """By the schema's names. A variadic input has several values."""
    outputs: int = 1
    typed_attributes: Callable[[dict[str, str]], dict[str, Any]] = lambda types: {}
    """Those that depend on the types."""


def example(node: onnx.NodeProto, opset: int, values: dict[str, Any]) -> Example:
    formals = defs.get_schema(node.op_type, opset, node.domain).inputs
    inputs: dict[str, list[Any]] = {}
    for index, name in enumerate(node.input):
        if name:
            inputs.setdefault(formals[min(index, len(formals) - 1)].name, []).append(values[name])
    return Example({a.name: helper.get_attribute_value(a) for a in node.attribute}, inputs, len(node.output))


def shipped_examples(node_tests: Path) -> dict[str, list[Example]]:
    """For each operator, its tests that are one node on tensors, the smallest first and empty ones last."""
    found: dict[str, list[tuple[Any, Example]]] = {}
    for folder in sorted(node_tests.glob("test_*")):
        if "_expanded" in folder.name:
            continue
        model = onnx.load(folder / "model.onnx")
        graph = model.graph
        if len(graph.node) != 1 or not all(value.type.HasField("tensor_type") for value in graph.input):
            continue
        [node] = graph.node
        [opset] = [entry.version for entry in model.opset_import if entry.domain == node.domain]
        values = {
            value.name: numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/input_{index}.pb"))
            for index, value in enumerate(graph.input)
        }
        sizes = [array.size for array in values.values()]
        order = 0 in sizes, len(node.attribute), sum(sizes)
        found.setdefault(node.op_type, []).append((order, example(node, opset, values)))
    return {op: [e for _, e in sorted(entries, key=lambda e: e[0])] for op, entries in found.items()}


def kind_of(attribute: Any) -> str:
    """INT, FLOATS and so on. ONNX's stubs lack the name."""
    return str(attribute.type.name)


def adapted(given: Example, schema: defs.OpSchema) -> Example | None:
    """The example for another version, where inputs may be attributes. None if it has no such form."""
    names = [formal.name for formal in schema.inputs]
    attributes, inputs = dict(given.attributes), {}
    for position, (name, values) in enumerate(given.inputs.items()):
        if name in names:
            inputs[name] = values
        elif attribute := schema.attributes.get(name.lower()):
            is_list = kind_of(attribute).endswith("S")
            attributes[attribute.name] = values[0].tolist() if is_list else values[0].item()
        elif position < len(names):
            inputs[names[position]] = values
        else:
            return None
    required = {name for name, attribute in schema.attributes.items() if attribute.required}
    needed = {formal.name for formal in schema.inputs if formal.option == SINGLE}
    if not required <= attributes.keys() <= schema.attributes.keys() or not needed <= inputs.keys():
        return None
    return (
        replace(given, attributes=attributes, inputs=inputs) if given.outputs <= schema.max_output else None
    )


def covering(examples: list[Example], schema: defs.OpSchema) -> list[Example]:
    """A few of the examples, adapted, whose inputs between them use as many type variables as all do."""
    chosen: list[Example] = []
    seen: set[str] = set()
    for given in filter(None, (adapted(example, schema) for example in examples)):
        variables = {formal.type_str for formal in schema.inputs if formal.name in given.inputs}
        if not chosen or not variables <= seen:
            chosen.append(given)
            seen |= variables
    return chosen


def recast(value: Any, type_name: str) -> tuple[Any, onnx.TypeProto]:
    """An array as a value of a type such as `seq(tensor(float))`."""
    kind, _, inner = type_name[:-1].partition("(")
    if kind == "map":
        key, item = inner.replace(" ", "").split(",")
        keys, _ = recast(np.arange(1, 3), f"tensor({key})")
        items, item_type = recast(np.arange(1, 3), f"tensor({item})")
        item_type.tensor_type.ClearField("shape")
        return dict(zip(keys.tolist(), items, strict=True)), helper.make_map_type_proto(
            ELEMENTS[key], item_type
        )
    if kind != "tensor":
        item, item_type = recast(value, inner)
        if kind == "seq":
            return [item, item], helper.make_sequence_type_proto(item_type)
        return item, helper.make_optional_type_proto(item_type)
    if inner == "string":
        array = np.array([str(item) for item in value.flat], object).reshape(value.shape)
    else:
        with np.errstate(all="ignore"):
            numbers = np.ones(value.shape) if value.dtype == object else value.astype(np.float64)
            dtype = helper.tensor_dtype_to_np_dtype(ELEMENTS[inner])
            array = value if value.dtype == dtype else numbers.astype(dtype)
    return array, helper.make_tensor_type_proto(ELEMENTS[inner], array.shape)


def assignments(given: Example, schema: defs.OpSchema) -> Iterator[dict[str, str]]:
    """Types for the variables of the inputs, and for that of the output if an attribute chooses it."""
    allowed = {c.type_param_str: list(c.allowed_type_strs) for c in schema.type_constraints}
    usual: dict[str, str] = {}
    for formal in schema.inputs:
        if formal.name in given.inputs and formal.type_str in allowed:
            number = helper.np_dtype_to_tensor_dtype(given.inputs[formal.name][0].dtype)
            own = f"tensor({TensorProto.DataType.Name(number).lower()})"
            choices = allowed[formal.type_str]
            usual.setdefault(formal.type_str, next((c for c in choices if own in c), choices[0]))
    result = schema.outputs[0].type_str
    if result in allowed and schema.attributes.keys() & {*TYPE_ATTRIBUTES, "value"}:
        usual.setdefault(result, allowed[result][0])
    counts: list[int] = [len(allowed[variable]) for variable in usual]
    if math.prod(counts) <= MOST_COMBINATIONS and is_newest(schema):
        for types in itertools.product(*(allowed[variable] for variable in usual)):
            yield dict(zip(usual, types, strict=True))
    else:
        yield usual
        for variable, default in usual.items():
            yield from (usual | {variable: name} for name in allowed[variable] if name != default)


def element_of(type_name: str) -> str:
    return type_name.rstrip(")").rpartition("(")[2]


def is_newest(schema: defs.OpSchema) -> bool:
    return bool(defs.get_schema(schema.name, domain=schema.domain).since_version == schema.since_version)


def typed_model(given: Example, schema: defs.OpSchema, types: dict[str, str]) -> tuple[bytes, dict[str, Any]]:
    """The model and its inputs."""
    names, declared, feeds = [], [], {}
    for formal in schema.inputs:
        if formal.name not in given.inputs:
            names.append("")
        for array in given.inputs.get(formal.name, ()):
            value, kind = recast(array, types.get(formal.type_str, formal.type_str))
            names.append(f"x{len(names)}")
            declared.append(helper.make_value_info(names[-1], kind))
            feeds[names[-1]] = value
    while names and not names[-1]:
        names.pop()
    attributes = given.attributes | given.typed_attributes(types)
    if result := types.get(schema.outputs[0].type_str):
        attributes |= {
            name: ELEMENTS[element_of(result)] for name in TYPE_ATTRIBUTES if name in schema.attributes
        }
        if "value" in schema.attributes and kind_of(schema.attributes["value"]) == "TENSOR":
            attributes["value"] = numpy_helper.from_array(recast(np.ones(1), result)[0])
    results = [f"y{index}" for index in range(given.outputs)]
    node = helper.make_node(schema.name, names, results, domain=schema.domain)
    for name, value in attributes.items():
        kind = AttributeProto.AttributeType.Value(kind_of(schema.attributes[name]))
        node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
    graph = helper.make_graph([node], "g", declared, [onnx.ValueInfoProto(name=name) for name in results])
    opsets = {"": 21, schema.domain: schema.since_version}
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*entry) for entry in opsets.items()])
    return model.SerializeToString(), feeds

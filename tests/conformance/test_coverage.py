"""Every version of every operator, from opset 7 on, runs on every type that its schema allows.

The numbers are the operator tables' business.
"""

from collections import defaultdict

import ml_dtypes
from onnx import defs, helper

import keel
from tests.conformance.examples import EXAMPLES
from tests.conformance.retyping import (
    ELEMENTS,
    assignments,
    covering,
    element_of,
    shipped_examples,
    typed_model,
)

FIRST_OPSET = {"": 7, "ai.onnx.ml": 1}


def schemas():
    for schema in defs.get_all_schemas_with_history():
        if schema.domain in FIRST_OPSET and not schema.deprecated:
            opset = max(schema.since_version, FIRST_OPSET[schema.domain])
            if defs.get_schema(schema.name, opset, schema.domain).since_version == schema.since_version:
                yield schema


def bits(element):
    dtype = helper.tensor_dtype_to_np_dtype(ELEMENTS[element])
    if element == "bool" or element.startswith("complex"):
        return 8 * dtype.itemsize
    return (ml_dtypes.iinfo if "int" in element else ml_dtypes.finfo)(dtype).bits


def has_meaning(op, types):
    """The schemas cannot say these things, but the definitions do."""
    elements = [element_of(name) for name in types.values()]
    if op in ("Col2Im", "GridSample"):  # they add their elements up
        return "string" not in elements
    if op == "BitCast":
        return len(set(map(bits, elements))) == 1
    if op == "SequenceInsert":
        return elements[0] == elements[1]
    return True


def test_every_version_runs_on_every_allowed_type(node_tests):
    shipped = shipped_examples(node_tests)
    runs, wrong = 0, defaultdict(list)
    for schema in schemas():
        name = f"{schema.name}-{schema.since_version}"
        examples = covering(EXAMPLES.get(schema.name) or shipped[schema.name], schema)
        assert examples, f"examples.py needs one for {name}"
        for example in examples:
            for types in assignments(example, schema):
                if not has_meaning(schema.name, types):
                    continue
                model, feeds = typed_model(example, schema, types)
                try:
                    keel.InferenceSession(model).run(None, feeds)
                    runs += 1
                except keel.Error as error:
                    wrong[name].append(f"{types}: {error}")
    assert not wrong, "\n".join(f"{name}, {len(errors)} cases: {errors[0]}" for name, errors in wrong.items())
    assert runs > 8000

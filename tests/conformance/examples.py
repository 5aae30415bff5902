"""Nodes for retyping.py, where ONNX's own tests have none that suits every version and type."""

from typing import Any

import numpy as np
from onnx import ValueInfoProto, helper, numpy_helper

from tests.conformance.retyping import Example, element_of, recast

ROW, IMAGE = np.array([[1, 2]], np.float32), np.ones((1, 4, 2, 2), np.float32)
ZERO = np.array(0)


def node(outputs: int = 1, typed: Any = lambda types: {}, **given: Any) -> Example:
    """Arrays are inputs, in the schema's order, and the rest attributes."""
    inputs = {name: [value] for name, value in given.items() if isinstance(value, np.ndarray)}
    return Example(
        {name: value for name, value in given.items() if name not in inputs}, inputs, outputs, typed
    )


def body(inputs: str, outputs: str) -> Any:
    """A graph that computes nothing. Its names are single letters."""
    infos = [[ValueInfoProto(name=name) for name in names] for names in (inputs, outputs)]
    return helper.make_graph([], "body", infos[0], infos[1])


def mapped_body(types: dict[str, str]) -> dict[str, Any]:
    item = helper.make_value_info("x", recast(ROW, f"tensor({element_of(types['S'])})")[1])
    return {"body": helper.make_graph([], "body", [item], [item])}


def by_kind(variable: str, strings: Any, integers: Any, reals: Any) -> Any:
    def choose(types: dict[str, str]) -> Any:
        return strings if "string" in types[variable] else integers if "int" in types[variable] else reals

    return choose


def label_keys(types: dict[str, str]) -> dict[str, Any]:
    keys, _ = recast(ROW[0], types["T1"])
    if name := {"string": "keys_strings", "int64": "keys_int64s", "float": "keys_floats"}.get(
        element_of(types["T1"])
    ):
        return {name: keys.tolist()}
    return {"keys_tensor": numpy_helper.from_array(keys)}


def splits_and_leaves(types: dict[str, str]) -> dict[str, Any]:
    numbers = {"nodes_splits": ROW[0, :1], "leaf_weights": ROW[0]}
    return {name: numpy_helper.from_array(recast(x, types["T"])[0]) for name, x in numbers.items()}


def stump(prefix: str) -> dict[str, Any]:
    nodes = {"treeids": [0] * 3, "nodeids": [0, 1, 2], "featureids": [0] * 3, "values": [1.0] * 3}
    nodes |= {"modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "truenodeids": [1, 0, 0], "falsenodeids": [2, 0, 0]}
    leaves = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 0], "weights": [0.0, 1.0]}
    return {f"nodes_{k}": v for k, v in nodes.items()} | {f"{prefix}_{k}": v for k, v in leaves.items()}


def vocabulary(types: dict[str, str]) -> dict[str, Any]:
    return {"string_vocabulary": ["1", "2"]} if "(string" in types["T1"] else {"int64_vocabulary": [1, 2]}


EXAMPLES = {
    "ConcatFromSequence": [node(input_sequence=ROW, axis=0)],
    "DepthToSpace": [node(input=IMAGE, blocksize=2)],
    "GlobalLpPool": [node(X=IMAGE)],
    "Loop": [node(M=np.array(2), cond=np.array(True), v_initial=ROW, body=body("icv", "cv"))],
    "MaxRoiPool": [node(X=IMAGE, rois=np.array([[0, 0, 0, 1, 1]], np.float32), pooled_shape=[1, 1])],
    "Multinomial": [node(input=ROW)],
    "Optional": [node(input=ROW)],
    "OptionalHasElement": [node(input=ROW)],
    "RandomNormal": [node(shape=[2])],
    "RandomNormalLike": [node(input=ROW)],
    "RandomUniform": [node(shape=[2])],
    "RandomUniformLike": [node(input=ROW)],
    "Resize": [node(X=ROW, roi=np.array([], np.float32), scales=ROW[0]), node(X=ROW, scales=ROW[0])],
    "RoiAlign": [node(X=IMAGE, rois=np.array([[0, 0, 1, 1]], np.float32), batch_indices=np.array([0]))],
    "Scan": [node(initial_state_and_scan_inputs=IMAGE, num_scan_inputs=1, body=body("x", "x"))],
    "SequenceAt": [node(input_sequence=ROW, position=ZERO)],
    "SequenceConstruct": [node(inputs=ROW)],
    "SequenceEmpty": [node()],
    "SequenceErase": [node(input_sequence=ROW, position=ZERO)],
    "SequenceInsert": [node(input_sequence=ROW, tensor=ROW, position=ZERO)],
    "SequenceLength": [node(input_sequence=ROW)],
    "SequenceMap": [node(input_sequence=ROW, body=None, typed=mapped_body)],
    "TfIdfVectorizer": [
        node(
            X=ROW,
            mode="TF",
            min_gram_length=1,
            max_gram_length=1,
            max_skip_count=0,
            ngram_counts=[0],
            ngram_indexes=[0],
            typed=by_kind("T", {"pool_strings": ["1"]}, {"pool_int64s": [1]}, None),
        )
    ],
    # ai.onnx.ml
    "CastMap": [node(X=ROW)],
    "CategoryMapper": [node(X=ROW, cats_int64s=[1], cats_strings=["1"])],
    "DictVectorizer": [node(X=ROW, typed=vocabulary)],
    "FeatureVectorizer": [node(X=ROW, inputdimensions=[2])],
    "Imputer": [
        node(X=ROW, typed=by_kind("T", None, {"imputed_value_int64s": [1]}, {"imputed_value_floats": [1.0]}))
    ],
    "LabelEncoder": [node(X=ROW, values_int64s=[1, 2], typed=label_keys), node(X=ROW, classes_strings=["1"])],
    "LinearClassifier": [
        node(2, X=ROW, coefficients=[1.0] * 4, intercepts=[0.0] * 2, classlabels_ints=[0, 1])
    ],
    "LinearRegressor": [node(X=ROW, coefficients=[1.0] * 2, intercepts=[0.0])],
    "Normalizer": [node(X=ROW)],
    "OneHotEncoder": [node(X=ROW, typed=by_kind("T", {"cats_strings": ["1"]}, *[{"cats_int64s": [1]}] * 2))],
    "Scaler": [node(X=ROW, offset=[1.0], scale=[1.0])],
    "SVMClassifier": [node(2, X=ROW, coefficients=[1.0] * 4, rho=[0.0], classlabels_ints=[0, 1])],
    "SVMRegressor": [node(X=ROW, coefficients=[1.0] * 2, rho=[0.0])],
    "TreeEnsemble": [
        node(
            X=ROW,
            n_targets=1,
            tree_roots=[0],
            nodes_modes=numpy_helper.from_array(np.array([0], np.uint8)),
            nodes_featureids=[0],
            nodes_truenodeids=[0],
            nodes_trueleafs=[1],
            nodes_falsenodeids=[1],
            nodes_falseleafs=[1],
            leaf_targetids=[0, 0],
            nodes_splits=None,
            leaf_weights=None,
            typed=splits_and_leaves,
        )
    ],
    "TreeEnsembleClassifier": [node(2, X=ROW, classlabels_int64s=[0, 1], **stump("class"))],
    "TreeEnsembleRegressor": [node(X=ROW, n_targets=1, **stump("target"))],
    "ZipMap": [node(X=ROW, classlabels_int64s=[0, 1])],
}

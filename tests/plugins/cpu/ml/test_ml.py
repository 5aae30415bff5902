"""The operators of ai.onnx.ml, and the light string operators, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.cases import Case, check, node_model, reference

FLOAT, INT64, STRING = TensorProto.FLOAT, TensorProto.INT64, TensorProto.STRING
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def strings(*values):
    return np.array(values, object)


def type_of(value):
    if isinstance(value, dict):
        key, item = next(iter(value.items()))
        values = helper.make_tensor_type_proto(STRING if isinstance(item, str) else FLOAT, [])
        return helper.make_map_type_proto(STRING if isinstance(key, str) else INT64, values)
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def ml(op, inputs, results=1, version=3, expected=None, error=None, **attributes):
    names = [f"x{i}" for i in range(len(inputs))], [f"y{i}" for i in range(results)]
    graph = helper.make_graph(
        [helper.make_node(op, *names, domain="ai.onnx.ml", **attributes)],
        op,
        [helper.make_value_info(name, type_of(value)) for name, value in zip(names[0], inputs, strict=True)],
        [onnx.ValueInfoProto(name=name) for name in names[1]],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", version)]
    model = onnx.shape_inference.infer_shapes(helper.make_model(graph, ir_version=10, opset_imports=opsets))
    return Case(op, model, inputs, atol=1e-5, error=error, **({"outputs": expected} if expected else {}))


def forest(rng, prefix, targets, modes, low=-1):
    """Attributes of 11 lopsided trees on 4 features. Thresholds are whole, so that rows often equal them."""
    nodes, votes = [], []

    def grow(tree, first, depth):
        number = len(nodes) - first
        row = [tree, number, "LEAF", 0, 0.0, 0, 0, 0]
        nodes.append(row)
        if depth == 0 or rng.random() < 0.2:
            votes.extend((tree, number, target, rng.uniform(low, 1) / 11) for target in targets)
        else:
            row[2:6] = (
                f"BRANCH_{rng.choice(modes)}",
                rng.integers(4),
                float(rng.integers(-2, 3)),
                rng.integers(2),
            )
            row[6:] = grow(tree, first, depth - 1), grow(tree, first, depth - 1)
        return number

    for tree in range(11):
        grow(tree, len(nodes), 5)
    names = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    lists = {
        f"nodes_{name}": column for name, column in zip(names.split(), zip(*nodes, strict=True), strict=True)
    }
    columns = zip(["treeids", "nodeids", "ids", "weights"], zip(*votes, strict=True), strict=True)
    return lists | {f"{prefix}_{name}": column for name, column in columns}


def rows(rng, count, dtype=np.float32, missing=0.0):
    return np.where(rng.random((count, 4)) < missing, np.nan, rng.integers(-3, 4, (count, 4))).astype(dtype)


def test_tree_regressors(tmp_path, rng):
    mode_sets = [["LEQ"], ["LEQ", "LT", "GTE", "GT"], ["LT", "EQ", "NEQ"]]
    inputs = [(1, np.float32, 0), (300, np.float32, 0), (9, np.float64, 0), (40, np.float32, 0.2)]
    cases = [
        ml(
            "TreeEnsembleRegressor",
            [rows(rng, *shape)],
            n_targets=2,
            aggregate_function=aggregate,
            base_values=[0.5, -1.0],
            **forest(rng, "target", [0, 1], modes),
        )
        for modes, shape, aggregate in itertools.product(mode_sets, inputs, ["SUM", "AVERAGE", "MIN", "MAX"])
    ]
    check(tmp_path, cases, "--threads", "2")


def test_trees_in_many_blocks_and_at_extremes(tmp_path, rng):
    extremes = np.float32([0.0, -0.0, np.inf, -np.inf, 1e-45, -1e-45, 3e38, -3e38, 1, -1])
    cases = []
    for targets, x in itertools.product(
        [1, 4, 7], [rows(rng, 2100, missing=0.01), rng.choice(extremes, (77, 4))]
    ):
        trees = forest(rng, "target", list(range(targets)), ["LEQ", "LT", "GTE", "GT"])
        cases.append(ml("TreeEnsembleRegressor", [x], n_targets=targets, **trees))
        thresholds = rng.choice(extremes, len(trees["nodes_values"])).tolist()
        cases.append(
            ml("TreeEnsembleRegressor", [x], n_targets=targets, **trees | {"nodes_values": thresholds})
        )
    check(tmp_path, cases, "--threads", "2")


def test_tree_classifiers(tmp_path, rng):
    def case(targets, low, **attributes):
        return ml(
            "TreeEnsembleClassifier",
            [rows(rng, 50)],
            2,
            **forest(rng, "class", targets, ["LEQ"], low),
            **attributes,
        )

    cases = [case([0, 1, 2], -1, classlabels_strings=["a", "b", "c"], post_transform=t) for t in TRANSFORMS]
    # Two classes with one score: a forest's probability, and a booster's logit.
    cases.append(case([0], 0, classlabels_int64s=[3, 7]))
    cases.append(case([0], -1, classlabels_int64s=[0, 1], post_transform="LOGISTIC", base_values=[0.1]))
    cases.append(case([0, 1, 2], -1, classlabels_int64s=[5, 6, 7], base_values=[0.1, 0.0, -0.1]))
    check(tmp_path, cases)


def test_malformed_trees(tmp_path, rng):
    good = forest(rng, "target", [0], ["LEQ"])
    forks = len(good["nodes_treeids"])
    changes = {
        "cycle": {"nodes_truenodeids": [0] * forks},
        "has no node 999": {"nodes_falsenodeids": [999] * forks},
        "reads 10 features": {"nodes_featureids": [9] * forks},
        "target 4 is out of range": {"target_ids": [4] * len(good["target_ids"])},
    }
    x = [rows(rng, 2)]
    check(
        tmp_path,
        [ml("TreeEnsembleRegressor", x, error=e, n_targets=1, **good | c) for e, c in changes.items()],
    )


def test_linear_models_and_support_vector_machines(tmp_path, rng):
    def numbers(count):
        return rng.uniform(-1, 1, count).tolist()

    x = [rng.standard_normal((130, 4), np.float32)]
    three = {"coefficients": numbers(12), "intercepts": numbers(3)}
    cases = [
        ml("LinearClassifier", x, 2, classlabels_ints=[4, 5, 6], post_transform=t, **three)
        for t in TRANSFORMS
    ]
    cases.append(ml("LinearRegressor", x, targets=3, **three))
    one = {"coefficients": numbers(4), "intercepts": numbers(1), "post_transform": "LOGISTIC"}
    cases.append(ml("LinearClassifier", x, 2, expected=reference, classlabels_ints=[0, 1], **one))
    cases.append(ml("SVMRegressor", x, coefficients=numbers(4), rho=[0.5], kernel_params=[0.0] * 3))
    for kernel in "LINEAR", "POLY", "RBF", "SIGMOID":
        shared = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0], "support_vectors": numbers(24)}
        cases.append(ml("SVMRegressor", x, n_supports=6, coefficients=numbers(6), rho=[0.1], **shared))
        for counts, calibrated in itertools.product([[2, 4], [1, 2, 3]], [False, True]):
            pairs = len(counts) * (len(counts) - 1) // 2
            more = {"prob_a": numbers(pairs), "prob_b": numbers(pairs)} if calibrated else {}
            more |= {
                "vectors_per_class": counts,
                "coefficients": numbers(6 * (len(counts) - 1)),
                "rho": numbers(pairs),
            }
            cases.append(
                ml("SVMClassifier", x, 2, classlabels_ints=list(range(len(counts))), **shared, **more)
            )
    check(tmp_path, cases)


def test_probit(tmp_path):
    x = [np.float32([[0.5], [0.975], [0.001]])]
    expected = [np.float32([[0], [1.959964], [-3.090232]])]
    check(
        tmp_path, [ml("LinearRegressor", x, expected=expected, coefficients=[1.0], post_transform="PROBIT")]
    )


def test_features(tmp_path, rng):
    x, gaps, whole = rows(rng, 5), rows(rng, 5, missing=0.3), rows(rng, 5, np.int64)
    positive = np.float32([[1, 2, 4], [0, 0, 0]])
    words = strings("b", "zz", "a")
    check(
        tmp_path,
        [
            ml("Scaler", [x], offset=[1.0, 2.0, 3.0, 4.0], scale=[2.0, 1.0, 0.5, -1.0]),
            ml("Scaler", [whole], offset=[1.0], scale=[2.0]),
            ml("Scaler", [x], offset=[1.0, 2.0], scale=[1.0, 2.0], error="2 values for 4 features"),
            *(ml("Normalizer", [positive], norm=norm) for norm in ("MAX", "L1", "L2")),
            ml(
                "Imputer",
                [gaps],
                imputed_value_floats=[1.0, 2.0, 3.0, 4.0],
                replaced_value_float=float("nan"),
            ),
            ml("Imputer", [whole], imputed_value_int64s=[2**60 + 1], replaced_value_int64=1),
            ml("Binarizer", [x], threshold=1.0),
            ml("FeatureVectorizer", [x, x], inputdimensions=[2, 6]),
            ml("ArrayFeatureExtractor", [words, np.int64([2, 0])]),
            ml("ArrayFeatureExtractor", [x, np.int64([4])], error="index 4"),
            ml("OneHotEncoder", [words], cats_strings=["a", "b"]),
            ml("OneHotEncoder", [x], cats_int64s=[1, -2, 0]),
            ml(
                "OneHotEncoder",
                [words],
                cats_strings=["a", "b"],
                zeros=0,
                error="'zz' is not one of its categories",
            ),
            ml("CategoryMapper", [words], cats_strings=["a", "b"], cats_int64s=[7, 8]),
            ml("CategoryMapper", [whole], cats_strings=["a", "b"], cats_int64s=[1, 2], default_string="?"),
            ml("LabelEncoder", [words], version=1, classes_strings=["a", "b"]),
            ml(
                "LabelEncoder",
                [gaps],
                version=4,
                keys_floats=[float("nan"), 0.0],
                values_strings=["gap", "zero"],
            ),
            ml(
                "LabelEncoder",
                [whole],
                version=4,
                keys_int64s=[1, 2],
                values_tensor=numpy_helper.from_array(np.float64([0.5, 1.5])),
                default_tensor=numpy_helper.from_array(np.float64([-1])),
            ),
        ],
    )


def test_maps(tmp_path):
    one, two = np.float32(1.5), np.float32(2)
    zipped = [[{"a": one, "b": two}, {"a": two, "b": one}]]
    sparse = [{3: one, 1: two}]
    check(
        tmp_path,
        [
            ml("ZipMap", [np.float32([[1.5, 2], [2, 1.5]])], expected=zipped, classlabels_strings=["a", "b"]),
            ml(
                "DictVectorizer",
                [{"b": one, "z": two}],
                expected=[np.float32([[0, 1.5]])],
                string_vocabulary=["a", "b"],
            ),
            ml("CastMap", sparse, expected=[np.float32([[2, 1.5]])], cast_to="TO_FLOAT"),
            ml(
                "CastMap",
                sparse,
                expected=[np.int64([[0, 2, 0]])],
                cast_to="TO_INT64",
                map_form="SPARSE",
                max_map=3,
            ),
        ],
    )


def test_text(tmp_path, rng):
    lines = strings(" a  b ", "", "a,b,,c", "é")
    cases = [Case("concat", node_model("StringConcat", pair), pair) for pair in [[lines[:, None], lines[:2]]]]
    for options in {}, {"delimiter": ","}, {"delimiter": ",", "maxsplit": 1}, {"maxsplit": 1}:
        cases.append(
            Case(f"split {options}", node_model("StringSplit", [lines], 2, **options), [lines], reference)
        )
    tokens = rng.integers(0, 3, (4, 12))
    pool = {
        "pool_int64s": [0, 2, 0, 1, 1, 1, 2, 0, 1],
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [4, 3, 2, 1, 0],
    }
    for mode, shortest, skip in itertools.product(["TF", "IDF", "TFIDF"], [1, 2], [0, 2]):
        options = {"mode": mode, "min_gram_length": shortest, "max_gram_length": 3, "max_skip_count": skip}
        model = node_model("TfIdfVectorizer", [tokens], weights=[0.5, 1.0, 2.0, 3.0, 4.0], **pool, **options)
        cases.append(Case(f"tfidf {options}", model, [tokens]))
    check(tmp_path, cases)

import itertools

import numpy as np

from tests.cases import Case, check, node_model, reference
from tests.plugins.cpu.patterns import Pattern, check_patterns

ONE_KERNEL = ["Attention"]
NUMBERS = {"scale": 0.4, "zero": 0.0, "never": -np.inf, "lowest": float(np.finfo(np.float32).min)}
SCORES = "kt = Transpose<perm=[0,1,3,2]>(k)  s = MatMul(q, kt)  "
MASKED = SCORES + "t = Mul(s, scale)  u = Add(t, mask)  p = Softmax(u)  "
PLAIN = MASKED + "y = MatMul(p, v)"
GUARDED = MASKED + "bad = IsNaN(p)  w = Where(bad, zero, p)  y = MatMul(w, v)"


def heads(queries, keys, depth=8, width=8, batch=(2, 3), **others):
    return {"q": (*batch, queries, depth), "k": (*batch, keys, depth), "v": (*batch, keys, width), **others}


def test_exported_forms_become_one_kernel(tmp_path):
    split = "qt = Transpose<perm=[0,2,1,3]>(q)  vt = Transpose<perm=[0,2,1,3]>(v)  "
    join = "  p = Softmax<axis=3>(u)  o = MatMul(p, vt)  y = Transpose<perm=[0,2,1,3]>(o)"
    keys = "kt = Transpose<perm=[0,2,3,1]>(k)  "
    dynamo = (
        "kh = Transpose<perm=[0,2,1,3]>(k)  flat = Reshape(kh, folded)"
        "  swapped = Transpose<perm=[0,2,1]>(flat)  kt = Reshape(swapped, unfolded)  "
    )
    divided = "s = MatMul(qt, kt)  t = Div(s, scale)  u = Add(t, mask)"
    scaled = "qs = Mul(qt, scale)  ks = Mul(scale, kt)  s = MatMul(qs, ks)  u = Add(mask, s)"
    runs = [
        dict.fromkeys("qkv", (b, n, 3, 16)) | {"mask": (b, 1, 1, n)} for b, n in [(2, 21), (1, 1), (1, 70)]
    ]
    shapes = {"folded": np.array([-1, 21, 16]), "unfolded": np.array([2, 3, 16, 21])}
    scrambled = {"folded": np.array([-1, 7, 16]), "unfolded": np.array([2, 3, 16, 21])}
    check_patterns(
        tmp_path,
        [
            Pattern("BERT", split + keys + divided + join, ONE_KERNEL, runs, {"scale": 4.0}, opset=11),
            Pattern("TorchScript", split + keys + scaled + join, ONE_KERNEL, runs, NUMBERS),
            Pattern("dynamo", split + dynamo + scaled + join, ONE_KERNEL, runs[:1], NUMBERS | shapes),
            Pattern(
                "reshapes that scramble", split + dynamo + scaled + join, None, runs[:1], NUMBERS | scrambled
            ),
            Pattern(
                "matrices",
                "s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)",
                ONE_KERNEL,
                [{"q": (5, 4), "k": (4, 32), "v": (32, 3)}],
            ),
        ],
    )


def test_every_size_of_tile(tmp_path):
    sizes = [
        (1, 1, 1, 1),
        (1, 700, 64, 64),
        (2, 33, 20, 5),
        (17, 64, 32, 32),
        (50, 530, 7, 70),
        (401, 130, 16, 130),
    ]
    runs = [heads(*size, batch=(1, 2), mask=(size[0], size[1])) for size in sizes]
    runs += [heads(3, 0, mask=(3, 0)), heads(0, 3, mask=(0, 3)), heads(3, 4, depth=0, mask=(3, 4))]
    check_patterns(tmp_path, [Pattern("sizes", PLAIN, ONE_KERNEL, runs, NUMBERS, oracle=reference)])


def test_any_operand_may_broadcast(tmp_path):
    batches = [(2, 3), (1, 3), (2, 1), (1, 1)]
    runs = [
        {"q": (*q, 5, 8), "k": (*k, 6, 8), "v": (*v, 6, 4), "mask": (*mask, 5, 6)}
        for q, k, v, mask in itertools.permutations(batches)
    ]
    runs += [heads(5, 6, mask=mask) for mask in [(1, 1, 5, 1), (2, 1, 1, 6), (1, 1, 1, 1)]]
    runs += [heads(1, 6, mask=(1, 1, 4, 6)), heads(5, 1, mask=(1, 1, 5, 20)) | {"v": (2, 3, 20, 8)}]
    runs += [heads(1, 40, batch=(2, 1), mask=(2, 3, 1, 40)) | {"q": (2, 3, 1, 8)}]
    wider = [heads(5, 6, mask=(4, 1, 1, 1, 6))]
    check_patterns(
        tmp_path,
        [
            Pattern("broadcasts", PLAIN, ONE_KERNEL, runs, NUMBERS),
            Pattern("the mask adds a dimension", PLAIN, ONE_KERNEL, wider, NUMBERS),
        ],
    )


def test_masked_rows_give_what_the_nodes_give(tmp_path):
    mask = np.zeros((7, 600), np.float32)
    mask[0] = -np.inf
    mask[1] = NUMBERS["lowest"]
    mask[2, :590] = mask[3, 1:] = -np.inf
    mask[4, 599] = np.nan
    mask[5, 3] = np.inf
    poisoned = np.ones((2, 3, 600, 8), np.float32)
    poisoned[0, 0, 5, 1] = np.inf
    runs = [heads(7, 600, mask=mask), heads(7, 600, mask=mask) | {"v": poisoned}]
    keep = np.tril(np.ones((7, 600), bool), -1)
    flags = [heads(7, 600, keep=flag, bias=(3, 1, 600)) for flag in (keep, keep[:, :1], keep[4:5])]
    tail = "  u = Add(t, bias)  w = Div(u, scale)  p = Softmax(w)  y = MatMul(p, v)"
    check_patterns(
        tmp_path,
        [
            Pattern("plain", PLAIN, ONE_KERNEL, runs, NUMBERS, oracle=reference),
            Pattern("guarded", GUARDED, ONE_KERNEL, runs, NUMBERS, oracle=reference),
            Pattern(
                "keeps",
                SCORES + "t = Where(keep, s, never)" + tail,
                ONE_KERNEL,
                flags,
                NUMBERS,
                oracle=reference,
            ),
            Pattern(
                "fills",
                SCORES + "t = Where(keep, zero, s)" + tail,
                ONE_KERNEL,
                flags,
                NUMBERS,
                oracle=reference,
            ),
        ],
    )


def test_keys_are_skipped_only_where_that_changes_nothing(tmp_path):
    random = np.random.default_rng(0)
    causal = np.tri(150, 300, 40, dtype=bool)
    padded = np.arange(300) < np.array([1, 170]).reshape(2, 1, 1, 1)
    ragged = np.arange(300) < random.integers(0, 200, (150, 1))
    plain = {
        name: random.standard_normal((2, 3, n, 8), "f") for name, n in [("q", 150), ("k", 300), ("v", 300)]
    }
    changed = [plain | {name: plain[name].copy()} for name in "kkv"]
    for inputs, name, value in zip(changed, "kkv", [1e6, np.nan, np.inf], strict=True):
        inputs[name][1, 2, -1, 3] = value
    masks = [np.broadcast_to(keep, (2, 1, *keep.shape[-2:])) for keep in (causal, padded, ragged)]
    runs = [
        inputs | {"mask": np.float32(np.where(keep, 0, penalty))}
        for keep, penalty in zip(masks, [-np.inf, -10000, NUMBERS["lowest"]], strict=True)
        for inputs in [plain, *changed]
    ]
    flags = [inputs | {"keep": keep} for keep in masks for inputs in [plain, *changed]]
    filled = SCORES + "t = Where(keep, s, lowest) p = Softmax(t) y = MatMul(p, v)"
    check_patterns(
        tmp_path,
        [
            Pattern("added", PLAIN, ONE_KERNEL, runs, NUMBERS, oracle=reference),
            Pattern("filled", filled, ONE_KERNEL, flags, NUMBERS, oracle=reference),
        ],
    )


def test_near_misses_keep_their_meaning(tmp_path):
    runs = [heads(8, 8, mask=(8, 8))]
    outputs = [
        Pattern(f"{name} is an output", GUARDED, None, runs, NUMBERS, ["y", name])
        for name in ("kt", "s", "u", "p", "bad", "w")
    ]
    changes = [
        ("Softmax", "Softmax<axis=2>"),
        ("MatMul(w, v)", "MatMul(v, w)"),
        ("MatMul(w, v)", "MatMul(w, w)"),
        ("Where(bad, zero, p)", "Where(bad, p, zero)"),
        ("Add(t, mask)", "Add(t, t)"),
        ("s = MatMul(q, kt)", "qt = Transpose<perm=[0,1,3,2]>(q)  s = MatMul(qt, kt)"),
        ("s = MatMul(q, kt)", "s = MatMul(kt, kt)"),
        ("y = MatMul(w, v)", "o = MatMul(w, v)  y = Transpose(o)"),
        ("y = MatMul(w, v)", "vt = Transpose<perm=[0,1,3,2]>(v)  y = MatMul(w, vt)"),
    ]
    changed = [Pattern(new, GUARDED.replace(old, new), None, runs, NUMBERS) for old, new in changes]
    flattened = Pattern(
        "flattened", PLAIN.replace("Softmax", "Softmax<axis=2>"), None, runs, NUMBERS, opset=11
    )
    check_patterns(tmp_path, [*outputs, *changed, flattened])


def test_the_operator_with_a_cache_and_grouped_heads(tmp_path):
    random = np.random.default_rng(1)
    cases = []
    sizes = [(1, 0), (1, 600), (2, 70), (130, 0), (60, 500)]
    for (tokens, past), groups, causal in itertools.product(sizes, (1, 3), (0, 1)):
        shapes = [
            (2, 2 * groups, tokens, 16),
            (2, 2, tokens, 16),
            (2, 2, tokens, 80),
            (tokens, past + tokens),
        ]
        shapes += [(2, 2, past, 16), (2, 2, past, 80)]
        inputs = [random.standard_normal(shape, np.float32) for shape in shapes]
        model = node_model(
            "Attention", inputs, 3, opset=24, is_causal=causal, softcap=3.0 if groups == 3 else None
        )
        cases.append(
            Case(f"{tokens} {past} {groups} {causal}", model, inputs, reference, rtol=1e-4, atol=1e-5)
        )
    for tokens in 1, 9:
        inputs = [
            random.standard_normal(shape, np.float32) for shape in [(2, tokens, 32), (2, 40, 8), (2, 40, 8)]
        ]
        counts = np.array([40, 3])
        inputs.append(random.standard_normal((2, 1, tokens, 40), np.float32))
        model = node_model(
            "Attention", [*inputs, None, None, counts], opset=24, q_num_heads=4, kv_num_heads=1
        )
        cases.append(Case(f"padded {tokens}", model, [*inputs, counts], reference, rtol=1e-4, atol=1e-5))
    check(tmp_path, cases, "--threads", "2")


def test_operators_refuse_what_does_not_fit(tmp_path):
    def case(op, shapes, error, *more):
        inputs = [*(np.ones(shape, np.float32) for shape in shapes), *more]
        return Case(error, node_model(op, inputs, opset=23), inputs, error=error)

    check(
        tmp_path,
        [
            case("Attention", [(1, 3, 2, 4), (1, 2, 2, 4), (1, 2, 2, 4)], "cannot share"),
            case("Attention", [(1, 2, 2, 4), (1, 2, 2, 4), (1, 2, 3, 4)], "do not fit"),
            case("Attention", [(1, 2, 2, 4)] * 3 + [(3, 2)], "broadcast"),
            case("RotaryEmbedding", [(1, 1, 1, 4), (5, 2), (5, 2)], "position 5", np.array([[5]])),
            case("RotaryEmbedding", [(1, 1, 1, 4), (5, 1), (5, 1)], "caches", np.array([[0]])),
        ],
    )

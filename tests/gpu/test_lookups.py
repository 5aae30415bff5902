"""Trees of small operators over token numbers, masks and sizes, which the provider computes in one kernel."""

import numpy as np

from tests.cases import Case, check
from tests.gpu.test_operators import on_cpu
from tests.models.inputs import normal

TABLE = f"float[5,8] table = {{{', '.join(map(str, normal(40)))}}}"
EMBEDDING = f"""(int64[B,S] ids, int32[B,S] kinds) => (float[B,S,8] y)
<{TABLE}, int64 zero = {{0}}, int64 one = {{1}}, int64[1] last = {{-1}}> {{
  shape = Shape(ids)  length = Gather(shape, one)
  steps = Range(zero, length, one)  positions = Sub(steps, length)
  words = Gather(table, ids)  places = Gather(table, positions)  sum = Add(words, places)
  real = Cast<to = 1>(kinds)  column = Unsqueeze(real, last)  y = Mul(sum, column)
}}"""
MASK = """(int64[B,S] a, int64[B,T] b) => (int64[B,U,2] y, int64[V,B] turned, bool[B,U] z)
<int64[1] start = {-1}, int64[1] end = {-99}, int64[1] axis = {0}, int64[1] step = {-2},
 int64[3] wide = {2, 1, 1}> {
  joined = Concat<axis = 1>(a, b, a)  t = Transpose(joined)  turned = Slice(t, start, end, axis, step)
  picked = GatherElements<axis = 1>(joined, joined)  z = Less(picked, joined)
  twice = Expand(joined, wide)  y = Transpose<perm = [1, 2, 0]>(twice)
}"""


def tokens(*shape, most=5):
    return np.random.default_rng(shape).integers(-most, most, shape)


def test_lookups(tmp_path, device):
    def embedded(ids):
        return [ids, tokens(*ids.shape).astype(np.int32)]

    more = [embedded(tokens(*shape)) for shape in ((1, 1), (300, 5), (2, 0))]
    pairs = [
        [tokens(batch, s, most=2), tokens(batch, t, most=2)]
        for batch, s, t in ((2, 3, 4), (1, 0, 2), (9, 40, 0))
    ]
    cases = [
        Case("embedding", EMBEDDING, embedded(tokens(2, 3)), on_cpu, atol=1e-6, more=more),
        Case("mask", MASK, pairs[0], on_cpu, more=pairs[1:]),
        Case(
            "token beyond the table", EMBEDDING, embedded(np.array([[1, 7]])), error="index 7 is out of range"
        ),
        Case("parts that do not fit", MASK, [tokens(2, 3), tokens(3, 3)], error="cannot be joined"),
    ]
    check(tmp_path, cases, "-p", device)

"""Small models that between them take each path through the host. Each takes float32[N,2]."""

MODELS = {
    "weights": """(float[N,2] x) => (float[N,2] y, float[N,2] h)
        <float[2,2] w = {1,2,3,-4}, float[2] b = {1,2}> {
        t = MatMul(x, w)  u = Add(t, b)  h = Relu(u)  n = Neg(h)  y = MatMul(n, w) }""",
    "sizes from data": """(float[N,2] x) => (float[?] y) <int64[1] flat = {-1}> {
        r = Relu(x)  v = Reshape(r, flat)  at = NonZero(v)
        i = Reshape(at, flat)  g = Gather(v, i)  y = Neg(g) }""",
    "control flow": """(float[N,2] x) => (float[N,2] y, float[3,N,2] all)
        <int64 n = {3}, float[2] b = {1,-9}> {
        y, all = Loop(n, "", x) <body = l (int64 i, bool go, float[N,2] v)
                                       => (bool go, float[N,2] w, float[N,2] a) {
            s = ReduceMin<keepdims=0>(v)  z = Relu(s)  c = Cast<to=9>(z)  a = Abs(v)
            w = If(c) <then_branch = t () => (float[N,2] p) { p = Add(v, b) },
                       else_branch = e () => (float[N,2] q) { q = Neg(v) }> }> }""",
    "a growing cache": """(float[N,2] x) => (float[?,?] y) <int64 n = {4}> {
        y = Loop(n, "", x) <body = l (int64 i, bool go, float[N,?] past) => (bool go, float[N,?] all) {
            a = Abs(x)  all = Concat<axis=1>(past, a) }> }""",
    "a sequence": """(float[N,2] x) => (float[?,2] y) {
        a = Abs(x)  b = Neg(x)  s = SequenceConstruct(a, b)
        j = ConcatFromSequence<axis=0>(s)  y = Relu(j) }""",
}

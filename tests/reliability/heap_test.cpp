// The heap runs out at the n-th `new`, for every n, while a session runs.
// This is a program of its own, because it replaces operator new. LeakSanitizer looks for its leaks.
#include <cstdlib>
#include <new>

#include "support/devices.hpp"

namespace {

// Lets `left` allocations through. Then one fails, or all do.
struct Shortage {
  int64_t left;
  bool lasts;
};
thread_local Shortage* shortage = nullptr;

void* take(size_t size, size_t alignment) {
  const int64_t left = shortage ? shortage->left-- : 1;
  if (left == 0 || (left < 0 && shortage->lasts)) throw std::bad_alloc();
  void* memory = nullptr;
  if (posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), size) != 0)
    throw std::bad_alloc();
  return memory;
}

void* try_to_take(size_t size) noexcept {
  try {
    return take(size, 1);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

}  // namespace

// A sanitizer defines each form, so none can be left to call another.
KEEL_EXPORT void* operator new(size_t size) { return take(size, 1); }
KEEL_EXPORT void* operator new[](size_t size) { return take(size, 1); }
KEEL_EXPORT void* operator new(size_t size, const std::nothrow_t&) noexcept { return try_to_take(size); }
KEEL_EXPORT void* operator new(size_t size, std::align_val_t to) {
  return take(size, static_cast<size_t>(to));
}
KEEL_EXPORT void operator delete(void* memory) noexcept { std::free(memory); }
KEEL_EXPORT void operator delete[](void* memory) noexcept { std::free(memory); }
KEEL_EXPORT void operator delete(void* memory, size_t) noexcept { std::free(memory); }
KEEL_EXPORT void operator delete[](void* memory, size_t) noexcept { std::free(memory); }
KEEL_EXPORT void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
KEEL_EXPORT void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }

namespace keel::test {
namespace {

// Each takes float32[N,2] and gives one float32 tensor.
constexpr std::pair<const char*, const char*> kModels[] = {
    {"weights", R"((float[N,2] x) => (float[N,2] y) <float[2,2] w = {1,2,3,-4}, float[2] b = {1,2}> {
      v = Neg(b)  t = MatMul(x, w)  u = Add(t, v)  h = Relu(u)  n = Neg(h)  y = MatMul(n, w) })"},
    {"sizes from shapes and data", R"((float[N,2] x) => (float[?] y) <int64[1] flat = {-1}> {
      s = Shape(x)  t = Transpose(x)  r = Reshape(t, s)  v = Reshape(r, flat)  at = NonZero(v)
      i = Reshape(at, flat)  y = Gather(v, i) })"},
    {"control flow and a growing cache", R"((float[N,2] x) => (float[?,?] y) <int64 n = {4}> {
      y = Loop(n, "", x) <body = l (int64 i, bool go, float[N,?] past) => (bool go, float[N,?] all) {
        c = Cast<to=9>(i)
        a = If(c) <then_branch = t () => (float[N,2] p) { p = Abs(x) },
                   else_branch = e () => (float[N,2] q) { q = Neg(x) }>
        all = Concat<axis=1>(past, a) }> })"},
    {"a convolution and attention", R"((float[N,2] x) => (float[?,?,?,?] y)
      <int64[4] s = {1,2,-1,2}, float[2,2,1,1] w = {1,2,3,-4}> {
      i = Reshape(x, s)  c = Conv(i, w)  r = Relu(c)  t = Transpose<perm=[0,1,3,2]>(r)
      a = MatMul(r, t)  p = Softmax(a)  y = MatMul(p, i) })"},
    {"a sequence", R"((float[N,2] x) => (float[?,2] y) {
      a = Abs(x)  b = Neg(x)  s = SequenceConstruct(a, b)  y = ConcatFromSequence<axis=0>(s) })"},
};

// These go through the C API, so that only the library allocates during a shortage. A failure gives no value.
Value run_plain(const Session& session, const Value& x, Shortage* during, keel_code& code) {
  keel_value* const input = x.raw();
  keel_value* y = nullptr;
  shortage = during;
  code = keel_session_run(session.raw(), nullptr, nullptr, &input, 1, nullptr, &y, 1);
  shortage = nullptr;
  return Value::adopt(y);
}

Value run_bound(const Session& session, const Value& x, Shortage* during, keel_code& code) {
  IoBinding binding(session);
  binding.bind_input("x", x);
  binding.bind_output("y", Space("cpu"));
  shortage = during;
  code = keel_binding_run(binding.raw(), nullptr);
  if (code == KEEL_OK) code = keel_binding_synchronize(binding.raw());
  shortage = nullptr;
  return code == KEEL_OK ? binding.output(0) : Value();
}

void check_every_n(const char* graph, const char* provider, decltype(run_plain) run_one, bool lasts) {
  const std::string bytes = model_bytes(graph);
  const Options options = on({provider}).threads(1);
  // The second outgrows the first one's memory.
  const Value inputs[] = {random_floats({2, 2}, 1), random_floats({20, 2}, 2)};
  std::vector<Floats> expected;
  for (const Value& x : inputs)
    expected.push_back(run(Session::from_bytes(bytes, options), {x})[0].to_vector<float>());

  int64_t failures = 0;
  for (int64_t n = 0;; ++n) {
    const Session session = Session::from_bytes(bytes, options);
    Shortage nth{n, lasts};
    for (Shortage* during : {&nth, static_cast<Shortage*>(nullptr)}) {
      for (size_t i = 0; i < std::size(inputs); ++i) {
        keel_code code = KEEL_OK;
        const Value y = run_one(session, inputs[i], during, code);
        failures += code != KEEL_OK;
        BOOST_REQUIRE_MESSAGE(code == KEEL_OK ? y.to_vector<float>() == expected[i]
                                              : code == KEEL_OUT_OF_MEMORY && during && during->left < 0,
                              "at " << n << ": " << (code == KEEL_OK ? "a wrong result" : keel_last_error()));
      }
    }
    if (nth.left >= 0) break;
  }
  BOOST_TEST(failures > 10);
}

BOOST_AUTO_TEST_CASE(the_heap_runs_out_in_a_run) {
  for (const auto& [name, graph] : kModels) {
    for (const char* provider : {"cpu", "sim:lazy=true,skip_ops=Neg"}) {
      for (const auto run_one : {run_plain, run_bound}) {
        for (const bool lasts : {false, true}) {
          BOOST_TEST_CONTEXT(name << " on " << provider << ", bound: " << (run_one == run_bound)
                                  << ", lasting: " << lasts) {
            check_every_n(graph, provider, run_one, lasts);
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace keel::test

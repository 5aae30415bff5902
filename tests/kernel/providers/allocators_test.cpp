#include <unistd.h>

#include <fstream>

#include "support/devices.hpp"
#include "values/poison.hpp"

namespace keel::test {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr const char* kProviders[] = {"cpu", "sim", "custom_ops"};
// Its softmaxes need an arena, as well as an output.
constexpr const char* kSoftmaxes =
    "(float[N,M] x) => (float[N,M] y) { a = Softmax<axis=0>(x) b = Transpose(a) "
    "c = Softmax<axis=0>(b) y = Transpose(c) }";

int64_t resident_bytes() {
  int64_t size = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

void check_stats(const Allocator& allocator, const std::map<std::string, int64_t>& expected) {
  for (const auto& [key, value] : expected) {
    BOOST_TEST_CONTEXT(key) { BOOST_TEST(stat(allocator, key) == value); }
  }
}

BOOST_AUTO_TEST_SUITE(allocators)

BOOST_AUTO_TEST_CASE(every_key_follows_allocating_freeing_and_trimming) {
  for (const char* name : kProviders) {
    BOOST_TEST_CONTEXT(name) {
      const Allocator allocator = Runtime(on({name})).allocator(name);
      check_stats(allocator, {{"Limit", -1},
                              {"InUse", 0},
                              {"TotalAllocated", 0},
                              {"MaxInUse", 0},
                              {"MaxAllocSize", 0},
                              {"NumAllocs", 0},
                              {"NumReserves", 0},
                              {"NumArenaExtensions", 0},
                              {"NumArenaShrinkages", 0}});
      allocator.free(allocator.allocate(1024));
      void* again = allocator.allocate(1024);
      check_stats(allocator, {{"InUse", 1024},
                              {"MaxInUse", 1024},
                              {"MaxAllocSize", 1024},
                              {"NumAllocs", 2},
                              {"TotalAllocated", 1024},
                              {"NumArenaExtensions", 1}});
      allocator.free(allocator.allocate(4096));
      check_stats(allocator,
                  {{"InUse", 1024}, {"MaxInUse", 5120}, {"MaxAllocSize", 4096}, {"TotalAllocated", 5120}});
      allocator.reset_peak();
      check_stats(allocator, {{"InUse", 1024}, {"MaxInUse", 1024}, {"MaxAllocSize", 0}, {"NumAllocs", 3}});
      allocator.trim();
      check_stats(allocator, {{"InUse", 1024}, {"TotalAllocated", 1024}, {"NumArenaShrinkages", 1}});
      allocator.free(again);
      KEEL_CHECK_CONTAINS(error_of([&] { allocator.free(again); }), "has been freed already");
    }
  }
}

BOOST_AUTO_TEST_CASE(providers_add_keys_of_their_own) {
  const Runtime runtime(on({"sim:device=2", "custom_ops"}));
  BOOST_TEST(runtime.allocator_names() == std::vector<std::string>({"sim:2", "custom_ops", "cpu"}));
  const Value device = runtime.copy_to(Value::zeros(DType::kUint8, {kMiB}), "sim:2");
  check_stats(runtime.allocator("sim:2"), {{"DeviceBytes", kMiB}, {"NumDeviceAllocs", 1}, {"NumCopies", 1}});
  const Value host = runtime.copy_to(device, "cpu");
  const int64_t red_zone = host::kPoisons ? 64 : 0;
  check_stats(runtime.allocator("cpu"), {{"MappedBytes", kMiB + red_zone}});
  KEEL_CHECK_CONTAINS(error_of([&] { runtime.allocator("sim:0"); }), "there is no allocator 'sim:0'");
}

BOOST_AUTO_TEST_CASE(weights_are_counted_once_whether_plain_or_packed) {
  const std::string weight =
      "s = Constant<value_ints=[512, 512]>() w = ConstantOfShape<value=float[1]{0.1}>(s)";
  for (const char* name : {"cpu", "sim"}) {
    for (const char* op : {"Add", "MatMul"}) {
      BOOST_TEST_CONTEXT(op << " on " << name) {
        const Session session = load(
            "(float[512,512] x) => (float[512,512] y) { " + weight + " y = " + op + "(x, w) }", on({name}));
        const Allocator allocator = session.allocator(name);
        BOOST_TEST(stat(allocator, "InUse") >= kMiB);
        BOOST_TEST(stat(allocator, "InUse") < 2 * kMiB);
        BOOST_TEST(stat(allocator, "NumReserves") >= 1);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(memory_from_a_sessions_allocator_outlives_the_session) {
  Value input;
  {
    const Session session = load("(float[2] x) => (float[2] y) { y = Neg(x) }", on({"sim"}));
    input = session.allocator("sim").create_value(DType::kFloat32, {2});
    check_stats(session.allocator("sim"), {{"InUse", 64}});
    session.runtime().copy(floats({1, 2}), input);
    KEEL_CHECK_FLOATS(run(session, {input})[0].to_vector<float>(), {-1, -2});
  }
  KEEL_CHECK_FLOATS(read(Runtime(on({"sim"})), input), {1, 2});
}

BOOST_AUTO_TEST_CASE(trimming_returns_memory_to_the_system,
                     *boost::unit_test::precondition([](auto) { return resident_bytes() > 0; })) {
  const Value input = random_floats({2048, 2048}, 1);
  for (const char* name : {"cpu", "sim"}) {
    BOOST_TEST_CONTEXT(name) {
      const Session session = load(kSoftmaxes, on({name}));
      const Allocator allocator = session.allocator(name);
      const float corner = run(session, {input})[0].span<float>()[0];
      const int64_t held = stat(allocator, "TotalAllocated"), before = resident_bytes();
      BOOST_TEST(held >= 32 * kMiB);
      allocator.trim();
      check_stats(allocator, {{"InUse", 0}, {"TotalAllocated", 0}});
      BOOST_TEST(before - resident_bytes() >= 30 * kMiB);
      BOOST_TEST(run(session, {input})[0].span<float>()[0] == corner);
    }
  }
}

BOOST_AUTO_TEST_CASE(passing_the_limit_is_an_error_that_the_session_survives) {
  for (const std::string name : {"cpu", "sim"}) {
    BOOST_TEST_CONTEXT(name) {
      const Session session = load(kSoftmaxes, on({name + ":memory_limit=1MiB"}));
      const Allocator allocator = session.allocator(name);
      // Too large for the input, for the arena, and only for all of them together.
      for (const int64_t rows : {1024, 200, 130}) {
        const auto too_much = [&] { run(session, {random_floats({rows, 1024}, 1)}); };
        BOOST_CHECK_EXCEPTION(too_much(), Error,
                              [](const Error& e) { return e.code() == KEEL_OUT_OF_MEMORY; });
        KEEL_CHECK_CONTAINS(error_of(too_much), "its memory_limit is 1048576");
        KEEL_CHECK_FLOATS(run(session, {floats({3, 3}, {1, 2})})[0].to_vector<float>(), {0.5, 0.5});
      }
      check_stats(allocator, {{"Limit", kMiB}});
      BOOST_TEST(stat(allocator, "MaxInUse") <= kMiB);
      // What idle runs keep for reuse makes way.
      allocator.free(allocator.allocate(kMiB));
      KEEL_CHECK_CONTAINS(error_of([&] { allocator.allocate(kMiB + 1); }), "memory_limit");
    }
  }
}

BOOST_AUTO_TEST_CASE(an_arena_that_an_earlier_run_grew_makes_way) {
  // N sizes the arena, and M an output: one that is planned, and one that its kernel allocates.
  for (const std::string last : {"Neg", "NonZero"}) {
    BOOST_TEST_CONTEXT(last) {
      const std::string nodes = "{ s = Softmax(a) y = ReduceMax(s) z = " + last + "(b) }";
      const Session session =
          load("(float[N] a, int64[M] b) => (float[1] y, int64[] z) " + nodes, on({"cpu:memory_limit=1MiB"}));
      run(session, {random_floats({200'000}, 1), ints({1})});
      BOOST_TEST(run(session, {floats({1}), ints(std::vector<int64_t>(75'000, 1))})[1].count() == 75'000);
    }
  }
}

BOOST_AUTO_TEST_CASE(weights_past_the_limit_fail_the_load) {
  const char* graph =
      "(float[1] x) => (float[4096] y) <int64[1] s = {4096}> { w = ConstantOfShape(s) y = Add(x, w) }";
  KEEL_CHECK_CONTAINS(error_of([&] { load(graph, on({"sim:memory_limit=1KiB"})); }),
                      "weight 'w': sim:0 cannot allocate 16384 bytes");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace keel::test

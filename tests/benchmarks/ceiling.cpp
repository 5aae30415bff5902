// Prints the most that THREADS threads of this machine can do, as JSON: float32 FMA, and reading from memory.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "benchmarks/ceiling.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <span>
#include <string>
#include <thread>
#include <vector>

HWY_BEFORE_NAMESPACE();
namespace keel::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Returns the number of operations. Twelve chains cover the latency of any FMA unit, and fit in 16 registers.
double multiply_add(float seed) {
  constexpr int kSteps = 4'000'000;
  constexpr int kChains = 12;
  const hn::ScalableTag<float> d;
  const auto x = hn::Set(d, seed);
  auto a = hn::Iota(d, 1), b = hn::Iota(d, 2), c = hn::Iota(d, 3), e = hn::Iota(d, 4), f = hn::Iota(d, 5),
       g = hn::Iota(d, 6), h = hn::Iota(d, 7), i = hn::Iota(d, 8), j = hn::Iota(d, 9), k = hn::Iota(d, 10),
       l = hn::Iota(d, 11), m = hn::Iota(d, 12);
  const auto advance = [&](auto&... chains) HWY_ATTR {
    for (int step = 0; step < kSteps; ++step) ((chains = hn::MulAdd(chains, x, x)), ...);
    hwy::PreventElision((hn::ReduceSum(d, chains) + ...));
  };
  advance(a, b, c, e, f, g, h, i, j, k, l, m);
  return 2.0 * kChains * kSteps * static_cast<double>(hn::Lanes(d));
}

// Returns the number of bytes.
double read(std::span<const uint32_t> words, size_t streams) {
  const hn::ScalableTag<uint32_t> d;
  const size_t length = words.size() / streams;
  auto sum = hn::Zero(d);
  for (size_t at = 0; at + hn::Lanes(d) <= length; at += hn::Lanes(d)) {
    for (size_t stream = 0; stream < streams; ++stream) {
      sum = hn::Add(sum, hn::LoadU(d, &words[stream * length + at]));
    }
  }
  hwy::PreventElision(hn::ReduceSum(d, sum));
  return static_cast<double>(words.size_bytes());
}

}  // namespace keel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel {
namespace {

HWY_EXPORT(multiply_add);
HWY_EXPORT(read);

// The best of several tries, in billions of what `work(thread)` returns per second.
double best_rate(size_t threads, const auto& work) {
  double best = 0;
  for (int tries = 0; tries < 10; ++tries) {
    std::vector<double> done(threads);
    const auto start = std::chrono::steady_clock::now();
    {
      std::vector<std::jthread> team;
      team.reserve(threads);
      for (size_t t = 0; t < threads; ++t) team.emplace_back([&, t] { done[t] = work(t); });
    }
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, done[0] * static_cast<double>(threads) / time.count());
  }
  return best;
}

void print_ceiling(size_t threads) {
  // Far more than any last-level cache. The odd length keeps the streams in different cache sets.
  const size_t share = (size_t{1} << 28) / threads + 4160;
  const std::vector<uint32_t> memory(share * threads, 1);
  const auto multiply = [](size_t t) { return HWY_DYNAMIC_DISPATCH(multiply_add)(t % 2 ? 0.5F : 0.25F); };
  // Zen 4 reads several streams faster than one, and Zen 5 slower.
  double gigabytes = 0;
  for (const size_t streams : {1, 4}) {
    const auto read_share = [&](size_t t) {
      return HWY_DYNAMIC_DISPATCH(read)(std::span(memory).subspan(t * share, share), streams);
    };
    gigabytes = std::max(gigabytes, best_rate(threads, read_share));
  }
  std::cout << R"({"gflops": )" << best_rate(threads, multiply) << R"(, "gigabytes": )" << gigabytes << "}\n";
}

}  // namespace
}  // namespace keel

int main(int count, char** arguments) { keel::print_ceiling(count > 1 ? std::stoul(arguments[1]) : 1); }
#endif

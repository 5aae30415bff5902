// The random numbers of every operator that draws any.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <random>
#include <span>

namespace keel::cpu {

// The numbers of one run. They are those of NumPy's RandomState, which ONNX's reference draws from.
// It is a Mersenne Twister of its own, because std::mt19937 makes them one at a time, and is ten times
// slower. Draw only one kind from each.
class Generator {
 public:
  static constexpr int kWords = 624;

  explicit Generator(uint32_t seed);

  // In [0, 1).
  void uniform(std::span<double> values) { draw(values, false); }
  // With mean 0 and deviation 1.
  void normal(std::span<double> values) { draw(values, true); }

 private:
  // The loops run on past the end by up to a vector.
  static constexpr int kSlack = 16;

  void draw(std::span<double> values, bool normal);

  alignas(64) uint32_t state_[kWords + kSlack] = {};
  alignas(64) double made_[kWords / 2 + kSlack];
  size_t next_ = 0, end_ = 0;  // the part of made_ that is still to be drawn
};

// Gives each run of a kernel a generator of its own, also when runs overlap. With a seed, each new session
// gives the same sequence of them.
class Generators {
 public:
  explicit Generators(std::optional<uint32_t> seed) : next_seed_(seed ? *seed : std::random_device()()) {}

  // An odd step visits every seed, and keeps apart the runs of nodes whose seeds are neighbours.
  Generator next() const { return Generator(next_seed_.fetch_add(0x9E3779B9)); }

 private:
  mutable std::atomic<uint32_t> next_seed_;
};

}  // namespace keel::cpu

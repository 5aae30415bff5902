// Reading an image at positions that are known only when running.
#pragma once

#include <keel/sdk/stages.hpp>

#include "sampling/filter.hpp"

namespace keel::cpu {

struct Sampler {
  enum Padding { kZeros, kBorder, kReflection };

  Filter filter;
  Padding padding = kZeros;
  bool mirrors_at_centres = false;  // of the outermost elements, and not at their outer edges
};

// The elements and weights that each of several points reads. They are found once, and serve every channel.
template <class T>
class Stencils {
 public:
  struct Tap {
    int64_t offset;
    T weight;
  };

  // The most taps that a point can have, and the memory that some points need, in whole cache lines.
  static int64_t most_taps(const Sampler& sampler, size_t rank);
  static size_t bytes(const Sampler& sampler, size_t rank, int64_t points);

  // `dims` are the image's, and must outlive this.
  Stencils(const Sampler& sampler, sdk::Ints dims, int64_t points, void* memory)
      : sampler_(sampler),
        dims_(dims),
        starts_(static_cast<int64_t*>(memory)),
        taps_(reinterpret_cast<Tap*>(starts_ + points + 1)) {
    starts_[0] = 0;
  }

  // Adds the next point. It has a position in elements along each axis, and its value is scaled by `factor`.
  void add(const T* position, T factor = 1);

  // Empty for a point that reads only zeros.
  std::span<const Tap> of(int64_t point) const {
    return {taps_ + starts_[point], taps_ + starts_[point + 1]};
  }

  // Writes the value at each point, for several channels. An element has `parts` numbers, and the channels of
  // `values` are `stride` elements apart.
  void read(const T* images, int64_t channels, T* values, int64_t stride, int64_t parts = 1) const;

 private:
  // An element of an axis, or -1 for the padding's zero.
  int64_t locate(int64_t index, int64_t size) const;
  // The usual point: bilinear, with all four taps in the image. Returns false for any other.
  bool add_inside_plane(const T* position, T factor);
  int taps_along(T position, int64_t size, Tap* taps) const;
  template <int kChannels>
  void read_together(const T* images, T* values, int64_t stride, int64_t parts) const;

  Sampler sampler_;
  sdk::Ints dims_;
  int64_t* starts_;
  Tap* taps_;
  int64_t count_ = 0;
};

extern template class Stencils<float>;
extern template class Stencils<double>;

}  // namespace keel::cpu

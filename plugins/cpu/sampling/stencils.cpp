#include "sampling/stencils.hpp"

namespace keel::cpu {

template <class T>
int64_t Stencils<T>::most_taps(const Sampler& sampler, size_t rank) {
  return sampler.filter.mode == Filter::kNearest ? 1 : int64_t{1} << (rank * sampler.filter.radius());
}

template <class T>
size_t Stencils<T>::bytes(const Sampler& sampler, size_t rank, int64_t points) {
  const int64_t taps = sdk::checked_product(sdk::Dims{points, most_taps(sampler, rank)});
  return sdk::round_up((points + 1) * sizeof(int64_t) + taps * sizeof(Tap), KEEL_ALIGNMENT);
}

template <class T>
int64_t Stencils<T>::locate(int64_t index, int64_t size) const {
  if (index >= 0 && index < size) return index;
  if (sampler_.padding == Sampler::kZeros || size == 0) return -1;
  if (sampler_.padding == Sampler::kBorder || size == 1) return index < 0 ? 0 : size - 1;
  const int64_t repeated = sampler_.mirrors_at_centres ? 0 : 1, period = 2 * (size - 1 + repeated);
  const int64_t phase = (index % period + period) % period;
  return phase < size ? phase : period - repeated - phase;
}

template <class T>
int Stencils<T>::taps_along(T position, int64_t size, Tap* taps) const {
  const Filter& filter = sampler_.filter;
  if (std::isnan(position)) {
    taps[0] = {0, position};
    return filter.mode != Filter::kNearest && size > 0;
  }
  position = std::clamp<T>(position, -0x1p60, 0x1p60);
  if (filter.mode == Filter::kNearest) {
    taps[0] = {locate(std::llrint(position), size), 1};
    return taps[0].offset >= 0;
  }
  auto below = static_cast<int64_t>(position);
  below -= below > position;
  const T fraction = position - below;
  int count = 0;
  for (int step = 1 - filter.radius(); step <= filter.radius(); ++step) {
    taps[count] = {locate(below + step, size), filter.weight(step - fraction)};
    count += taps[count].offset >= 0;
  }
  return count;
}

template <class T>
bool Stencils<T>::add_inside_plane(const T* position, T factor) {
  if (dims_.size() != 2 || sampler_.filter.mode != Filter::kLinear) return false;
  const T y = position[0], x = position[1];
  const int64_t height = dims_[0], width = dims_[1];
  if (!(y >= 0 && x >= 0 && y < static_cast<T>(height) && x < static_cast<T>(width))) return false;
  const auto row = static_cast<int64_t>(y), column = static_cast<int64_t>(x);
  if (row + 1 >= height || column + 1 >= width) return false;
  const T down = y - row, right = x - column, upper = factor * (1 - down), lower = factor * down;
  const int64_t offset = row * width + column;
  Tap* taps = taps_ + starts_[count_];
  taps[0] = {offset, upper * (1 - right)};
  taps[1] = {offset + 1, upper * right};
  taps[2] = {offset + width, lower * (1 - right)};
  taps[3] = {offset + width + 1, lower * right};
  starts_[count_ + 1] = starts_[count_] + 4;
  ++count_;
  return true;
}

template <class T>
void Stencils<T>::add(const T* position, T factor) {
  Tap* taps = taps_ + starts_[count_];
  if (add_inside_plane(position, factor)) return;
  taps[0] = {0, factor};
  int64_t count = 1;
  for (size_t axis = 0; axis < dims_.size(); ++axis) {
    Tap along[4];
    const int fanout = taps_along(position[axis], dims_[axis], along);
    // Backwards, so that no tap is overwritten before it has been multiplied out.
    for (int64_t i = count; i-- > 0;) {
      const Tap outer = taps[i];
      for (int j = 0; j < fanout; ++j) {
        taps[i * fanout + j] = {outer.offset * dims_[axis] + along[j].offset, outer.weight * along[j].weight};
      }
    }
    count *= fanout;
  }
  starts_[count_ + 1] = starts_[count_] + count;
  ++count_;
}

template <class T>
template <int kChannels>
void Stencils<T>::read_together(const T* images, T* values, int64_t stride, int64_t parts) const {
  const int64_t area = sdk::product(dims_) * parts;
  for (int64_t point = 0; point < count_; ++point) {
    T sums[kChannels] = {};
    const auto gather = [&](auto taps) {
#pragma GCC unroll 4
      for (const Tap& tap : taps) {
#pragma GCC unroll 8
        for (int i = 0; i < kChannels; ++i) sums[i] += tap.weight * images[i * area + tap.offset * parts];
      }
    };
    const std::span taps = of(point);
    taps.size() == 4 ? gather(taps.template first<4>()) : gather(taps);
#pragma GCC unroll 8
    for (int i = 0; i < kChannels; ++i) values[(i * stride + point) * parts] = sums[i];
  }
}

template <class T>
void Stencils<T>::read(const T* images, int64_t channels, T* values, int64_t stride, int64_t parts) const {
  constexpr int kMany = 8, kFew = 3;  // channels that share the loading of a tap
  const int64_t area = sdk::product(dims_);
  for (int64_t part = 0; part < parts; ++part) {
    for (int64_t channel = 0; channel < channels;) {
      const T* from = images + channel * area * parts + part;
      T* to = values + channel * stride * parts + part;
      if (channel + kMany <= channels) {
        read_together<kMany>(from, to, stride, parts);
        channel += kMany;
      } else if (channel + kFew <= channels) {
        read_together<kFew>(from, to, stride, parts);
        channel += kFew;
      } else {
        read_together<1>(from, to, stride, parts);
        ++channel;
      }
    }
  }
}

template class Stencils<float>;
template class Stencils<double>;

}  // namespace keel::cpu

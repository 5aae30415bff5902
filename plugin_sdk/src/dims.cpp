#include <algorithm>
#include <keel/sdk/dims.hpp>

namespace keel::sdk {

void Dims::insert(size_t index, int64_t value) {
  push_back(value);
  std::rotate(begin() + index, end() - 1, end());
}

void Dims::erase(size_t index) {
  std::copy(begin() + index + 1, end(), begin() + index);
  pop_back();
}

int64_t checked_product(Ints dims) {
  // Leaves room to count bytes, and to add sizes up, without overflow.
  constexpr int64_t kMost = int64_t{1} << 52;
  int64_t nonzero = 1;
  bool empty = false;
  for (const int64_t dim : dims) {
    require(dim >= 0, "shape ", dims, " has a negative dimension");
    if (dim == 0) {
      empty = true;
      continue;
    }
    const bool small = (nonzero | dim) < (1 << 26);
    require(small || nonzero <= kMost / dim, "shape ", dims, " is too large for any memory");
    nonzero *= dim;
  }
  // No memory bounds an empty tensor, and a kernel may count through its other axes, deaf to any timeout.
  require(!empty || nonzero <= int64_t{1} << 32, "shape ", dims,
          " is empty, but its other sizes are too large");
  return empty ? 0 : nonzero;
}

Dims strides_of(Ints dims) {
  Dims strides(dims);
  int64_t stride = 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= dims[axis];
  }
  return strides;
}

uint32_t axis_mask(Ints axes, int64_t rank) {
  require(rank <= KEEL_MAX_RANK, "a tensor has at most ", KEEL_MAX_RANK, " dimensions");
  uint32_t mask = 0;
  for (const int64_t axis : axes) {
    const uint32_t bit = 1U << normalize_axis(axis, rank);
    require((mask & bit) == 0, "axes ", axes, " name an axis twice");
    mask |= bit;
  }
  return mask;
}

Dims broadcast(Ints a, Ints b) {
  const Ints shorter = a.size() < b.size() ? a : b;
  Dims result(a.size() < b.size() ? b : a);
  int64_t* dim = result.end() - shorter.size();
  for (const int64_t other : shorter) {
    require(*dim == other || *dim == 1 || other == 1, "shapes ", a, " and ", b, " do not broadcast");
    if (*dim == 1) *dim = other;
    ++dim;
  }
  return result;
}

Dims broadcast_strides(Ints dims, Ints to) {
  require(dims.size() <= to.size(), "shape ", dims, " does not broadcast to ", to);
  Dims strides = Dims::filled(to.size(), 0);
  const size_t skipped = to.size() - dims.size();
  int64_t stride = 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (dims[axis] == 1) continue;
    require(dims[axis] == to[skipped + axis], "shape ", dims, " does not broadcast to ", to);
    strides[skipped + axis] = stride;
    stride *= dims[axis];
  }
  return strides;
}

}  // namespace keel::sdk

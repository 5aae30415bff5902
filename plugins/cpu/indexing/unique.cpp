// Unique. A hash table finds the distinct slices, so only those are sorted. All NaNs count as one value.
#include <algorithm>
#include <numeric>

#include "indexing/gather.hpp"
#include "indexing/order_key.hpp"
#include "operator.hpp"

namespace keel::cpu {
namespace {

// The input is [outer, size, inner] numbers or strings, of which a complex element has two.
struct Slices {
  Dims dims;
  int axis;
  int64_t outer, size, inner;
  DType dtype;
  size_t keys, table, groups, classes, order;  // offsets in the workspace

  int64_t width() const { return outer * inner; }
  size_t table_size() const { return std::bit_ceil<size_t>(2 * size + 2); }
};

// One distinct slice.
struct Group {
  uint64_t first_key;  // decides most comparisons without a look at the slice
  int64_t first, count;
};

// Writes each slice as a row of keys, which compare as its elements do.
void make_keys(const Slices& slices, const Frame& frame) {
  const Tensor input = frame.input(0);
  if (input.count() == 0) return;
  auto* keys = frame.workspace<uint64_t>(slices.keys);
  if (slices.dtype == DType::kString) {
    // A string's key is its rank.
    const auto text = [&](int64_t i) { return text_of(input.data<keel_string>()[i]); };
    const std::span order(frame.workspace<int64_t>(slices.order), input.count());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, text);
    for (size_t i = 0, rank = 0; i < order.size(); ++i) {
      rank += i > 0 && text(order[i]) != text(order[i - 1]);
      const int64_t line = order[i] / slices.inner;
      keys[line % slices.size * slices.width() + line / slices.size * slices.inner +
           order[i] % slices.inner] = rank;
    }
    return;
  }
  with_ordered_type(slices.dtype, [&]<class T>(T) {
    const T* from = input.data<T>();
    for (int64_t outer = 0; outer < slices.outer; ++outer) {
      for (int64_t slice = 0; slice < slices.size; ++slice) {
        uint64_t* to = keys + slice * slices.width() + outer * slices.inner;
        for (int64_t i = 0; i < slices.inner; ++i) to[i] = order_key(*from++);
      }
    }
  });
}

// Returns the groups in the order of their first slices, and writes each slice's group to `classes`.
std::span<Group> find_groups(const Slices& slices, const Frame& frame) {
  const int64_t width = slices.width();
  const auto* keys = frame.workspace<const uint64_t>(slices.keys);
  auto* groups = frame.workspace<Group>(slices.groups);
  auto* classes = frame.workspace<int64_t>(slices.classes);
  const std::span table(frame.workspace<int64_t>(slices.table), slices.table_size());
  std::ranges::fill(table, -1);
  size_t count = 0;
  for (int64_t slice = 0; slice < slices.size; ++slice) {
    const std::span row(keys + slice * width, width);
    const uint64_t first_key = row.empty() ? 0 : row[0];
    uint64_t hash = 0;
    for (const uint64_t key : row) hash = (std::rotl(hash, 23) ^ key ^ key >> 32) * 0x9E3779B97F4A7C15;
    const auto matches = [&](const Group& group) {
      return group.first_key == first_key &&
             (width <= 1 || std::equal(row.begin(), row.end(), keys + group.first * width));
    };
    size_t slot = hash >> (64 - std::countr_zero(table.size()));
    while (table[slot] >= 0 && !matches(groups[table[slot]])) slot = (slot + 1) & (table.size() - 1);
    if (table[slot] < 0) {
      table[slot] = count;
      groups[count++] = {first_key, slice, 0};
    }
    classes[slice] = table[slot];
    ++groups[table[slot]].count;
  }
  return {groups, count};
}

class Unique {
 public:
  explicit Unique(Setup& node)
      : axis_(node.get_int("axis", 0)), flat_(!node.has("axis")), sorted_(node.get_int("sorted") != 0) {
    for (size_t i = 0; i < std::size(wanted_); ++i) {
      wanted_[i] = static_cast<bool>(node.output(i));
      if (wanted_[i]) node.dynamic_output(i);
    }
  }

  Slices prepare(Shapes& shapes) const {
    const Tensor input = shapes.input(0);
    Slices slices{.dims = flat_ ? Dims{input.count()} : Dims(input.dims()), .dtype = input.dtype()};
    const Ints dims = slices.dims;
    slices.axis = normalize_axis(axis_, dims.size());
    if (slices.dtype == DType::kBool) slices.dtype = DType::kUint8;
    if (slices.dtype == DType::kComplex64) slices.dtype = DType::kFloat32;
    if (slices.dtype == DType::kComplex128) slices.dtype = DType::kFloat64;
    slices.outer = product(dims.first(slices.axis));
    slices.size = dims[slices.axis];
    slices.inner = product(dims.subspan(slices.axis + 1)) * (size_of(input.dtype()) / size_of(slices.dtype));
    slices.keys = shapes.add_workspace(slices.size * slices.width() * sizeof(uint64_t));
    slices.table = shapes.add_workspace(slices.table_size() * sizeof(int64_t));
    slices.groups = shapes.add_workspace(slices.size * sizeof(Group));
    slices.classes = shapes.add_workspace(slices.size * sizeof(int64_t));
    if (slices.dtype == DType::kString) slices.order = shapes.add_workspace(input.count() * sizeof(int64_t));
    return slices;
  }

  void run(const Slices& slices, Frame& frame) const {
    make_keys(slices, frame);
    const std::span<Group> groups = find_groups(slices, frame);
    if (sorted_) {
      const auto row = [&](const Group& group) {
        return std::span(frame.workspace<const uint64_t>(slices.keys) + group.first * slices.width(),
                         slices.width());
      };
      std::ranges::sort(groups, [&](const Group& a, const Group& b) {
        return a.first_key != b.first_key ? a.first_key < b.first_key
                                          : std::ranges::lexicographical_compare(row(a), row(b));
      });
    }
    // The table has served, and has room for both lists.
    const int64_t count = std::ssize(groups);
    auto* firsts = frame.workspace<int64_t>(slices.table);
    int64_t* places = firsts + count;
    const auto* classes = frame.workspace<const int64_t>(slices.classes);
    for (int64_t i = 0; i < count; ++i) {
      firsts[i] = groups[i].first;
      places[classes[firsts[i]]] = i;
    }
    const auto list = [&](size_t output, int64_t size) {
      return frame.allocate_output(output, Dims{size}).data<int64_t>();
    };
    if (wanted_[0]) output_slices(frame, slices.dims, slices.axis, Ints(firsts, count));
    if (wanted_[1]) std::copy_n(firsts, count, list(1, count));
    if (wanted_[2])
      std::transform(classes, classes + slices.size, list(2, slices.size),
                     [=](int64_t i) { return places[i]; });
    if (wanted_[3]) std::ranges::transform(groups, list(3, count), &Group::count);
  }

 private:
  int64_t axis_;
  bool flat_, sorted_;
  bool wanted_[4];
};

const Register<Unique> kUnique({"Unique", kFloats | kIntegers |
                                              DTypes{DType::kBool, DType::kString, DType::kComplex64,
                                                     DType::kComplex128}});

}  // namespace
}  // namespace keel::cpu

// SplitToSequence and ConcatFromSequence.
#include <algorithm>

#include "movement/parts.hpp"
#include "operator.hpp"

namespace keel::cpu {
namespace {

class SplitToSequence {
 public:
  explicit SplitToSequence(const Node& node)
      : axis_(node.get_int("axis")), drops_axis_(node.get_int("keepdims") == 0 && !node.input(1)) {}

  void prepare(Shapes& /*shapes*/) const {}

  void run(Frame& frame) const {
    const Tensor whole = frame.input(0);
    const int axis = normalize_axis(axis_, whole.rank());
    const int64_t step = product(whole.dims().subspan(axis + 1)) * size_of(whole.dtype());
    Dims dims = whole.dims();
    if (drops_axis_) dims.erase(axis);
    std::vector<Value> items;
    std::vector<const keel_tensor*> parts;
    std::vector<int64_t> ends;
    for_each_size(frame.input(1), whole.dim(axis), [&](int64_t size) {
      frame.check_cancelled();
      if (!drops_axis_) dims[axis] = size;
      parts.push_back(items.emplace_back(frame.make_tensor(whole.dtype(), dims)).tensor().raw());
      ends.push_back((ends.empty() ? 0 : ends.back()) + size * step);
    });
    split_parts({product(whole.dims().first(axis)), ends}, whole, parts, frame.threads());
    frame.set_output(0, frame.make_container(KEEL_SEQUENCE, items));
  }

 private:
  // Even sizes are not listed first: an empty tensor may have billions, which memory_limit would not see.
  template <class Visit>
  static void for_each_size(Tensor split, int64_t length, const Visit& visit) {
    if (split && split.rank() > 0) {
      std::vector<int64_t> sizes(split.count());
      for (int64_t i = 0; i < split.count(); ++i) sizes[i] = split.int_at(i);
      check_split(sizes, length);
      std::ranges::for_each(sizes, visit);
      return;
    }
    const int64_t size = split ? split.int_scalar() : 1;
    require(size > 0, "cannot split into parts of length ", size);
    for (int64_t left = length; left > 0; left -= size) visit(std::min(size, left));
  }

  int64_t axis_;
  bool drops_axis_;
};

class ConcatFromSequence {
 public:
  explicit ConcatFromSequence(Setup& node)
      : axis_(node.get_int("axis")), stacks_(node.get_int("new_axis") != 0) {
    node.dynamic_output(0);
  }

  void prepare(Shapes& /*shapes*/) const {}

  void run(Frame& frame) const {
    const Value sequence = frame.input_value(0);
    require(sequence.item_count() > 0, "the sequence is empty");
    std::vector<Value> items(sequence.item_count());
    std::vector<const keel_tensor*> parts(items.size());
    for (size_t i = 0; i < items.size(); ++i) {
      items[i] = frame.fetch(sequence.item(i));
      parts[i] = items[i].tensor().raw();
    }
    const Tensor first = parts[0];
    const int axis = normalize_axis(axis_, first.rank() + (stacks_ ? 1 : 0));
    Dims dims = stacks_ ? Dims(first.dims()) : joined_dims(parts, axis);
    if (stacks_) dims.insert(axis, parts.size());
    std::vector<int64_t> ends;
    for (const Tensor part : parts) {
      require(part.dtype() == first.dtype(), "the sequence holds both ", first.dtype(), " and ",
              part.dtype());
      require(!stacks_ || same(part.dims(), first.dims()), "shapes ", first.dims(), " and ", part.dims(),
              " cannot be stacked");
      ends.push_back((ends.empty() ? 0 : ends.back()) +
                     bytes_of(part.dtype(), product(part.dims().subspan(axis))));
    }
    join_parts({product(first.dims().first(axis)), ends}, parts, frame.allocate_output(0, dims),
               frame.threads());
  }

 private:
  int64_t axis_;
  bool stacks_;
};

const Register<SplitToSequence> kSplitToSequence({"SplitToSequence", kWholeBytes});
const Register<ConcatFromSequence> kConcatFromSequence({"ConcatFromSequence"});

}  // namespace
}  // namespace keel::cpu

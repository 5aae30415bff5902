// Gather, GatherElements and GatherND, as three index spaces for one kernel.
#include "operators/gather.hpp"

#include <algorithm>
#include <keel/sdk/rules/gather.hpp>
#include <ranges>

#include "device/queues.hpp"

namespace keel::cuda {
namespace {

// The output as `dims`, with the strides of the data and the indices over them. The indices pick along the
// data's axes from `first` to `last`.
GatherParameters describe(const Shapes& shapes, Ints dims, Ints data_strides, Ints index_strides,
                          size_t first, size_t last) {
  const Tensor data = shapes.input(0);
  if (last - first > kMaxRank) refuse("more than ", kMaxRank, " dimensions are not supported");
  GatherParameters p{.count = checked_product(dims),
                     .unit = static_cast<int32_t>(size_of(data.dtype())),
                     .depth = static_cast<int32_t>(last - first),
                     .narrow_indices = shapes.input(1).dtype() == DType::kInt32};
  p.box = merge_axes(dims, {{data_strides, &p.data.strides}, {index_strides, &p.indices.strides}});
  std::copy_n(data.dims().begin() + first, p.depth, p.sizes);
  std::copy_n(strides_of(data.dims()).begin() + first, p.depth, p.steps);
  return p;
}

class Picker {
 public:
  explicit Picker(Setup& node) : rule_(gather_rule(node)), site_(FaultSite::label_of(node)) {}

  GatherParameters prepare(Shapes& shapes) const { return rule_(shapes); }

  void run(GatherParameters p, Frame& frame) const {
    p.data.data = frame.input(0).data();
    p.indices.data = frame.input(1).data();
    p.output = frame.output(0).data();
    p.fault = site_.reporter(program_.gpu(), frame);
    widen(p);
    program_.each(p, frame);
  }

 private:
  // Where indices pick whole rows, those move in the widest unit that they are aligned to.
  static void widen(GatherParameters& p) {
    const int last = p.box.rank - 1;
    if (last < 0 || p.data.strides.along[last] != 1 || p.indices.strides.along[last] != 0) return;
    const std::span<int64_t> lists[] = {{p.data.strides.along, static_cast<size_t>(last)},
                                        {p.steps, static_cast<size_t>(p.depth)}};
    uint64_t bits = address_of(p.data.data) | address_of(p.output) | p.box.dims[last].value * p.unit;
    for (const int64_t stride : lists | std::views::join) bits |= stride * p.unit;
    const auto factor = std::max(static_cast<int32_t>(alignment_of(bits)) / p.unit, 1);
    for (int64_t& stride : lists | std::views::join) stride /= factor;
    p.box.dims[last] = Divisor::of(p.box.dims[last].value / factor);
    p.count /= factor;
    p.unit *= factor;
  }

  PickRule rule_;
  FaultSite site_;
  Program program_{"movement", "gather", KEEL_TAKES(GatherParameters)};
};

class Gather {
 public:
  explicit Gather(Setup& node) : rule_(node), axis_(node.get_int("axis")) {}

  GatherParameters operator()(Shapes& shapes) const {
    const auto [outer, size, inner, picks] = rule_.prepare(shapes);
    const int axis = normalize_axis(axis_, shapes.input(0).rank());
    return describe(shapes, Dims{outer, picks, inner}, Dims{size * inner, 0, 1}, Dims{0, 1, 0}, axis,
                    axis + 1);
  }

 private:
  GatherRule rule_;
  int64_t axis_;
};

class GatherElements {
 public:
  explicit GatherElements(const Node& node) : axis_(node.get_int("axis")) {}

  GatherParameters operator()(Shapes& shapes) const {
    const Ints data = shapes.input(0).dims(), indices = shapes.input(1).dims();
    const int axis = element_axis(data, indices, axis_);
    shapes.output(0).set(indices);
    Dims strides = strides_of(data);
    strides[axis] = 0;
    return describe(shapes, indices, strides, strides_of(indices), axis, axis + 1);
  }

 private:
  int64_t axis_;
};

class GatherND {
 public:
  explicit GatherND(const Node& node) : batch_dims_(node.get_int("batch_dims", 0)) {}

  GatherParameters operator()(Shapes& shapes) const {
    const Ints data = shapes.input(0).dims(), indices = shapes.input(1).dims();
    shapes.output(0).set(indexed_slices(data, indices, batch_dims_));
    const int64_t depth = indices.back(),
                  picks = product(indices.first(indices.size() - 1).subspan(batch_dims_));
    return describe(shapes,
                    Dims{product(data.first(batch_dims_)), picks, product(data.subspan(batch_dims_ + depth))},
                    Dims{product(data.subspan(batch_dims_)), 0, 1}, Dims{picks * depth, depth, 0},
                    batch_dims_, batch_dims_ + depth);
  }

 private:
  int64_t batch_dims_;
};

const Register<Picker> kGather({"Gather"});
const Register<Picker> kGatherElements({"GatherElements"});
const Register<Picker> kGatherND({"GatherND"});

}  // namespace

PickRule gather_rule(Setup& node) {
  if (node.is("Gather")) return Gather(node);
  return node.is("GatherND") ? PickRule(GatherND(node)) : GatherElements(node);
}

}  // namespace keel::cuda

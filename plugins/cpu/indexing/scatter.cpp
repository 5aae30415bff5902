// Scatter, ScatterElements and ScatterND. Updates to one place apply in order, so the last of them stays.
#include <algorithm>
#include <complex>
#include <cstring>
#include <keel/sdk/scalar/binary.hpp>

#include "indexing/positions.hpp"
#include "movement/plane.hpp"
#include "operator.hpp"

namespace keel::cpu {
namespace {

// Applies the first `bytes` of each of the consecutive units at `from` to a unit of `to`.
using Apply = void (*)(const std::byte* from, std::byte* to, Ints positions, int64_t unit, int64_t bytes);

void replace(const std::byte* from, std::byte* to, Ints positions, int64_t unit, int64_t bytes) {
  with_unit(bytes, [=](auto size) {
    for (size_t i = 0; i < positions.size(); ++i)
      std::memcpy(to + positions[i] * unit, from + i * unit, size);
  });
}

template <class T, class Combine>
void combine(const std::byte* from, std::byte* to, Ints positions, int64_t unit, int64_t bytes) {
  for (const int64_t position : positions) {
    const T* updates = reinterpret_cast<const T*>(std::exchange(from, from + unit));
    T* values = reinterpret_cast<T*>(to + position * unit);
    values[0] = Combine()(values[0], updates[0]);
    for (size_t i = 1; i < bytes / sizeof(T); ++i) values[i] = Combine()(values[i], updates[i]);
  }
}

template <class Part>
Apply complex_reduction(int reduction) {
  if (reduction == 1) return combine<Part, scalar::Add>;
  return reduction == 2 ? combine<std::complex<Part>, std::multiplies<>> : nullptr;
}

// Null if the node's reduction has no meaning for its type.
Apply choose_apply(const Node& node) {
  const int reduction =
      node.has("reduction") ? node.get_choice("reduction", {"none", "add", "mul", "max", "min"}) : 0;
  if (reduction == 0) return replace;
  if (node.input(0).dtype() == DType::kBool) {
    return reduction % 2 == 1 ? combine<uint8_t, scalar::Max> : combine<uint8_t, scalar::Min>;
  }
  if (node.input(0).dtype() == DType::kComplex64) return complex_reduction<float>(reduction);
  if (node.input(0).dtype() == DType::kComplex128) return complex_reduction<double>(reduction);
  Apply apply = nullptr;
  dispatch<float, double, int64_t, int32_t, int16_t, int8_t, uint64_t, uint32_t, uint16_t, uint8_t>(
      node.input(0).dtype(), [&]<class T>(T) {
        // Sums and products wrap around, so they need no signed form.
        using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                                     std::type_identity<T>>::type;
        const Apply all[] = {combine<Wrapping, scalar::Add>, combine<Wrapping, scalar::Mul>,
                             combine<T, scalar::Max>, combine<T, scalar::Min>};
        apply = all[reduction - 1];
      });
  return apply;
}

class Scatter {
 public:
  explicit Scatter(const Node& node) : apply_(choose_apply(node)) {}

  static void check(const Node& node) {
    if (!choose_apply(node)) refuse("a reduction of ", node.input(0).dtype(), " is not supported");
  }

  // Threads take different groups of indices, or different parts of each unit, so they never meet.
  template <class Positions>
  void scatter(const Positions& positions, Frame& frame) const {
    constexpr int64_t kPartBytes = 512;
    constexpr int64_t kTaskBytes = 128 << 10;
    const Tensor output = frame.output(0);
    const Threads threads = frame.threads();
    copy_bytes(frame.input(0).data(), output.data(), output.bytes(), threads);
    if (positions.count() == 0) return;

    const int64_t element = size_of(output.dtype()), unit = positions.unit_elements() * element;
    const int64_t groups = positions.count() / positions.group();
    const int64_t parts = groups > 1 ? 1 : std::clamp<int64_t>(unit / kPartBytes, 1, threads.count());
    const int64_t part_bytes = ceil_div(positions.unit_elements(), parts) * element;
    const int64_t grain = ceil_div(kTaskBytes, positions.group() * std::max<int64_t>(part_bytes, 16));
    threads.parallel_ranges(groups * parts, grain, [&](int64_t begin, int64_t end) {
      const Interval bytes =
          parts == 1 ? Interval{0, unit} : Interval{begin * part_bytes, std::min(end * part_bytes, unit)};
      const Interval updates = parts == 1 ? Interval{begin * positions.group(), end * positions.group()}
                                          : Interval{0, positions.count()};
      int64_t found[kPositionBatch];
      for (int64_t first = updates.begin; first < updates.end && bytes.size() > 0; first += kPositionBatch) {
        const int64_t count = std::min(kPositionBatch, updates.end - first);
        positions.find(frame.input(1), {first, first + count}, found);
        apply_(frame.input(2).data<std::byte>() + first * unit + bytes.begin,
               output.data<std::byte>() + bytes.begin, Ints(found, count), unit, bytes.size());
      }
    });
  }

 protected:
  static void state_output(Shapes& shapes, Ints updates) {
    require(same(shapes.input(2).dims(), updates), "updates must have shape ", updates, ", not ",
            shapes.input(2).dims());
    shapes.output(0).like(shapes.input(0)).may_overwrite(0);
  }

 private:
  Apply apply_;
};

class ScatterElements : public Scatter {
 public:
  explicit ScatterElements(const Node& node) : Scatter(node), axis_(node.get_int("axis")) {}

  ElementPositions prepare(Shapes& shapes) const {
    state_output(shapes, shapes.input(1).dims());
    return {shapes.input(0).dims(), shapes.input(1).dims(), axis_};
  }
  void run(const ElementPositions& positions, Frame& frame) const { scatter(positions, frame); }

 private:
  int64_t axis_;
};

class ScatterND : public Scatter {
 public:
  using Scatter::Scatter;

  SlicePositions prepare(Shapes& shapes) const {
    state_output(shapes, indexed_slices(shapes.input(0).dims(), shapes.input(1).dims(), 0));
    return {shapes.input(0).dims(), shapes.input(1).dims(), 0};
  }
  void run(const SlicePositions& positions, Frame& frame) const { scatter(positions, frame); }
};

const Register<ScatterElements> kScatter({"Scatter", kWholeBytes});
const Register<ScatterElements> kScatterElements({"ScatterElements", kWholeBytes});
const Register<ScatterND> kScatterND({"ScatterND", kWholeBytes});

}  // namespace
}  // namespace keel::cpu

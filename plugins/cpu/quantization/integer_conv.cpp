#include "quantization/integer_conv.hpp"

#include <cstring>
#include <keel/sdk/weights.hpp>

#include "quantization/bytes.hpp"

namespace keel::cpu {
namespace {

using Filters = IntegerConv::Filters;

// One number, or one for each output channel.
template <class T>
Each<T> per_channel(Tensor tensor, Each<T> absent = {}) {
  return tensor ? Each<T>{tensor.data<T>(), tensor.count() == 1 ? 0 : 1} : absent;
}

void check_per_channel(Tensor tensor, int64_t channels) {
  if (!tensor || tensor.count() == 1) return;
  require(same(tensor.dims(), Dims{channels}), "a scale, zero point or bias has shape ", tensor.dims(),
          ", but there are ", channels, " output channels");
}

// Up to kStripColumns filters of one group.
struct Strip {
  Strip(const Filters& filters, int64_t index) : filters(filters), index(index) {
    const int64_t in_group = ceil_div(filters.outputs, kStripColumns),
                  first = index % in_group * kStripColumns;
    columns = std::min(kStripColumns, filters.outputs - first);
    offset = (index / in_group * filters.outputs + first) * filters.depth();
  }
  static int64_t count(const Filters& filters) {
    return filters.groups * ceil_div(filters.outputs, kStripColumns);
  }

  // `codes` and `scratch` hold this strip's weights, and `to` all that are packed.
  void pack(const uint8_t* codes, bool is_signed, uint8_t* scratch, void* to) const {
    const int64_t taps = filters.taps, inputs = filters.inputs, depth = filters.depth();
    for (int64_t row = 0, rows = taps > 1 ? columns * taps : 0; row < rows; ++row) {
      const uint8_t* from = codes + row / taps * depth + row % taps;
#pragma GCC unroll 8
      for (int64_t channel = 0; channel < inputs; ++channel)
        scratch[row * inputs + channel] = from[channel * taps];
    }
    pack_strip({taps > 1 ? scratch : codes, depth, columns, 1, depth, is_signed}, 0,
               static_cast<int8_t*>(to) + index * PackedBytes{nullptr, depth, filters.outputs}.strip_bytes());
  }

  Filters filters;
  int64_t index, columns, offset;
};

Packing packing_of(const Filters& filters, const WeightReader& weights, const std::shared_ptr<Reserved>& to) {
  const int64_t bytes = kStripColumns * filters.depth();
  const auto task = [=](int64_t index, void* scratch) {
    const Strip strip(filters, index);
    auto* codes = static_cast<uint8_t*>(scratch);
    weights.read(strip.offset, codes, strip.columns * filters.depth());
    strip.pack(codes, weights.dtype() == DType::kInt8, codes + bytes, to->data());
  };
  return {Strip::count(filters), static_cast<size_t>(filters.packed_bytes()), 2 * static_cast<size_t>(bytes),
          task};
}

// `scratch` holds a byte for each weight.
void pack(const Filters& filters, Tensor w, Tensor w_zero, uint8_t* scratch, void* to,
          const Threads& threads) {
  const bool is_signed = w.dtype() == DType::kInt8;
  const auto* codes = w.data<uint8_t>();
  if (filters.is_depthwise()) {
    const auto value = [&](uint8_t code) { return is_signed ? static_cast<int8_t>(code) : code; };
    const Each<uint8_t> zeros = per_channel<uint8_t>(w_zero);
    for (int64_t i = 0; i < filters.count(); ++i) {
      const int64_t channel = i / filters.taps;
      static_cast<int16_t*>(to)[i % filters.taps * filters.groups + channel] =
          value(codes[i]) - value(zeros[channel]);
    }
    return;
  }
  threads.parallel_for(Strip::count(filters), [&](int64_t index, int) {
    const Strip strip(filters, index);
    strip.pack(codes + strip.offset, is_signed, scratch + strip.offset, to);
  });
}

// Swaps the last two axes of [batch, rows, columns], unless that moves nothing.
std::optional<StridedCopy> transposition(Shapes& shapes, int64_t batch, int64_t rows, int64_t columns,
                                         DType dtype) {
  Walk walk;
  walk.nest(batch, rows * columns);
  walk.nest(columns, 1);
  walk.nest(rows, columns);
  if (walk.empty() || walk.in_order()) return std::nullopt;
  return StridedCopy(shapes, walk, size_of(dtype));
}

// Copies `count` of the `channels` of each pixel under one window, as [tap][channel]. `x` points at the first
// of those channels, and padding reads as `zero`.
void gather_window(const Window& window, const uint8_t* x, int64_t channels, int64_t count, int64_t pixel,
                   uint8_t zero, uint8_t* to) {
  const auto& [depth, height, width] = window.axes;
  const int64_t column = pixel % width.output;
  const int64_t row = pixel / width.output % height.output;
  const int64_t plane = pixel / (width.output * height.output) % depth.output;
  const int64_t image = pixel / window.output_size();
  const auto planes = depth.taps_on_input(plane);
  const auto rows = height.taps_on_input(row);
  const auto columns = width.taps_on_input(column);
  if (planes.size() * rows.size() * columns.size() != window.taps())
    std::memset(to, zero, window.taps() * count);
  const int64_t run = width.dilation == 1 && count == channels ? columns.size() : 1;
  for (int64_t d = planes.begin; d < planes.end; ++d) {
    const int64_t slice = image * depth.input + depth.origin(plane) + d * depth.dilation;
    for (int64_t h = rows.begin; h < rows.end; ++h) {
      const int64_t line = (slice * height.input + height.origin(row) + h * height.dilation) * width.input;
      for (int64_t w = columns.begin; w < columns.end; w += run) {
        std::memcpy(to + ((d * height.kernel + h) * width.kernel + w) * count,
                    x + (line + width.origin(column) + w * width.dilation) * channels, run * count);
      }
    }
  }
}

void gather_window(const AnyWindow& window, const uint8_t* x, int64_t channels, int64_t count, int64_t pixel,
                   uint8_t zero, uint8_t* to) {
  std::memset(to, zero, window.taps() * count);
  window.for_each_tap(
      pixel, [&](int64_t tap, int64_t from) { std::memcpy(to + tap * count, x + from * channels, count); });
}

// `product` describes the first group from the first pixel on, and `band` is the worker's own memory.
void convolve_band(const IntegerConv::Plan& plan, IntegerGemm product, int64_t first, uint8_t* band) {
  const Filters& filters = plan.filters;
  const int64_t rows = std::min(plan.band_rows, plan.pixels - first);
  const int64_t channels = filters.groups * filters.inputs;
  const uint8_t* const x = std::exchange(product.a, band);
  const auto gather = [&](int64_t channel, int64_t count) {
    for (int64_t row = 0; row < rows && count > 0; ++row) {
      const auto copy = [&](const auto& window) {
        gather_window(window, x + channel, channels, count, first + row, product.a_zero[0],
                      band + row * plan.row_bytes);
      };
      plan.low_rank ? copy(*plan.low_rank) : copy(plan.window);
    }
    if (product.a_was_signed) shift_to_unsigned(band, rows * plan.row_bytes, band);
  };
  IntegerOutput& output = product.output;
  const auto skip_outputs = [&](int64_t count) {
    output.data = static_cast<char*>(output.data) + bytes_of(output.dtype, count);
  };
  skip_outputs(first * output.stride);

  if (filters.is_depthwise()) {
    gather(0, channels);
    const int32_t zero = product.a_zero[0] ^ (product.a_was_signed ? 128 : 0);
    const auto* weights = reinterpret_cast<const int16_t*>(product.b.data);
    for (int64_t row = 0; row < rows; ++row, skip_outputs(output.stride)) {
      multiply_depthwise({band + row * plan.row_bytes, zero, weights, filters.taps, channels}, output);
    }
    return;
  }
  for (int64_t group = 0; group < filters.groups; ++group) {
    gather(group * filters.inputs, filters.inputs);
    for (int64_t column = 0; column < filters.outputs; column += IntegerBlock::kMostColumns) {
      multiply_block(product,
                     {0, rows, column, std::min(IntegerBlock::kMostColumns, filters.outputs - column)});
    }
    product.b.data += product.b.bytes();
    product.b_zero = product.b_zero.from(filters.outputs);
    output.addend = output.addend.from(filters.outputs);
    output.column_scale = output.column_scale.from(filters.outputs);
    output.bias = output.bias.from(filters.outputs);
    skip_outputs(filters.outputs);
  }
}

}  // namespace

int64_t Filters::packed_bytes() const {
  return is_depthwise() ? 2 * count()
                        : checked_product(Dims{groups, PackedBytes{nullptr, depth(), outputs}.bytes()});
}

IntegerConv::IntegerConv(Setup& node, const IntegerPorts& ports, Edge w, Edge w_zero, DType output,
                         const Activation& activation)
    : rule_(node),
      groups_(node.get_int("group", 1)),
      ports_(ports),
      output_(output),
      activation_(activation) {
  require(groups_ >= 1, "group is ", groups_, ", but must be positive");
  if (!w.is_constant() || (w_zero && !w_zero.is_constant())) return;
  const WeightReader weights(node.builder(), w);
  const keel_tensor outline = describe(w.dtype(), weights.dims(), nullptr);
  const Value zeros = w_zero ? node.constant(w_zero) : Value();
  const Filters filters = filters_of(&outline, zeros.tensor());
  if (filters.count() == 0) return;
  packed_ = std::make_shared<Reserved>(node.host(), filters.packed_bytes());
  if (filters.is_depthwise()) {
    pack(filters, node.constant(w).tensor(), zeros.tensor(), nullptr, packed_->data(), node.threads());
  } else {
    weights.schedule(packing_of(filters, weights, packed_));
  }
  node.shape_only(ports.b);
}

Filters IntegerConv::filters_of(Tensor w, Tensor w_zero) const {
  require(w.rank() >= 3, "the weights are ", w.dims(), ", but must have at least three axes");
  require(w.dim(0) % groups_ == 0, "the weights are ", w.dims(), ", which ", groups_, " groups cannot share");
  check_per_channel(w_zero, w.dim(0));
  return {groups_, w.dim(1), w.dim(0) / groups_, checked_product(w.dims().subspan(2))};
}

IntegerConv::Plan IntegerConv::prepare(Shapes& shapes) const {
  const Tensor x = shapes.input(ports_.a);
  const Tensor w = shapes.input(ports_.b);
  const Filters filters = filters_of(w, shapes.input(ports_.b_zero));
  require(x.rank() == w.rank() && x.dim(1) == checked_product(Dims{groups_, filters.inputs}), "the input is ",
          x.dims(), ", which does not suit the weights ", w.dims(), " in ", groups_, " groups");
  for (const size_t port : {ports_.a_scale, ports_.a_zero, ports_.y_scale, ports_.y_zero}) {
    require(!shapes.input(port) || shapes.input(port).count() == 1,
            "the scales and zero points of the input and the output must be one number each");
  }
  for (const size_t port : {ports_.b_scale, ports_.addend, ports_.bias}) {
    check_per_channel(shapes.input(port), w.dim(0));
  }
  const Ints spatial = x.dims().subspan(2), kernel = w.dims().subspan(2);
  Plan plan{AnyWindow::slide(shapes, rule_, spatial, kernel), filters};
  if (spatial.size() <= kMaxSpatialRank) plan.low_rank = rule_.slide(spatial, kernel);
  const Dims dims = plan.window.output_dims(x.dim(0), w.dim(0));
  shapes.output(0).set(dims);
  const int64_t count = checked_product(dims);
  if (count == 0) return plan;

  plan.pixels = x.dim(0) * plan.window.output_size();
  plan.band_rows = IntegerBlock::band_rows(plan.pixels, shapes.thread_count());
  // Whole cache lines keep the workers' bands apart.
  plan.row_bytes = round_up(filters.is_depthwise() ? filters.count() : filters.depth(), KEEL_ALIGNMENT);
  plan.bands = shapes.add_workspace(shapes.thread_count() * plan.band_rows * plan.row_bytes);
  plan.to_last = transposition(shapes, x.dim(0), x.dim(1), plan.window.input_size(), x.dtype());
  plan.to_first = transposition(shapes, x.dim(0), plan.window.output_size(), w.dim(0), output_);
  if (plan.to_last) plan.x = shapes.add_workspace(x.bytes());
  if (plan.to_first) plan.y = shapes.add_workspace(bytes_of(output_, count));
  if (!packed_) {
    plan.packed = shapes.add_workspace(filters.packed_bytes());
    plan.scratch = shapes.add_workspace(filters.count());
  }
  return plan;
}

IntegerGemm IntegerConv::describe_product(const Plan& plan, const Frame& frame) const {
  const Tensor x = frame.input(ports_.a);
  const Tensor y = frame.output(0);
  const auto scale = [&](size_t port) { return per_channel(frame.input(port), Each<float>::ones()); };
  const auto zero = [&](size_t port) { return per_channel<uint8_t>(frame.input(port)); };
  return {.a = plan.to_last ? frame.workspace<uint8_t>(plan.x) : x.data<uint8_t>(),
          .a_stride = plan.row_bytes,
          .a_was_signed = x.dtype() == DType::kInt8,
          .a_zero = zero(ports_.a_zero),
          .b = {packed_ ? packed_->data<int8_t>() : frame.workspace<int8_t>(plan.packed),
                plan.filters.depth(), plan.filters.outputs, frame.input(ports_.b).dtype() == DType::kInt8},
          .b_zero = zero(ports_.b_zero),
          .output = {.dtype = output_,
                     .data = plan.to_first ? frame.workspace(plan.y) : y.data(),
                     .stride = y.dim(1),
                     .addend = per_channel<int32_t>(frame.input(ports_.addend)),
                     .row_scale = scale(ports_.a_scale),
                     .column_scale = scale(ports_.b_scale),
                     .bias = per_channel<float>(frame.input(ports_.bias)),
                     .activation = activation_,
                     .output_scale = scale(ports_.y_scale)[0],
                     .output_zero = zero(ports_.y_zero)[0]}};
}

void IntegerConv::run(const Plan& plan, Frame& frame) const {
  const Threads threads = frame.threads();
  if (!packed_) {
    pack(plan.filters, frame.input(ports_.b), frame.input(ports_.b_zero),
         frame.workspace<uint8_t>(plan.scratch), frame.workspace(plan.packed), threads);
  }
  if (plan.to_last) {
    plan.to_last->run(frame.input(ports_.a).data<std::byte>(), frame.workspace<std::byte>(plan.x), threads);
  }
  const IntegerGemm product = describe_product(plan, frame);
  threads.parallel_for(ceil_div(plan.pixels, plan.band_rows), [&](int64_t band, int worker) {
    convolve_band(plan, product, band * plan.band_rows,
                  frame.workspace<uint8_t>(plan.bands + worker * plan.band_rows * plan.row_bytes));
  });
  if (plan.to_first) {
    plan.to_first->run(frame.workspace<std::byte>(plan.y), frame.output(0).data<std::byte>(), threads);
  }
}

}  // namespace keel::cpu

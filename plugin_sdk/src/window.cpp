#include <keel/sdk/window.hpp>
#include <limits>

namespace keel::sdk {
namespace {

// With attributes and kernels up to this, no arithmetic on a position overflows.
constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();

void require_range(const char* name, Ints values, int64_t least) {
  for (const int64_t value : values) {
    require(value >= least && value <= kLargest, name, " is ", values, ", but each must be from ", least,
            " to ", kLargest);
  }
}

Ints read_list(const Node& node, const char* name, int64_t least) {
  require_range(name, node.get_ints(name), least);
  return node.get_ints(name);
}

void require_length(const char* name, Ints list, size_t length) {
  require(list.empty() || list.size() == length, name, " is ", list, ", but the input's rank calls for ",
          length, " values");
}

int64_t at_or(Ints list, size_t index, int64_t fallback) { return list.empty() ? fallback : list[index]; }

int64_t floor_div(int64_t value, int64_t divisor) {
  return value >= 0 ? value / divisor : -ceil_div(-value, divisor);
}

// An odd total leaves its extra element at the end if `upper`, else at the beginning.
void split_padding(WindowAxis& axis, int64_t total, bool upper) {
  axis.pad_begin = upper ? total / 2 : total - total / 2;
  axis.pad_end = total - axis.pad_begin;
}

void check_output_size(std::span<const WindowAxis> axes) {
  Dims dims;
  for (const WindowAxis& axis : axes) dims.push_back(axis.output);
  checked_product(dims);
}

Window window_of_rank(size_t rank) {
  require(rank >= 1 && rank <= kMaxSpatialRank, "the input must have a batch axis, a channel axis and 1 to ",
          kMaxSpatialRank, " spatial axes");
  return {.rank = static_cast<int>(rank)};
}

std::span<WindowAxis> used_axes(Window& window) { return std::span(window.axes).last(window.rank); }

}  // namespace

Dims Window::output_dims() const {
  Dims dims;
  for (int i = kMaxSpatialRank - rank; i < kMaxSpatialRank; ++i) dims.push_back(axes[i].output);
  return dims;
}

WindowRule::WindowRule(const Node& node)
    : auto_pad_(node.get_string("auto_pad", "").empty()
                    ? AutoPad::kExplicit
                    : static_cast<AutoPad>(
                          node.get_choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}))),
      // The definition's sizes under auto_pad are the same with and without it.
      ceil_mode_(node.get_int("ceil_mode", 0) != 0 && auto_pad_ == AutoPad::kExplicit),
      kernel_(read_list(node, "kernel_shape", 1)),
      strides_(read_list(node, "strides", 1)),
      dilations_(read_list(node, "dilations", 1)),
      output_padding_(read_list(node, "output_padding", 0)),
      output_shape_(read_list(node, "output_shape", 0)) {
  const Ints pads = read_list(node, "pads", 0);
  pads_.assign(pads.begin(), pads.end());
}

bool WindowRule::fits(const Node& node) {
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (node.input(i) && node.input(i).rank() > 2 + kMaxSpatialRank) return false;
  }
  return node.get_ints("kernel_shape").size() <= kMaxSpatialRank;
}

void WindowRule::check(const Node& node) {
  if (!fits(node)) refuse("more than ", kMaxSpatialRank, " spatial axes are not supported");
}

Window WindowRule::without_sizes(size_t rank, Ints kernel) const {
  Window window = window_of_rank(rank);
  read_attributes(kernel, used_axes(window));
  return window;
}

Window WindowRule::slide(Ints input, Ints kernel) const {
  Window window = window_of_rank(input.size());
  slide(input, kernel, used_axes(window));
  return window;
}

Window WindowRule::transposed(Ints input, Ints kernel) const {
  Window window = window_of_rank(input.size());
  transposed(input, kernel, used_axes(window));
  return window;
}

void WindowRule::read_attributes(Ints kernel, std::span<WindowAxis> axes) const {
  const size_t rank = axes.size();
  require(rank >= 1, "the input must have a batch axis, a channel axis and a spatial axis");
  if (kernel.empty()) kernel = kernel_;
  require(kernel_.empty() || same(kernel, kernel_), "kernel_shape is ", kernel_, ", but the weights have ",
          kernel);
  require(kernel.size() == rank, "the kernel is ", kernel, ", but the input has ", rank, " spatial axes");
  require_range("the kernel", kernel, 1);
  checked_product(kernel);
  require_length("strides", strides_, rank);
  require_length("dilations", dilations_, rank);
  require_length("pads", pads_, 2 * rank);

  for (size_t i = 0; i < rank; ++i) {
    WindowAxis& axis =
        axes[i] = {.kernel = kernel[i], .stride = at_or(strides_, i, 1), .dilation = at_or(dilations_, i, 1)};
    if (auto_pad_ != AutoPad::kExplicit) continue;
    axis.pad_begin = at_or(pads_, i, 0);
    axis.pad_end = at_or(pads_, rank + i, 0);
  }
}

void WindowRule::slide(Ints input, Ints kernel, std::span<WindowAxis> axes) const {
  read_attributes(kernel, axes);
  // Pooling's definition gives no output for a window that overhangs by up to a stride. Conv's has no such
  // rule.
  const int64_t fewest = kernel.empty() ? 0 : 1;
  for (size_t i = 0; i < input.size(); ++i) {
    WindowAxis& axis = axes[i];
    axis.input = input[i];
    if (auto_pad_ == AutoPad::kSameUpper || auto_pad_ == AutoPad::kSameLower) {
      axis.output = ceil_div(axis.input, axis.stride);
      const int64_t reach = (axis.output - 1) * axis.stride + axis.extent();
      split_padding(axis, std::max<int64_t>(reach - axis.input, 0), auto_pad_ == AutoPad::kSameUpper);
      continue;
    }
    const int64_t padded = axis.pad_begin + axis.input + axis.pad_end;
    axis.output = floor_div(padded - axis.extent() + (ceil_mode_ ? axis.stride - 1 : 0), axis.stride) + 1;
    require(axis.output >= fewest || axis.input == 0, "the window spans ", axis.extent(), " along axis ",
            i + 2, ", but the input with its padding only ", padded);
    // Rounding up adds no window that would start beyond the input.
    if (ceil_mode_ && axis.origin(axis.output - 1) >= axis.input) --axis.output;
    axis.output = std::max<int64_t>(axis.output, 0);
  }
  check_output_size(axes);
}

void WindowRule::transposed(Ints input, Ints kernel, std::span<WindowAxis> axes) const {
  const size_t rank = input.size();
  read_attributes(kernel, axes);
  require_range("the input's spatial shape", input, 0);
  require_length("output_padding", output_padding_, rank);
  // Some exporters include the batch and the channels.
  if (output_shape_.size() != rank + 2) require_length("output_shape", output_shape_, rank);
  for (size_t i = 0; i < rank; ++i) {
    WindowAxis& axis = axes[i];
    axis.input = input[i];
    const int64_t full = (axis.input - 1) * axis.stride + axis.extent() + at_or(output_padding_, i, 0);
    if (output_shape_.empty() && (auto_pad_ == AutoPad::kExplicit || auto_pad_ == AutoPad::kValid)) {
      axis.output = full - axis.pad_begin - axis.pad_end;
      require(axis.output > 0 || axis.input == 0, "pads ", Ints(pads_), " leave no output along axis ",
              i + 2);
      axis.output = std::max<int64_t>(axis.output, 0);
      continue;
    }
    axis.output = at_or(output_shape_, output_shape_.size() - rank + i, axis.input * axis.stride);
    split_padding(axis, std::max<int64_t>(full - axis.output, 0), auto_pad_ == AutoPad::kSameUpper);
  }
  check_output_size(axes);
}

}  // namespace keel::sdk

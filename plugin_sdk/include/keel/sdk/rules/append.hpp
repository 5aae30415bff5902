// Outputs that extend an input in place, as a KV cache does.
//
// An input with KEEL_PORT_STRIDED, and an output that extends such an input, may arrive at `run` with
// strides: those of a dense tensor that is longer along one axis. `prepare` never sees them, so one plan
// serves all. For an output, and the input that it extends, that axis is the one that `prepare` stated. If
// both have the same `data`, the output already starts with the input, and `run` must write only the rest.
#pragma once

#include <array>
#include <keel/sdk/kernel.hpp>

namespace keel::sdk {

// Ignores a port that does not exist.
void accept_strides(Setup& node, size_t input);
// States that an output, whose shape is stated too, starts with an input. Ignores one that does not exist.
void state_extension(Shapes& shapes, size_t output, size_t input, int axis);
// In elements, whether the tensor is dense or not.
Dims strides_of(Tensor tensor);
// Makes strides that `prepare` worked out for the dense tensor, in any order and with any zeros, fit it as it
// is.
void adapt_strides(Tensor tensor, Dims& strides);

// `rows` runs of `bytes` each, whose starts are a pitch apart. There may be nothing to copy.
struct RowCopy {
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  int64_t rows = 0;
  int64_t bytes = 0;
  int64_t from_pitch = 0;
  int64_t to_pitch = 0;
};

// A Concat that adds to one of the graph's inputs, and gives one of its outputs.
class AppendRule {
 public:
  struct Plan {
    // What `run` has to do: copy the past, unless it is in place, and the new part.
    std::array<RowCopy, 2> copies(const Frame& frame) const;

    int axis;
  };

  static bool fits(const Node& node);

  explicit AppendRule(Setup& node);
  Plan prepare(Shapes& shapes) const;

 private:
  int64_t axis_;
};

}  // namespace keel::sdk

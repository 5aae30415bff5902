// MaxPool, AveragePool, LpPool, their global forms, and reductions that are a global pooling.
#pragma once

#include <keel/sdk/stages.hpp>
#include <keel/sdk/window.hpp>
#include <optional>

namespace keel::sdk {

enum class Pooling { kMax, kAverage, kAverageWithPadding, kLp };

struct PoolShape {
  int64_t batch = 1;
  int64_t channels = 1;
  Window window;
};

class PoolRule {
 public:
  explicit PoolRule(const Node& node);

  // For the Registration of an operator that is not global.
  static void check_sliding(const Node& node);
  // MaxPool without indices, AveragePool, their global forms, and ReduceMean or ReduceMax over the spatial
  // axes.
  static bool suits_channels_last(const Graph& graph, Node node);

  bool is_global() const { return !sliding_; }
  // A global window lies along one axis, whatever the rank.
  Window window(Ints spatial) const;
  Dims output_dims(const Window& window, size_t rank) const {
    return sliding_ ? window.output_dims() : Dims::filled(rank, 1);
  }
  // States the output, for an input that is channels-last.
  PoolShape prepare_channels_last(Shapes& shapes) const;

  Pooling kind = Pooling::kAverage;
  double p = 2;

 private:
  std::optional<WindowRule> sliding_;
  bool keeps_axes_;
};

}  // namespace keel::sdk

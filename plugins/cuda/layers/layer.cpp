#include "layers/layer.hpp"

#include <bit>
#include <cmath>

#include "device/memory.hpp"

namespace keel::cuda {
namespace {

constexpr int64_t kPiece = 16;  // bytes, which both kernels load at once
// The kernels count rows, columns and pieces in 32 bits, with room to round up.
constexpr int64_t kLargest = int64_t{1} << 30;

// What tensor cores miss of each weight, rounded to TF32. Nothing if a weight is not finite.
std::vector<float> remainders_of(std::span<const float> weights) {
  constexpr uint32_t kDropped = 0x1FFF;
  std::vector<float> remainders(weights.size());
  bool finite = true;
  for (size_t i = 0; i < weights.size(); ++i) {
    const float rest = weights[i] - std::bit_cast<float>(std::bit_cast<uint32_t>(weights[i]) & ~kDropped);
    remainders[i] = std::bit_cast<float>((std::bit_cast<uint32_t>(rest) + (kDropped + 1) / 2) & ~kDropped);
    finite &= std::isfinite(weights[i]);
  }
  return finite ? remainders : std::vector<float>();
}

// One compiled kernel serves no activation, Relu and Clip.
Activation as_compiled(const Activation& activation) {
  return activation.kind == Activation::kNone ? Activation{Activation::kClip, -INFINITY, INFINITY}
                                              : activation;
}

}  // namespace

Layer::Layer(const Builder& builder, const LayerShape& shape, const void* weights,
             const Activation& activation)
    : shape_(shape), activation_(as_compiled(activation)) {
  const Device& device = Device::current();
  const size_t bytes = shape.parts * shape.part_bytes();
  const bool suits = shape.dtype != DType::kFloat64 && bytes > 0 && shape.channel_bytes() % kPiece == 0 &&
                     shape.columns() < kLargest && shape.taps * shape.channel_bytes() < kLargest / 8;
  const bool hopper = suits && Tiles::run_on(*device.gpu, shape.dtype);
  const bool exact = shape.dtype == DType::kFloat32 && device.precision == Precision::kModel;
  library_competes_ = !exact && (activation.kind == Activation::kNone || is_relu(activation));
  std::vector<float> remainders;
  if (hopper && exact)
    remainders = remainders_of({static_cast<const float*>(weights), bytes / sizeof(float)});

  weights_ = Reserved(builder.host(), std::max<size_t>(remainders.empty() ? bytes : 2 * bytes, 1));
  upload(*device.gpu, weights_.data(), weights, bytes);
  if (!remainders.empty()) upload(*device.gpu, weights_.data<char>() + bytes, remainders.data(), bytes);

  const char* functor = functor_name(activation_);
  for (const int rows : {1, VectorParameters::kMostRows}) {
    if (!suits || shape.taps != 1) break;
    vectors_.emplace_back("vectors", text("vectors<", type_name(shape.dtype), ", ", rows, ", ", functor, ">"),
                          KEEL_TAKES(VectorParameters), "", Resources{.waits_itself = true});
  }
  if (hopper && (!exact || !remainders.empty()))
    tiles_.emplace(builder.threads(), shape, weights_.data(), exact, functor);
}

// Its tiles are larger, and a pair of its blocks shares their loads. It needs a kernel for each part, and
// does not overlap the kernels around it.
bool Layer::is_slower_than_library(int64_t rows) const {
  const double least = shape_.parts > 1 ? 2e9 : 1e9;  // bytes of weights, times rows
  return library_competes_ && rows >= 1024 && double(rows) * double(shape_.part_bytes()) >= least;
}

std::optional<Layer::Plan> Layer::plan(int64_t rows) const {
  if (rows == 0 || rows >= kLargest) return std::nullopt;
  if (!vectors_.empty() && rows <= VectorParameters::kMostRows) return Plan{rows};
  if (!tiles_) return std::nullopt;
  return Plan{rows, Tiles::Plan{tiles_->tiling(rows), rows}};
}

std::optional<Layer::Plan> Layer::plan(int64_t batch, const Window& window) const {
  const int64_t rows = batch * window.output_size();
  const auto is_pointwise = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
  };
  if (std::ranges::all_of(window.axes, is_pointwise)) return plan(rows);
  if (rows == 0 || rows >= kLargest || window.input_size() == 0 || !tiles_ || !Tiles::follows(window))
    return std::nullopt;
  return Plan{rows, Tiles::Plan{tiles_->tiling(rows), batch, window}};
}

bool Layer::run(const Plan& plan, const void* input, std::span<const LayerResults::Part> parts, float alpha,
                const Frame& frame) const {
  if (address_of(input) % kPiece != 0) return false;
  LayerResults results{static_cast<int32_t>(plan.rows), static_cast<int32_t>(shape_.width), alpha,
                       members_of(activation_)};
  std::ranges::copy(parts, results.parts);
  if (plan.tiles && tiles_) {
    tiles_->run(*plan.tiles, input, results, frame);
  } else {
    const auto pieces = static_cast<int32_t>(shape_.channel_bytes() / kPiece);
    const unsigned team = std::clamp<unsigned>(
        std::bit_ceil<unsigned>(ceil_div(pieces, VectorParameters::kLoads)), kWarp, kBlock);
    const VectorParameters p{
        pieces, static_cast<int32_t>(shape_.columns()), Divisor::of(shape_.width), input, weights(), results};
    vectors_[plan.rows == 1 ? 0 : 1].launch(
        &p, Grid{static_cast<unsigned>(ceil_div(p.columns, kBlock / team)), team, kBlock / team}, frame);
  }
  return true;
}

}  // namespace keel::cuda

#include "operator.hpp"

#include <algorithm>
#include <atomic>

namespace keel::cuda {

std::string type_name(DType dtype) {
  if (kIntegers.contains(dtype)) return text(dtype, "_t");
  if (kHalves.contains(dtype)) return dtype == DType::kFloat16 ? "Float16" : "BFloat16";
  if (kFloats.contains(dtype)) return dtype == DType::kFloat32 ? "float" : "double";
  if (dtype != DType::kBool) refuse(dtype, " is not supported");
  return "bool";
}

const char* functor_name(const Activation& activation) {
  switch (activation.kind) {
      // clang-format off
    case Activation::kNone: break;
    case Activation::kClip: return "Clamp";
    case Activation::kLeakyRelu: return "LeakyRelu";
    case Activation::kSigmoid: return "Sigmoid";
    case Activation::kTanh: return "Tanh";
    case Activation::kSilu: return "Silu";
    case Activation::kHardSigmoid: return "HardSigmoid";
    case Activation::kHardSwish: return "GatedHardSigmoid";
    case Activation::kGelu: return "FittedGelu";
    case Activation::kGeluTanh: return "GeluTanh";
      // clang-format on
  }
  return "Linear";
}

Program::Program(Gpu& gpu, const char* file, const std::string& function, const std::string& parameters,
                 size_t bytes, const std::string& further, const Resources& resources)
    : gpu_(&gpu),
      name_("keel_" + function.substr(0, function.find('<'))),  // what a profiler shows
      parameter_bytes_(bytes),
      shared_bytes_(resources.shared_bytes) {
  const std::string bounds = resources.resident_blocks
                                 ? text(resources.threads, ", ", resources.resident_blocks)
                                 : text(resources.threads);
  source_ = text("#include \"kernels/", file, ".cuh\"\n",                                 //
                 "using namespace keel::cuda;\n",                                         //
                 "static_assert(sizeof(", parameters, ") == ", bytes, ");\n",             //
                 "extern \"C\" __global__ void __launch_bounds__(", bounds, ") ", name_,  //
                 "(const __grid_constant__ ", parameters, " p) {\n",                      //
                 resources.waits_itself ? "" : "  follow_earlier_kernels();\n",           //
                 "  keel::cuda::", function, "(p", further.empty() ? "" : ", ", further, ");\n}\n");
  if (!resources.on_demand) compiled();
}

CUfunction Program::compiled() const {
  const std::atomic_ref function(function_);
  if (!function.load()) function = gpu_->function(source_, name_, shared_bytes_);
  return function;
}

void Program::teams(const void* parameters, int64_t count, int64_t length, bool contiguous,
                    const Frame& frame) const {
  // Chosen by reasoning, not by measurement: the smallest team whose loads coalesce and that fills the
  // device.
  const int64_t resident = int64_t{gpu_->multiprocessors()} * 1024;
  unsigned team = length > 1024 || (length >= kBlock && count * kWarp < resident) ? kBlock : kWarp;
  if (length <= 8 || (!contiguous && count * 8 >= resident)) team = 1;
  launch(parameters, ceil_div(count, kBlock / team), team, kBlock / team, frame);
}

void Program::launch(const void* parameters, int64_t blocks, unsigned width, unsigned height,
                     const Frame& frame) const {
  constexpr int64_t kMostPerMultiprocessor = 32;
  if (blocks == 0) return;
  const auto grid = static_cast<unsigned>(std::min(blocks, gpu_->multiprocessors() * kMostPerMultiprocessor));
  launch(parameters, {grid, width, height}, frame);
}

void Program::launch(const void* parameters, const Grid& grid, const Frame& frame) const {
  queue(*gpu_, {compiled(), grid, parameter_bytes_}, parameters, static_cast<CUstream>(frame.stream()));
}

Box merge_axes(Ints dims, std::span<const Track> tracks) {
  Box box{};
  int64_t sizes[kMaxRank];
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) continue;
    const auto continues = [&](const Track& track) {
      return track.merged->along[box.rank - 1] == track.strides[axis] * dims[axis];
    };
    if (box.rank == 0 || !std::ranges::all_of(tracks, continues)) {
      if (box.rank == kMaxRank) refuse("more than ", kMaxRank, " dimensions are not supported");
      sizes[box.rank++] = 1;
    }
    sizes[box.rank - 1] *= dims[axis];
    for (const Track& track : tracks) track.merged->along[box.rank - 1] = track.strides[axis];
  }
  std::transform(sizes, sizes + box.rank, box.dims, Divisor::of);
  return box;
}

void Copier::run(const Frame& frame, size_t element_bytes, Ints dims, const void* from, Ints from_strides,
                 void* to, Ints to_strides) const {
  CopyParameters p{
      .count = product(dims), .unit = static_cast<int32_t>(element_bytes), .from = {from}, .to = to};
  if (p.count == 0) return;
  p.box = merge_axes(dims, {{from_strides, &p.from.strides}, {to_strides, &p.to_strides}});
  if (transpose(p, frame)) return;
  // Contiguous rows move in the widest unit that they are all aligned to.
  const int last = p.box.rank - 1;
  if (last >= 0 && p.from.strides.along[last] == 1 && p.to_strides.along[last] == 1) {
    uint64_t bits = address_of(from) | address_of(to) | p.box.dims[last].value * element_bytes;
    for (int axis = 0; axis < last; ++axis)
      bits |= (p.from.strides.along[axis] | p.to_strides.along[axis]) * element_bytes;
    const int64_t factor = std::max<int64_t>(alignment_of(bits) / p.unit, 1);
    for (int axis = 0; axis < last; ++axis) {
      p.from.strides.along[axis] /= factor;
      p.to_strides.along[axis] /= factor;
    }
    p.box.dims[last] = Divisor::of(p.box.dims[last].value / factor);
    p.count /= factor;
    p.unit *= factor;
  }
  program_.each(p, frame);
}

// Returns false, and does nothing, unless the copy is a transposition that fills its tiles fairly well.
bool Copier::transpose(const CopyParameters& copy, const Frame& frame) const {
  constexpr int64_t kSide = TransposeParameters::kSide, kShortest = 12;
  const int last = copy.box.rank - 1;
  const int64_t* from = copy.from.strides.along;
  const auto down = std::find(from, from + std::max(last, 0), 1) - from;
  if (down >= last || from[last] == 1 || copy.to_strides.along[last] != 1) return false;
  const int64_t rows = copy.box.dims[down].value, columns = copy.box.dims[last].value;
  if (std::min(rows, columns) < kShortest) return false;
  TransposeParameters p{0,
                        copy.unit,
                        Divisor::of(ceil_div(rows, kSide)),
                        Divisor::of(ceil_div(columns, kSide)),
                        rows,
                        columns,
                        from[last],
                        copy.to_strides.along[down],
                        copy.box,
                        copy.from,
                        copy.to,
                        copy.to_strides};
  p.count = copy.count / (rows * columns) * p.row_tiles.value * p.column_tiles.value;
  p.box.dims[down] = Divisor::of(1);
  --p.box.rank;
  transposer_.launch(&p, p.count, kWarp, kBlock / kWarp, frame);
  return true;
}

Finisher::Finisher(DType dtype, const Activation& activation)
    : program_("elementwise", text("finish<", type_name(dtype), ", ", functor_name(activation), ">"),
               KEEL_TAKES(FinishParameters)),
      activation_(members_of(activation)) {}

void Finisher::run(const Frame& frame, std::initializer_list<Term> terms, Tensor output) const {
  FinishParameters p{.terms = {.count = output.count(), .output = output.data()}, .activation = activation_};
  Dims strides[FinishParameters::kTerms];
  Track tracks[FinishParameters::kTerms];
  size_t used = 0;
  for (const Term& term : terms) {
    if (!term.data) continue;
    p.terms.inputs[used].data = term.data;
    p.factors[used] = term.factor;
    strides[used] = broadcast_strides(term.dims, output.dims());
    tracks[used] = {strides[used], &p.terms.inputs[used].strides};
    ++used;
  }
  p.terms.box = merge_axes(output.dims(), std::span(tracks, used));
  p.terms.pack(static_cast<int>(used), static_cast<int64_t>(16 / size_of(output.dtype())));
  program_.launch(&p, ceil_div(p.terms.count, kBlock), kBlock, 1, frame);
}

}  // namespace keel::cuda

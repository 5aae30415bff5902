#include "layers/tiles.hpp"

#include <bit>
#include <cstring>

namespace keel::cuda {
namespace {

constexpr cuuint32_t kEveryElement[] = {1, 1, 1, 1};

// The copy engine counts a window's positions from one corner of the image to the other.
int far_corner(const WindowAxis& axis) { return static_cast<int>(axis.pad_end - (axis.extent() - 1)); }

TileParameters::Axis axis_of(const WindowAxis& axis) {
  return {Divisor::of(axis.output), static_cast<int32_t>(axis.stride), static_cast<int32_t>(axis.pad_begin),
          static_cast<int32_t>(axis.dilation)};
}

// A box has one slice of each of its rows.
TensorMap box_map(CUtensorMapDataType type, const void* data, std::span<const cuuint64_t> dims,
                  const cuuint64_t* strides, const cuuint32_t* box) {
  CUtensorMap map;
  check_cuda(driver().cuTensorMapEncodeTiled(&map, type, dims.size(), const_cast<void*>(data), dims.data(),
                                             strides, box, kEveryElement, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                             CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
             "describe a tensor");
  return std::bit_cast<TensorMap>(map);
}

cuuint32_t slice_elements(DType dtype) { return TileParameters::kSliceBytes / size_of(dtype); }

}  // namespace

Tiles::Tiles(const Threads& threads, const LayerShape& shape, const void* weights, bool exact,
             const char* functor)
    : shape_(shape), exact_(exact), variants_(std::size(Tiling::kForms)) {
  const cuuint32_t copies = exact ? 2 : 1;
  const cuuint64_t dims[] = {cuuint64_t(shape.channels), cuuint64_t(shape.taps), cuuint64_t(shape.columns()),
                             copies};
  const cuuint64_t tap = shape.channel_bytes(), strides[] = {tap, tap * dims[1], tap * dims[1] * dims[2]};
  // Compiling takes most of the time.
  threads.parallel_for(std::ssize(variants_), [&](int64_t index, int /*worker*/) {
    const Tiling::Form& form = Tiling::kForms[index];
    if (!form.suits(exact)) return;
    const cuuint32_t box[] = {slice_elements(shape.dtype), 1, cuuint32_t(form.columns), copies};
    const Gpu::Current current(*gpu_);
    Variant& variant = variants_[index];
    variant.weights = box_map(element_type(), weights, dims, strides, box);
    const std::string common = text(type_name(shape.dtype), exact ? ", true, " : ", false, ", form.rows, ", ",
                                    form.columns, ", ", functor);
    const Resources resources = Tiling::resources(static_cast<int>(index), exact);
    if (form.streams()) {
      variant.program.emplace(
          *gpu_, "tile_stream",
          text("tile_stream<", common, form.alternates ? ", true, " : ", false, ", form.buffers, ">"),
          KEEL_TAKES(TileStreamParameters), "", resources);
    } else {
      variant.program.emplace(*gpu_, "tiles", text("tiles<", common, ">"), KEEL_TAKES(TileParameters), "",
                              resources);
    }
  });
}

bool Tiles::follows(const Window& window) {
  const auto fits = [](const WindowAxis& axis) {
    return axis.stride <= 8 && axis.extent() <= 128 && axis.pad_begin >= 0 && axis.pad_begin <= 128 &&
           axis.pad_end >= 0 && axis.pad_end < 128 && axis.input < INT32_MAX / 2;
  };
  return window.rank <= 2 && fits(window.height()) && fits(window.width());
}

// The copy engine writes a stream's results.
Tiling Tiles::tiling(int64_t rows, bool may_stream) const {
  may_stream &= shape_.width * size_of(shape_.dtype) % 16 == 0 && rows * shape_.columns() < int64_t{1} << 40;
  return Tiling::choose(shape_, rows, {exact_, may_stream, gpu_->multiprocessors(), form_});
}

// The copy engine rounds to TF32, where tensor cores would truncate.
CUtensorMapDataType Tiles::element_type() const {
  if (shape_.dtype != DType::kFloat32) return CU_TENSOR_MAP_DATA_TYPE_UINT16;
  return exact_ ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32 : CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
}

TensorMap Tiles::input_map(const Plan& plan, int rows, const void* input) const {
  const cuuint64_t channels = shape_.channels, batch = plan.batch, pixel = shape_.channel_bytes();
  const cuuint32_t box[] = {slice_elements(shape_.dtype), cuuint32_t(rows)};
  if (!plan.window) return box_map(element_type(), input, std::array{channels, batch}, &pixel, box);

  const WindowAxis &height = plan.window->height(), &width = plan.window->width();
  const cuuint64_t dims[] = {channels, cuuint64_t(width.input), cuuint64_t(height.input), batch};
  const cuuint64_t strides[] = {pixel, pixel * dims[1], pixel * dims[1] * dims[2]};
  const int near[] = {-static_cast<int>(width.pad_begin), -static_cast<int>(height.pad_begin)};
  const int far[] = {far_corner(width), far_corner(height)};
  const cuuint32_t steps[] = {1, cuuint32_t(width.stride), cuuint32_t(height.stride), 1};
  CUtensorMap map;
  check_cuda(driver().cuTensorMapEncodeIm2col(
                 &map, element_type(), std::size(dims), const_cast<void*>(input), dims, strides, near, far,
                 box[0], box[1], steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                 CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
             "describe a convolution's input");
  return std::bit_cast<TensorMap>(map);
}

TensorMap Tiles::patch_map(const void* results, int64_t rows) const {
  const cuuint64_t dims[] = {cuuint64_t(shape_.width), cuuint64_t(rows)},
                   row = dims[0] * size_of(shape_.dtype);
  const cuuint32_t box[] = {slice_elements(shape_.dtype), TileStreamParameters::kPatchRows};
  const bool wide = shape_.dtype == DType::kFloat32;
  return box_map(wide ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32 : CU_TENSOR_MAP_DATA_TYPE_UINT16, results, dims, &row,
                 box);
}

void Tiles::run(const Plan& plan, const void* input, const LayerResults& results, const Frame& frame) const {
  uint64_t bits = shape_.width * size_of(shape_.dtype);
  bool adds = false;
  for (const auto& part : results.parts) {
    bits |= address_of(part.bias) | address_of(part.residual) | address_of(part.output);
    adds |= part.residual != nullptr;
  }
  const bool may_stream = bits % 16 == 0 && (!adds || shape_.parts == 1);
  const Tiling tiling = may_stream || !Tiling::kForms[plan.tiling.form].streams()
                            ? plan.tiling
                            : this->tiling(results.rows, false);
  const Tiling::Form& form = Tiling::kForms[tiling.form];
  const Variant& variant = variants_[tiling.form];
  const Window window = plan.window.value_or(Window{});
  const int64_t part_tiles = ceil_div(shape_.width, form.columns), multiprocessors = gpu_->multiprocessors();
  const int64_t count = form.tiles(shape_, results.rows) * tiling.shares;

  const Gpu::Current current(*gpu_);
  TileStreamParameters all;
  std::memset(&all, 0, sizeof all);  // recordings compare the padding too
  TileParameters& p = all.tiles;
  p.input = input_map(plan, form.rows, input);
  p.weights = variant.weights;
  p.shares = Divisor::of(tiling.shares);
  p.column_tiles = Divisor::of(shape_.parts * part_tiles);
  p.part_tiles = Divisor::of(part_tiles);
  p.tap_slices = Divisor::of(shape_.tap_slices());
  p.kernel_width = Divisor::of(window.width().kernel);
  p.slices = static_cast<int32_t>(shape_.slices());
  p.stages = tiling.stages;
  p.windowed = plan.window.has_value();
  p.vectors = bits % (4 * size_of(shape_.dtype)) == 0;
  p.prefetches = count <= 2 * multiprocessors && results.rows <= 4 * form.rows;
  p.height = axis_of(window.height());
  p.width = axis_of(window.width());
  p.results = results;
  if (form.streams()) {
    if (adds) all.residual = patch_map(results.parts[0].residual, results.rows);
    for (int part = 0; part < shape_.parts; ++part)
      all.outputs[part] = patch_map(results.parts[part].output, results.rows);
    all.count = static_cast<int32_t>(count);
  }
  // Each kernel takes as much of the parameters as it knows.
  variant.program->launch(
      &all,
      Grid{.blocks = static_cast<unsigned>(form.streams() ? std::min(count, multiprocessors) : count),
           .width = static_cast<unsigned>(Tiling::resources(tiling.form, exact_).threads),
           .shared_bytes = static_cast<unsigned>(tiling.shared_bytes),
           .cluster = static_cast<unsigned>(tiling.shares)},
      frame);
}

}  // namespace keel::cuda

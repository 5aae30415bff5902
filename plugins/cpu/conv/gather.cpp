#include "conv/gather.hpp"

namespace keel::cpu {

using sdk::WindowAxis;

Gather::Gather(const ConvShape& shape) : shape_(shape), width_(shape.window.width()) {
  // Neighbours in a row are neighbours in memory, and make one long piece.
  if (shape.groups == 1 && width_.dilation == 1 && !touches_padding(width_)) width_.kernel = 1;
  pieces_ = shape.window.depth().kernel * shape.window.height().kernel * width_.kernel;
  zero_floats_ = round_up(shape.window.taps() / pieces_ * shape.inputs, kColumnAlignment);
  const int64_t pointers = pieces_ * std::min(Blocking::kMaxRows, shape.output_pixels());
  table_floats_ = round_up(pointers * sizeof(void*) / sizeof(float), kColumnAlignment);
}

// The table is written a run within one output row at a time.
RowPieces Gather::find(const float* input, const Block& block, float* scratch, int worker) const {
  const float* zeros = scratch;
  auto** table = reinterpret_cast<const float**>(scratch + scratch_floats(worker));
  const WindowAxis& depth = shape_.window.depth();
  const WindowAxis& height = shape_.window.height();
  const WindowAxis width = width_;
  const int64_t channels = shape_.inputs;
  const int64_t rows = block.row_end - block.row_begin;
  for (int64_t done = 0; done < rows;) {
    const int64_t line = (block.row_begin + done) / width.output;
    const int64_t first = (block.row_begin + done) % width.output;
    const int64_t run = std::min(rows - done, width.output - first);
    const int64_t slice = line / height.output;
    const float** to = table + done;
    for (int64_t kz = 0; kz < depth.kernel; ++kz) {
      const int64_t z = depth.origin(slice % depth.output) + kz * depth.dilation;
      for (int64_t ky = 0; ky < height.kernel; ++ky) {
        const int64_t y = height.origin(line % height.output) + ky * height.dilation;
        const bool inside = z >= 0 && z < depth.input && y >= 0 && y < height.input;
        const uint64_t limit = inside ? width.input : 0;
        const int64_t start =
            inside ? ((slice / depth.output * depth.input + z) * height.input + y) * limit : 0;
        for (int64_t kx = 0; kx < width.kernel; ++kx, to += rows) {
          int64_t x = width.origin(first) + kx * width.dilation;
          for (int64_t i = 0; i < run; ++i, x += width.stride) {
            to[i] = static_cast<uint64_t>(x) < limit ? input + (start + x) * channels : zeros;
          }
        }
      }
    }
    done += run;
  }
  return {table, pieces_};
}

}  // namespace keel::cpu

// A paired product. A task is a band of rows by a few columns. Each worker scales the band that it works on
// into memory of its own, so that no core waits for what another has written.
#include "gemm/paired.hpp"

#include <utility>

#include "own_scratch.hpp"
#include "simd/core.hpp"
#include "simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/paired.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "gemm/paired_tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {
namespace {

// A task's columns. A tile of A stays in the first-level cache while it crosses them.
constexpr int64_t kTaskColumns = 64;
// A scaled band stays in the second- or third-level cache while all of B passes.
constexpr int64_t kMostBandRows = 144;
// Threads share a band, rather than each read all of B for fewer rows than this.
constexpr int64_t kFewestBandRows = 24;

// Weights up to this size stay in the second-level cache. A task is then a low band, by all the columns.
constexpr int64_t kCachedWeights = 64 << 10;
constexpr int64_t kLowBandRows = 36;

int64_t band_count(int64_t rows, int64_t most_rows, int threads) {
  const int64_t bands =
      std::max(ceil_div(rows, most_rows), std::min<int64_t>(threads, rows / kFewestBandRows));
  return bands > threads ? std::min(round_up(bands, threads), rows) : bands;
}

// Starts each worker's part of the workspace, and is followed by its ScaledRows as [pass][row].
struct alignas(64) WorkerState {
  int64_t band = -1;
  bool pairs = false;  // every row of the band does
};

int64_t worker_bytes(int64_t band_rows, int64_t depth) {
  return static_cast<int64_t>(sizeof(WorkerState) + band_rows * Passes(depth).count * sizeof(ScaledRow));
}

template <bool kShares, size_t... kIndex>
constexpr auto make_kernels(std::index_sequence<kIndex...>) {
  return std::array{
      &multiply_paired_tile<kIndex / kPairedVectors + 1, kIndex % kPairedVectors + 1, kShares>...};
}

template <bool kShares>
constexpr auto kKernels = make_kernels<kShares>(std::make_index_sequence<kPairedRows * kPairedVectors>());

const auto& kernels() {
#if HWY_TARGET == HWY_AVX3
  if (core() == Core::kZen4) return kKernels<false>;
#endif
  return kKernels<true>;
}

// The task that a worker is likely to start with. Only prefetches rely on it.
int64_t share_start(int64_t tasks, int threads, int worker) {
  return worker * (tasks / threads) + std::min<int64_t>(worker, tasks % threads);
}

// Copies elements [begin, begin + count) of a row whose pieces are `length` long, and `stride` pointers
// apart.
HWY_INLINE void copy_pieces(const float* const* pieces, int64_t stride, int64_t length, int64_t begin,
                            int64_t count, float* to) {
  pieces += begin / length * stride;
  for (int64_t skip = begin % length; count > 0; pieces += stride, skip = 0) {
    const int64_t size = std::min(count, length - skip);
    for (int64_t i = 0; i < size; i += kLanes) store(load(*pieces + skip + i, size - i), to + i, size - i);
    to += size;
    count -= size;
  }
}

// An ordinary product, on a dense copy of what `input` describes.
void multiply_few_rows(Gemm product, const PairedInput& input, float* copy, const sdk::Threads& threads) {
  if (!input.finder && !input.factors) return gemm(product, threads);
  const int64_t depth = product.b.rows;
  const RowPieces a = input.finder ? input.finder->find({0, product.rows}, 0) : RowPieces();
  for (int64_t row = 0; row < product.rows; ++row) {
    const float* const whole = product.a + row * product.a_stride;
    float* const to = copy + row * depth;
    copy_pieces(a.pointers ? a.pointers + row : &whole, product.rows, depth / a.count, 0, depth, to);
    for (int64_t k = 0; input.factors && k < depth; k += kLanes)
      store(hn::Mul(load(to + k, depth - k), load(input.factors + k, depth - k)), to + k, depth - k);
  }
  product.a = copy;
  product.a_stride = depth;
  gemm(product, threads);
}

// The columns of one tile.
HWY_INLINE Panel strip_at(const PackedMatrix& b, int64_t row, int64_t column) {
  const int64_t skip = column % panel_columns(b);
  const Panel panel = panel_at(b, row, column - skip);
  return {panel.data + skip, panel.stride};
}

// Where the tiles of a strip begin to prefetch, so that all strips together fetch `depth` rows of B.
HWY_INLINE const char* share_of_pass(const PackedMatrix& b, int64_t row, int64_t column, int64_t depth) {
  const int64_t skip = column % panel_columns(b);
  return reinterpret_cast<const char*>(panel_at(b, row, column - skip).data + skip * depth);
}

// The weights that a thread will need after a block's.
struct Upcoming {
  const PackedMatrix* b;
  int64_t column;
};

class Band {
 public:
  Band(const Gemm& product, const float* weights, int64_t first_row, int64_t rows, ScaledRow* scaled)
      : product_(product),
        passes_(product.b.rows),
        weights_(weights),
        pass_floats_(PairedWeights::pass_floats(product.b.columns)),
        first_row_(first_row),
        rows_(rows),
        scaled_(scaled) {}

  // Returns whether every row pairs. Meanwhile fetches the weights that the task at `column` starts with,
  // unless they are `cached`.
  bool scale(const RowPieces& a, const float* factors, int64_t column, bool cached) const {
    const char* const shares[] = {share_of_pass(product_.b, 0, column, passes_.depth),
                                  share_of_pass(product_.b, 0, column + kStripWidth, passes_.depth)};
    const int64_t step =
        cached ? 0
               : round_up(ceil_div(passes_.depth * kStripWidth * sizeof(float), rows_ * passes_.count), 64);
    const int64_t length = passes_.total / a.count;
    int64_t fetched = 0;
    bool pairs = true;
    for (int64_t row = 0; row < rows_; ++row) {
      const float* first = a.pointers ? a.pointers[row] : product_.a + (first_row_ + row) * product_.a_stride;
      for (int64_t pass = 0; pass < passes_.count; ++pass) {
        for (const int64_t end = fetched + step; fetched < end; fetched += 64) {
          for (const char* share : shares) __builtin_prefetch(share + fetched, 0, 2);
        }

        const int64_t begin = pass * passes_.depth, depth = passes_.depth_of(pass);
        ScaledRow& scaled = scaled_[pass * rows_ + row];
        if (a.count > 1) copy_pieces(a.pointers + row, rows_, length, begin, depth, scaled.values);
        const float* x = a.count > 1 ? scaled.values : first + begin;
        const float mean_square = weights_[(pass + 1) * pass_floats_ - 1];
        factors ? scale_row<true>(x, factors + begin, depth, mean_square, scaled)
                : scale_row<false>(x, nullptr, depth, mean_square, scaled);
        pairs = pairs && scaled.pairs;
      }
    }
    return pairs;
  }

  void multiply(const Block& block, bool pairs, const Upcoming& then) const {
    for (int64_t pass = 0; pass < passes_.count; ++pass) multiply_pass(block, pass, pairs, then);
  }

 private:
  void multiply_pass(const Block& block, int64_t pass, bool pairs, const Upcoming& then) const {
    const Epilogue& epilogue = product_.epilogue;
    const bool first = pass == 0, last = pass + 1 == passes_.count;
    const int64_t tiles = ceil_div(rows_, kPairedRows);
    const float* addend = first ? epilogue.residual : product_.c;
    const bool clips = epilogue.activation.kind == Activation::kClip;
    PairedTile tile{};
    tile.clip = last && clips ? &epilogue.activation : nullptr;
    tile.length = passes_.depth_of(pass);
    tile.c_stride = product_.c_stride;
    tile.alpha = epilogue.alpha;
    tile.addend_stride = first ? epilogue.residual_stride : product_.c_stride;
    // Together, the tiles prefetch as much of B as they read.
    tile.ahead_lines = ceil_div(Passes::kStep * kStripWidth * sizeof(float), 64 * tiles);

    Panel strips[kTaskColumns / kStripWidth] = {};
    const char* ahead[kTaskColumns / kStripWidth] = {};
    for (int64_t i = 0, column = block.column_begin; column < block.column_end; ++i, column += kStripWidth) {
      strips[i] = strip_at(product_.b, pass * passes_.depth, column);
      ahead[i] = !last ? share_of_pass(product_.b, (pass + 1) * passes_.depth, column, passes_.depth)
                       : share_of_pass(*then.b, 0, then.column + i * kStripWidth, passes_.depth);
    }

    for (int64_t row = block.row_begin, left = tiles; left > 0; --left) {
      const int64_t height = ceil_div(block.row_end - row, left);
      tile.a[0] = tile.a[1] = scaled_ + pass * rows_ + (row - first_row_);
      tile.pairs =
          pairs || std::all_of(tile.a[0], tile.a[0] + height, [](const ScaledRow& a) { return a.pairs; });
      tile.next_a = reinterpret_cast<const char*>(left > 1 ? tile.a[0] + height
                                                           : scaled_ + (last ? 0 : pass + 1) * rows_);
      for (int64_t column = block.column_begin; column < block.column_end; column += kStripWidth) {
        const int64_t columns = std::min(kStripWidth, block.column_end - column);
        const int64_t vectors = ceil_div(columns, kLanes);
        const int64_t strip = (column - block.column_begin) / kStripWidth;
        tile.b = strips[strip].data;
        tile.b_stride = strips[strip].stride;
        tile.ahead = ahead[strip];
        tile.corrections = weights_ + pass * pass_floats_ + column;
        tile.last_lanes = columns - (vectors - 1) * kLanes;
        tile.column_scales = epilogue.column_scales ? epilogue.column_scales + column : nullptr;
        tile.bias = first && epilogue.bias ? epilogue.bias + column : nullptr;
        tile.c = product_.c + row * product_.c_stride + column;
        tile.addend = addend ? addend + row * tile.addend_stride + column : nullptr;
        if (first) prefetch_output(tile.c, tile.c_stride, height, columns);
        if (first && addend) prefetch_rows(tile.addend, tile.addend_stride, height, columns);
        kernels_[(height - 1) * kPairedVectors + vectors - 1](tile);
        ahead[strip] = tile.ahead;
      }
      float* c = product_.c + row * product_.c_stride + block.column_begin;
      if (last && !clips && epilogue.activation.kind != Activation::kNone)
        activate(epilogue.activation, c, c, block.column_end - block.column_begin, height, product_.c_stride);
      row += height;
    }
  }

  const Gemm& product_;
  Passes passes_;
  const float* weights_;
  int64_t pass_floats_;
  int64_t first_row_;
  int64_t rows_;
  ScaledRow* scaled_;
  decltype(kernels()) kernels_ = kernels();
};

}  // namespace

int64_t workspace_bytes(int64_t rows, int64_t depth, int threads) {
  const int64_t band_rows =
      threads == 1 ? std::min(rows, kMostBandRows) : ceil_div(rows, band_count(rows, kMostBandRows, threads));
  return threads * worker_bytes(band_rows, depth);
}

void multiply_paired(const Gemm& product, const float* weights, const PackedMatrix& next, void* workspace,
                     const sdk::Threads& threads, const PairedInput& input) {
  const int64_t rows = product.rows, columns = product.b.columns;
  if (rows < kFewestPairedRows)
    return multiply_few_rows(product, input, static_cast<float*>(workspace), threads);
  const bool is_small =
      product.b.rows * columns <= kCachedWeights && rows >= threads.count() * kFewestBandRows;
  const int64_t bands = band_count(rows, is_small ? kLowBandRows : kMostBandRows, threads.count());
  const int64_t task_columns = is_small ? columns : kTaskColumns;
  const int64_t groups = ceil_div(columns, task_columns);
  const int64_t stride = worker_bytes(ceil_div(rows, bands), product.b.rows);
  const auto state_of = [=](int worker) {
    return reinterpret_cast<WorkerState*>(static_cast<char*>(workspace) + worker * stride);
  };
  const auto next_weights = [&](int64_t task, int worker, int64_t column) -> Upcoming {
    if (!next.data || task + 1 != share_start(bands * groups, threads.count(), worker + 1))
      return {&product.b, column};
    const int64_t next_groups = ceil_div(next.columns, kTaskColumns);
    const int64_t first = share_start(bands * next_groups, threads.count(), worker) % next_groups;
    return {&next, first * kTaskColumns};
  };
  for (int worker = 0; worker < threads.count(); ++worker) new (state_of(worker)) WorkerState;
  threads.parallel_for(bands * groups, [&](int64_t task, int worker) {
    const int64_t index = task / groups, begin = task % groups * task_columns;
    const int64_t end = std::min(columns, begin + task_columns);
    Block block{rows * index / bands, rows * (index + 1) / bands};
    WorkerState& state = *state_of(worker);
    const Band band(
        product, weights, block.row_begin, block.row_end - block.row_begin,
        own_scratch(threads, reinterpret_cast<ScaledRow*>(&state + 1), stride / sizeof(ScaledRow)));
    if (state.band != index) {
      const RowPieces a = input.finder ? input.finder->find(block, worker) : RowPieces();
      state = {index, band.scale(a, input.factors, begin, is_small && state.band >= 0)};
    }
    for (block.column_begin = begin; block.column_begin < end; block.column_begin = block.column_end) {
      block.column_end = std::min(end, block.column_begin + kTaskColumns);
      band.multiply(
          block, state.pairs,
          block.column_end == end ? next_weights(task, worker, end) : Upcoming{&product.b, block.column_end});
    }
  });
}

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keel::cpu {

HWY_EXPORT(workspace_bytes);
HWY_EXPORT(multiply_paired);

int64_t paired_workspace_bytes(int64_t rows, int64_t depth, int threads) {
  return HWY_DYNAMIC_DISPATCH(workspace_bytes)(rows, depth, threads);
}

void paired_gemm(const Gemm& product, const float* paired_weights, const PackedMatrix& next, void* workspace,
                 const sdk::Threads& threads, const PairedInput& input) {
  HWY_DYNAMIC_DISPATCH(multiply_paired)(product, paired_weights, next, workspace, threads, input);
}

}  // namespace keel::cpu
#endif

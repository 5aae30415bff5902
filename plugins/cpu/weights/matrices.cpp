#include "weights/matrices.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <numeric>

#include "cast/convert.hpp"
#include "gemm/balanced.hpp"
#include "weights/float_reader.hpp"

namespace keel::cpu {
namespace {

using namespace sdk;

// Matrices as the file has them.
struct Stored {
  Stored(Ints dims, bool transposed, MatrixForm form)
      : count(product(dims.first(dims.size() - 2))),
        rows(dims[dims.size() - 2]),
        columns(dims.back()),
        transposed(transposed),
        form(form) {}
  auto operator<=>(const Stored&) const = default;

  int64_t count, rows, columns;
  bool transposed;
  MatrixForm form;
};

// What has been packed and is still in use, by provider, weight and form.
class Registry {
 public:
  using Key = std::tuple<const keel_host*, uint64_t, Stored>;

  static Registry& instance() {
    static Registry registry;
    return registry;
  }

  std::shared_ptr<const ConstantMatrices> find(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto entry = entries_.find(key);
    return entry == entries_.end() ? nullptr : entry->second.lock();
  }

  void add(const Key& key, const std::shared_ptr<const ConstantMatrices>& matrices) {
    const std::lock_guard lock(mutex_);
    if (entries_.size() >= sweep_at_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = 2 * entries_.size() + 64;
    }
    entries_[key] = matrices;
  }

 private:
  std::mutex mutex_;
  std::map<Key, std::weak_ptr<const ConstantMatrices>> entries_;
  size_t sweep_at_ = 0;
};

bool swaps_last_axes(Node node) {
  const int rank = node.is("Transpose") ? node.input(0).rank() : 0;
  if (rank < 2) return false;
  if (!node.has("perm")) return rank == 2;
  Dims swapped = Dims::filled(rank, 0);
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped[rank - 2], swapped[rank - 1]);
  return same(node.get_ints("perm"), swapped);
}

// Each task reads one rectangle of a stored matrix, and packs it.
Packing packing_of(const FloatReader& weights, const Stored& stored,
                   const std::shared_ptr<ConstantMatrices>& to) {
  // Wider rows are read in parts, so that a task still fills a good stretch of each panel that it touches.
  constexpr int64_t kWidest = 4096;
  const int64_t width = std::min(stored.columns, kWidest);
  const int64_t fitting = kPieceBytes / static_cast<int64_t>(sizeof(float)) / width;
  const int64_t height =
      std::min(stored.rows, stored.transposed ? round_up(fitting, panel_width()) : fitting);
  const int64_t down = ceil_div(stored.rows, height), across = ceil_div(stored.columns, width);
  const int64_t floats = packed_floats(to->rows, to->columns);
  const auto task = [=](int64_t index, void* scratch) {
    const int64_t matrix = index / (down * across), place = index % (down * across);
    // In the order of the packed memory.
    const int64_t row = (stored.transposed ? place / across : place % down) * height;
    const int64_t column = (stored.transposed ? place % across : place / down) * width;
    const int64_t rows = std::min(height, stored.rows - row),
                  columns = std::min(width, stored.columns - column);
    auto* piece = static_cast<float*>(scratch);
    const int64_t rows_at_once = columns == stored.columns ? rows : 1;
    for (int64_t i = 0; i < rows; i += rows_at_once) {
      weights.read((matrix * stored.rows + row + i) * stored.columns + column, rows_at_once * columns,
                   piece + i * columns);
    }
    const StridedMatrix part{piece, rows, columns, columns};
    float* memory = to->memory.data<float>() + matrix * floats;
    stored.transposed ? pack_part(part.transposed(), column, row, to->rows, memory)
                      : pack_part(part, row, column, to->rows, memory);
  };
  return {.tasks = stored.count * down * across,
          .bytes = stored.count * floats * sizeof(float),
          .scratch_bytes = height * width * sizeof(float),
          .task = task};
}

void narrow(ConstantMatrices& matrix, const keel_host* host) {
  // Smaller matrices stay in a core's cache anyway.
  constexpr int64_t kFewest = 1 << 16;
  const int64_t count = matrix.halves().elements(matrix.columns);
  const std::span<const float> wide(matrix.memory.data<float>(), count);
  const DType dtype = count < kFewest ? DType::kFloat32 : narrowest_type(wide);
  if (dtype == DType::kFloat32) return;
  Reserved halves(host, count * sizeof(uint16_t) + kHalfPadding);
  convert_in_parallel(Threads(host), DType::kFloat32, wide.data(), dtype, halves.data(), count);
  std::fill_n(halves.data<char>() + count * sizeof(uint16_t), kHalfPadding, 0);
  matrix.memory = std::move(halves);
  matrix.dtype = dtype;
}

void balance(ConstantMatrices& matrix, const keel_host* host) {
  const std::span weights(matrix.memory.data<float>(),
                          matrix.rows * round_up(matrix.columns, vector_lanes()));
  // Scaled, whole numbers would no longer be known for what they are.
  if (std::ranges::all_of(weights, [](float x) { return x == std::trunc(x); })) return;
  Reserved notes(host, BalancedWeights::note_floats(matrix.rows, matrix.columns) * sizeof(float));
  BalancedWeights::balance_columns(weights.data(), matrix.rows, 0, matrix.columns, notes.data<float>());
  BalancedWeights::finish(weights.data(), matrix.rows, matrix.columns, notes.data<float>());
  if (BalancedWeights(matrix[0], notes.data<float>()).qualify()) matrix.balanced = std::move(notes);
}

std::shared_ptr<const ConstantMatrices> pack_stored(const Graph& graph, const FloatReader& weights,
                                                    const Stored& stored) {
  const Registry::Key key{graph.host(), weights.identity(), stored};
  if (auto known = Registry::instance().find(key)) return known;

  const int64_t rows = stored.transposed ? stored.columns : stored.rows;
  const int64_t columns = stored.transposed ? stored.rows : stored.columns;
  const auto matrices = std::make_shared<ConstantMatrices>(
      ConstantMatrices{stored.count,
                       rows,
                       columns,
                       {graph.host(), stored.count * packed_floats(rows, columns) * sizeof(float)}});
  Packing packing = packing_of(weights, stored, matrices);
  if (stored.count == 1) {
    if (const PackedMatrix b = (*matrices)[0]; PairedWeights::is_large(b) && pairing_pays())
      matrices->paired = {graph.host(), PairedWeights::floats(b) * sizeof(float)};
    packing.finish = [matrices, host = graph.host(), form = stored.form] {
      if (matrices->paired &&
          !PairedWeights::measure((*matrices)[0], matrices->paired.data<float>(), Threads(host))) {
        matrices->paired = {};
        if (form == MatrixForm::kBalanced) balance(*matrices, host);
      }
      if (form == MatrixForm::kBalanced && (matrices->paired || matrices->balanced)) {
        PairedWeights::cut_into_strips(matrices->memory.data<float>(), matrices->rows, matrices->columns,
                                       Threads(host));
        matrices->in_strips = true;
      }
      if (form == MatrixForm::kNarrow) narrow(*matrices, host);
    };
  }
  weights.schedule(std::move(packing));
  if (weights.identity() != 0) Registry::instance().add(key, matrices);
  return matrices;
}

}  // namespace

std::shared_ptr<const ConstantMatrices> pack_constant(const Graph& graph, Edge edge, bool transposed,
                                                      MatrixForm form) {
  for (; swaps_last_axes(edge.producer()); transposed = !transposed) edge = edge.producer().input(0);
  // Another reader, such as a Gather, may want to share the weights as they are.
  if (form == MatrixForm::kBalanced && !edge.sole_reader()) form = MatrixForm::kPlain;
  const FloatReader weights(graph, edge);
  if (weights.dims().size() < 2 || weights.count() == 0) return nullptr;
  return pack_stored(graph, weights, {weights.dims(), transposed, form});
}

std::shared_ptr<const ConstantMatrices> pack_row_groups(const Graph& graph, Edge edge, int64_t count) {
  const FloatReader weights(graph, edge);
  if (weights.dims().empty() || weights.count() == 0) return nullptr;
  const int64_t depth = weights.dims().back(), rows = weights.count() / depth;
  return rows % count != 0
             ? nullptr
             : pack_stored(graph, weights, {Dims{count, rows / count, depth}, true, MatrixForm::kPlain});
}

std::shared_ptr<const ConstantMatrices> find_packed_transpose(const Graph& graph, Edge edge) {
  if (!edge.is_constant() || edge.dtype() != DType::kFloat32 || edge.rank() != 2) return nullptr;
  const auto find = [&](MatrixForm form) {
    return Registry::instance().find(
        {graph.host(), FloatReader::identify(graph, edge), {edge.dims(), true, form}});
  };
  const auto narrow = find(MatrixForm::kNarrow);
  return narrow ? narrow : find(MatrixForm::kPlain);
}

}  // namespace keel::cpu

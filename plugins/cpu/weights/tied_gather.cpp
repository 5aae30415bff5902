// Gather from an embedding table that a product has packed too, as a language model's head does. The rows are
// read from the packed columns, so that the table is held once.
#include <algorithm>
#include <keel/sdk/rules/gather.hpp>

#include "operator.hpp"
#include "weights/matrices.hpp"

namespace keel::cpu {
namespace {

class TiedGather {
 public:
  TiedGather(Setup& node, std::shared_ptr<const ConstantMatrices> table) : table_(std::move(table)) {
    node.shape_only(0);
  }

  void prepare(Shapes& shapes) const {
    Dims dims = shapes.input(1).dims();
    dims.push_back(table_->rows);
    shapes.output(0).set(dims);
  }

  void run(Frame& frame) const {
    const ConstantMatrices& table = *table_;
    const Tensor indices = frame.input(1);
    // Each element is in a cache line of its own.
    const int64_t grain = ceil_div(2048, table.rows);
    frame.threads().parallel_ranges(indices.count(), grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t column = normalize_index(indices.int_at(i), table.columns);
        float* row = frame.output(0).data<float>() + i * table.rows;
        table.is_narrow() ? unpack_column(table.halves(), column, row) : unpack_column(table[0], column, row);
      }
    });
  }

 private:
  std::shared_ptr<const ConstantMatrices> table_;
};

void tie_tables(Builder& builder) {
  for (const Node node : builder.nodes()) {
    if (!node.is("Gather") || !builder.is_open(node)) continue;
    if (const int64_t axis = node.get_int("axis"); axis != 0 && axis != -2) continue;
    if (auto table = find_packed_transpose(builder, node.input(0))) {
      Setup setup(builder, node);
      setup.create<TiedGather>(setup, std::move(table));
    }
  }
}

// After the products.
const Fusion kFusion(Fusion::kElementwise, tie_tables);

}  // namespace
}  // namespace keel::cpu

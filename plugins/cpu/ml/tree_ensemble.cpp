// TreeEnsemble, TreeEnsembleRegressor and TreeEnsembleClassifier.
#include <algorithm>

#include "ml/forest.hpp"

namespace keel::cpu {
namespace {

// Tree visits that repay another thread.
constexpr int64_t kWalksPerTask = 2000;

template <class T>
class TreeEnsemble {
 public:
  struct Prepared {
    Table table;
    int64_t block_rows;
    size_t scores, scratch;
  };

  explicit TreeEnsemble(const Node& node)
      : labels_(node, {"classlabels_strings", "classlabels_int64s"}),
        classifies_(node.is("TreeEnsembleClassifier", kMl)),
        forest_(Trees(node, classifies_ ? labels_.size() : node.get_int("n_targets"))),
        base_(Column(node, {"base_values_as_tensor", "base_values"}).as<T>()),
        transform_(node) {
    const Trees& trees = forest_.trees();
    // Converters give a two-class model one score, which speaks for the second class.
    const auto same_target = [&](const Trees::Vote& vote) { return vote.target == trees.votes[0].target; };
    one_score_ = classifies_ && trees.targets == 2 && std::ranges::all_of(trees.votes, same_target);
    is_probability_ =
        (transform_.kind() == PostTransform::kNone || transform_.kind() == PostTransform::kProbit) &&
        std::ranges::all_of(trees.votes, [](const Trees::Vote& vote) { return vote.weight >= 0; });
    if (one_score_ && !base_.empty()) base_ = {0, base_.back()};
    require(base_.empty() || std::ssize(base_) == trees.targets, "it has ", base_.size(), " base values for ",
            trees.targets, " targets");
    base_.resize(trees.targets);
  }

  Prepared prepare(Shapes& shapes) const {
    const Table table(shapes, kDTypeOf<T>, forest_.trees().features);
    const Dims dims{table.rows, forest_.trees().targets};
    if (classifies_) shapes.output(0).set({table.rows});
    shapes.output(classifies_).set(dims);
    // Blocks are as large as they may be, and yet the same in number for each thread.
    const int64_t threads = shapes.thread_count();
    const int64_t blocks = round_up(table.rows / forest_.block_rows() + 1, threads);
    const int64_t least = ceil_div(kWalksPerTask, std::ssize(forest_.trees().roots) + 1);
    const int64_t block_rows = std::min(
        forest_.block_rows(), round_up(std::max(ceil_div(table.rows, blocks), least), Forest<T>::kWalks));
    return {
        table, block_rows, shapes.add_workspace(checked_product(dims) * sizeof(T)),
        shapes.add_workspace((table.rows > block_rows ? threads : 1) * forest_.scratch_bytes(block_rows))};
  }

  void run(const Prepared& prepared, Frame& frame) const {
    const Table& table = prepared.table;
    const T* features = table.read<T>(frame);
    const int64_t targets = forest_.trees().targets;
    T* scores = frame.workspace<T>(prepared.scores);
    const int64_t step = prepared.block_rows;
    frame.threads().parallel_for(ceil_div(table.rows, step), [&](int64_t block, int worker) {
      const int64_t begin = block * step, end = std::min(begin + step, table.rows);
      forest_.score(features + begin * table.features, end - begin, table.features, scores + begin * targets,
                    frame.workspace(prepared.scratch + worker * forest_.scratch_bytes(step)));
      for (int64_t row = begin; row < end; ++row)
        finish({scores + row * targets, static_cast<size_t>(targets)}, row, frame);
    });
  }

 private:
  void finish(std::span<T> scores, int64_t row, const Frame& frame) const {
    for (size_t i = 0; i < scores.size(); ++i) scores[i] += base_[i];
    if (one_score_) {
      scores[1] += scores[0];
      scores[0] = is_probability_ ? 1 - scores[1] : -scores[1];
    }
    if (classifies_ && frame.output(0)) labels_.write(best_of(scores), frame.output(0), row);
    transform_.apply(scores);
    const Tensor output = frame.output(classifies_);
    if (output)
      dispatch<float, double>(output.dtype(), [&]<class U>(U) {
        std::ranges::copy(scores, output.data<U>() + row * scores.size());
      });
  }

  Column labels_;
  bool classifies_;
  Forest<T> forest_;
  std::vector<T> base_;
  PostTransform transform_;
  bool one_score_ = false, is_probability_ = false;
};

// Only float64 features are compared as such.
void create(Setup& node) {
  node.input(0).dtype() == DType::kFloat64 ? node.create<TreeEnsemble<double>>(node)
                                           : node.create<TreeEnsemble<float>>(node);
}

const Registration kTreeEnsemble({"TreeEnsemble", kFloats, kMl}, create);
const Registration kRegressor({"TreeEnsembleRegressor", kFeatureTypes, kMl}, create);
const Registration kClassifier({"TreeEnsembleClassifier", kFeatureTypes, kMl}, create);

}  // namespace
}  // namespace keel::cpu

#include "attention/attender.hpp"

#include <algorithm>
#include <keel/sdk/rules/append.hpp>

namespace keel::cuda {
namespace {

using P = AttentionParameters;
static_assert(int{ScoreStep::kDivide} == P::Step::kDivide &&
              int{ScoreStep::kFillIfTrue} == P::Step::kFillIfTrue &&
              int{ScoreStep::kSoftcap} == P::Step::kSoftcap);

constexpr int64_t kLargestHead = 128, kMostDecodedQueries = 4;
// With more keys and values than this, a second kernel costs less than one block's reading them all.
constexpr int64_t kMostBytesForOneBlock = 128 << 10;

// Large tiles read the keys less often, and small ones reach more multiprocessors.
std::vector<AttentionTiling> tilings(int size, int unit, const Device& device) {
  const int shared_bytes = device.gpu->shared_bytes();
  std::vector<AttentionTiling> all{{4, 1, 1, unit == 2 ? 64 : 32}, {1, 4, 1, 32}};
  if (device.warpgroup_attention && unit == 2 && padded_size(size) % 64 == 0 &&
      device.gpu->capability() == 90) {
    all = {{8, 1, 1, 64, true}, {4, 1, 1, 64, true}, all.back()};
  } else if (unit == 2 && size <= 64) {
    all.insert(all.begin(), {4, 1, 2, 64});
  }
  while (all.back().key_warps > 1 && all.back().shared_bytes(size, unit) > shared_bytes)
    all.back().key_warps /= 2;
  std::erase_if(
      all, [&](const AttentionTiling& tiling) { return tiling.shared_bytes(size, unit) > shared_bytes; });
  return all;
}

class MaskSummary {
 public:
  using P = MaskSummaryParameters;

  explicit MaskSummary(DType dtype)
      : program_("attention_scores", text("summarize_mask<", type_name(dtype), ">"),
                 KEEL_TAKES(MaskSummaryParameters), "", {.on_demand = true}) {}

  // A mask that repeats along an axis is cheap to read, and gets an empty summary.
  P prepare(Shapes& shapes) const {
    const Tensor mask = shapes.input(0);
    P p{};
    if (mask.rank() >= 2 && mask.dim(-2) >= P::kRows && mask.dim(-1) > 1) {
      p = {0, Divisor::of(ceil_div(mask.dim(-2), P::kRows)), Divisor::of(ceil_div(mask.dim(-1), P::kColumns)),
           mask.dim(-2), mask.dim(-1)};
      p.count = mask.count() / (p.rows * p.columns) * p.row_tiles.value * p.column_tiles.value;
    }
    shapes.output(0).set({p.count});
    return p;
  }

  void run(P p, Frame& frame) const {
    p.mask = frame.input(0).data();
    p.output = frame.output(0).data<float>();
    program_.launch(&p, ceil_div(p.count, kBlock / kWarp), kWarp, kBlock / kWarp, frame);
  }

 private:
  Program program_;
};

// Strides over a shape's batch, rows and columns.
Dims spread(const Heads& heads, const AttentionShape& shape) {
  Dims strides = Dims::filled(shape.batch.size(), 0);
  for (size_t axis = 0; axis < std::min<size_t>(strides.size(), 2); ++axis)
    strides[axis] = heads.dims[axis] > 1 ? heads.strides[axis] : 0;
  strides.append(Ints(heads.strides).last(2));
  return strides;
}

Dims transposed(Dims strides) {
  std::swap(strides.back(), strides[strides.size() - 2]);
  return strides;
}

}  // namespace

uint32_t MaskSummaries::of(Edge mask) {
  const Ints dims = mask ? mask.dims() : Ints();
  if (dims.size() < 2 || dims.back() == 1 || dims[dims.size() - 2] == 1) return KEEL_NO_EDGE;
  const auto [entry, is_new] = made_.try_emplace(mask.id());
  if (!is_new) return entry->second;
  Setup setup(builder_, "MaskSummary", {});
  setup.add_input(mask.id());
  setup.add_output(entry->second = builder_.add_value(text(mask.name(), " (summary)"), DType::kFloat32));
  setup.create<MaskSummary>(mask.dtype());
  return entry->second;
}

Attender::Rows Attender::Rows::of(Tensor tensor) {
  return {tensor.data(), {tensor.dims(), strides_of(tensor)}};
}

// The keys and values, with strides as a shape has them.
struct Attender::Sources {
  const void *q, *k, *v;
  const Dims &k_strides, &v_strides;
  const Cache* caches = nullptr;
};

Attender::Attender(DType dtype, int64_t size, std::span<const ScoreStep> steps, size_t summary_distance)
    : size_(size),
      unit_(static_cast<int>(size_of(dtype))),
      summary_distance_(summary_distance),
      general_("attention", text("attend<", type_name(dtype), ">"), KEEL_TAKES(AttentionParameters), "",
               {.on_demand = true}) {
  if (size <= 0 || size > kLargestHead || size * unit_ % 16 != 0) return;
  std::string kinds;
  for (const ScoreStep& step : steps) kinds += text(kinds.empty() ? "" : ", ", int{step.kind});
  const std::string type = type_name(dtype), last = text(", StepKinds<", kinds, ">>");
  decoding_.emplace("attention_decoding", text("attend_decoding<", type, ", ", size, last),
                    KEEL_TAKES(AttentionParameters), "", Resources{.waits_itself = true, .on_demand = true});
  joining_.emplace("attention_decoding", text("join_attention<", type, ", ", size, ">"),
                   KEEL_TAKES(AttentionParameters), "", Resources{.on_demand = true});
  const Device& device = Device::current();
  if (device.gpu->capability() < 80) return;
  const bool exact = dtype == DType::kFloat32 && device.precision == Precision::kModel;
  for (const AttentionTiling& tiling : tilings(static_cast<int>(size), unit_, device)) {
    const auto [row_warps, key_warps, strips, warp_keys, warpgroups] = tiling;
    const std::string sizes =
        text(size, ", AttentionTiling{", row_warps, ", ", key_warps, ", ", strips, ", ", warp_keys, "}");
    const std::string products = warpgroups ? text("WarpgroupProducts<", type, ", ", sizes, ">")
                                            : text("WarpProducts<", type, ", ", int{exact}, ", ", sizes, ">");
    // Sixteen warps, so that some weigh scores while others multiply.
    const int resident_blocks = warpgroups && size <= 64 ? 16 / row_warps : 0;
    tiled_.push_back({tiling,
                      {warpgroups ? "attention_warpgroups" : "attention_warps",
                       text("attend_tiled<", type, ", ", sizes, ", ", products, last),
                       KEEL_TAKES(AttentionParameters),
                       "",
                       {.threads = tiling.warps() * kWarp,
                        .resident_blocks = resident_blocks,
                        .shared_bytes = tiling.shared_bytes(static_cast<int>(size), unit_),
                        .waits_itself = true,
                        .on_demand = true}}});
  }
}

Attender::Plan Attender::prepare(Shapes& shapes, const AttentionShape& shape) const {
  Plan plan{shape, decoding_ && shape.queries <= kMostDecodedQueries};
  plan.shape.merge_shared_heads();
  if (!plan.decodes) return plan;
  const int64_t keys = std::max<int64_t>(plan.shape.keys, 1), tasks = product(shape.batch) * shape.queries;
  const bool spreads = tasks > 0 && 2 * keys * size_ * unit_ > kMostBytesForOneBlock;
  const int64_t room = spreads ? std::max<int64_t>(2 * general_.gpu().multiprocessors() / tasks, 1) : 1;
  plan.span = round_up(ceil_div(keys, room), P::kDecodedKeys);
  plan.spans = ceil_div(keys, plan.span);
  if (plan.spans > 1)
    plan.parts =
        shapes.add_workspace(tasks * plan.spans * part_pitch(static_cast<int>(size_), unit_) * sizeof(float));
  return plan;
}

void Attender::run(const Plan& plan, const Frame& frame, const void* q, const void* k, const void* v) const {
  P p = describe(plan.shape, frame, {q, k, v, plan.shape.k, plan.shape.v});
  launch(plan, p, frame);
}

void Attender::run(const Plan& plan, const Frame& frame, const void* q, const Cache (&caches)[2]) const {
  const AttentionShape& shape = plan.shape;
  const Rows &k = caches[0].joined, &v = caches[1].joined;
  Dims k_strides = transposed(spread(k.heads, shape)), v_strides = spread(v.heads, shape);
  if (k.heads.dims[2] == 1) k_strides.back() = 0;  // a mask may widen the scores
  Sources sources{q, k.data, v.data, k_strides, v_strides, caches};
  if (plan.decodes && frame.output(0).count() > 0 && shape.keys == k.heads.dims[2] &&
      caches[0].earlier.heads.dims[2] == caches[1].earlier.heads.dims[2]) {
    if (P p = describe(shape, frame, sources); suits_fast_kernels(p)) return launch(plan, p, frame);
  }
  for (const auto& [earlier, fresh, joined] : caches) {
    const Dims& strides = joined.heads.strides;
    if (earlier.data != joined.data)
      copier_.run(frame, unit_, earlier.heads.dims, earlier.data, earlier.heads.strides, joined.data,
                  strides);
    char* const end = static_cast<char*>(joined.data) + earlier.heads.dims[2] * strides[2] * unit_;
    copier_.run(frame, unit_, fresh.heads.dims, fresh.data, fresh.heads.strides, end, strides);
  }
  sources.caches = nullptr;
  P p = describe(shape, frame, sources);
  launch(plan, p, frame);
}

P Attender::describe(const AttentionShape& shape, const Frame& frame, const Sources& sources) const {
  P p{.queries = shape.queries,
      .keys = shape.keys,
      .depth = shape.depth,
      .width = shape.width,
      .past = shape.past,
      .scale = shape.scale,
      .causal = shape.causal,
      .zeroes_nan = shape.zeroes_nan,
      .appends = sources.caches != nullptr};
  Track tracks[8 + P::kMaxSteps];
  size_t used = 0;
  const auto add = [&](P::Matrices& matrices, const void* data, Ints strides) {
    matrices = {{data}, strides[strides.size() - 2], strides.back()};
    tracks[used++] = {strides, &matrices.operand.strides};
  };
  add(p.q, sources.q, shape.q);
  add(p.k, sources.k, sources.k_strides);
  add(p.v, sources.v, sources.v_strides);
  add(p.output, frame.output(0).data(), shape.output);
  Dims strides[2][2];
  for (int which = 0; which < 2 && p.appends; ++which) {
    const Cache& cache = sources.caches[which];
    p.cached = cache.earlier.heads.dims[2];
    add(p.earlier[which], cache.earlier.data, strides[which][0] = spread(cache.earlier.heads, shape));
    add(p.fresh[which], cache.fresh.data, strides[which][1] = spread(cache.fresh.heads, shape));
  }
  for (const ScoreStep& step : shape.steps) {
    P::Step& made = p.steps[p.step_count++] = {static_cast<P::Step::Kind>(step.kind), step.value};
    const Tensor operand = frame.input(step.port), summary = frame.input(step.port + summary_distance_);
    add(made.operand, operand.data(), step.strides);
    if (step.kind == ScoreStep::kSoftcap || !summary || summary.count() == 0) continue;
    made.summary = summary.data<float>();
    made.elements = Divisor::of(operand.dim(-2) * operand.dim(-1));
    made.row_tiles = static_cast<int32_t>(ceil_div(operand.dim(-2), MaskSummaryParameters::kRows));
    made.column_tiles = static_cast<int32_t>(ceil_div(operand.dim(-1), MaskSummaryParameters::kColumns));
  }
  p.count = product(shape.batch);
  p.batch = merge_axes(shape.batch, std::span(tracks, used));
  if (!p.appends) {
    p.fresh[0] = {p.k.operand, p.k.column, p.k.row};
    p.fresh[1] = p.v;
  }
  return p;
}

// They move whole rows, 16 bytes at a time, and count rows in 32 bits.
bool Attender::suits_fast_kernels(const P& p) const {
  constexpr int64_t kMost = int64_t{1} << 29;
  uint64_t bits = 0;
  bool suits =
      decoding_ && p.depth == size_ && p.width == size_ && p.keys > 0 && p.keys < kMost && p.queries < kMost;
  const auto check = [&](const Operand& operand, int64_t row, int64_t column) {
    suits &= column == 1 && row < kMost;
    bits |= address_of(operand.data) | row * unit_;
    for (int axis = 0; axis < p.batch.rank; ++axis) bits |= operand.strides.along[axis] * unit_;
  };
  check(p.k.operand, p.k.column, p.k.row);
  for (const P::Matrices* matrices : {&p.q, &p.v, &p.output, p.fresh, p.fresh + 1})
    check(matrices->operand, matrices->row, matrices->column);
  for (const P::Matrices& matrices : std::span(p.earlier, p.cached > 0 ? 2 : 0))
    check(matrices.operand, matrices.row, matrices.column);
  return suits && bits % 16 == 0;
}

// `p.count` arrives as the number of matrices.
void Attender::launch(const Plan& plan, P& p, const Frame& frame) const {
  const int64_t matrices = p.count;
  const auto divide = [&](int64_t rows, int64_t column_blocks) {
    p.row_blocks = Divisor::of(ceil_div(p.queries, rows));
    p.column_blocks = Divisor::of(column_blocks);
    return p.count = matrices * ceil_div(p.queries, rows) * column_blocks;
  };
  if (!suits_fast_kernels(p) || (!plan.decodes && tiled_.empty()))
    return general_.launch(&p, divide(P::kRows, ceil_div(p.width, P::kColumns)), kWarp, P::kWarps, frame);
  if (plan.decodes) {
    p.span = plan.span;
    p.parts = plan.spans > 1 ? frame.workspace<float>(plan.parts) : nullptr;
    decoding_->launch(&p, divide(1, plan.spans), kBlock, 1, frame);
    if (p.parts) joining_->launch(&p, matrices * p.queries, size_, 1, frame);
    return;
  }
  const auto& [tiling, program] = *std::find_if(tiled_.begin(), tiled_.end() - 1, [&](const Tiled& tiled) {
    const int rows = tiled.tiling.rows();
    return 2 * p.queries > rows && divide(rows, 1) * 64 >= int64_t{general_.gpu().multiprocessors()} * rows;
  });
  const auto blocks = static_cast<unsigned>(std::min<int64_t>(divide(tiling.rows(), 1), INT32_MAX));
  const auto bytes = static_cast<unsigned>(tiling.shared_bytes(static_cast<int>(size_), unit_));
  if (blocks > 0) program.launch(&p, {blocks, kWarp, static_cast<unsigned>(tiling.warps()), bytes}, frame);
}

}  // namespace keel::cuda

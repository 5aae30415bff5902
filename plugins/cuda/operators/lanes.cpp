// Operators in which a team of threads works along an axis: reductions, softmax, CumSum and layer norms.
#include <deque>
#include <keel/sdk/patterns/layer_norm.hpp>

#include "operators/reduction.hpp"

namespace keel::cuda {
namespace {

class Reduce : public Reducer {
 public:
  explicit Reduce(Setup& node)
      : Reducer(node.op_type(), node.input(0).dtype(), node.get_int("select_last_index", 0) != 0),
        rule_(node),
        gives_index_(node.op_type().starts_with("Arg")) {}

  ReducedAxes prepare(Shapes& shapes) const {
    const ReducedAxes axes = rule_.prepare(shapes);
    require(!gives_index_ || axes.terms > 0 || axes.outputs == 0,
            "the axis is empty, so it has no index to give");
    return axes;
  }

 private:
  ReductionRule rule_;
  bool gives_index_;
};

LaneParameters parameters_of(const Lanes& lanes, const Frame& frame) {
  return {lanes.count(), lanes.length, Divisor::of(lanes.inner), frame.input(0).data(),
          frame.output(0).data()};
}

class Softmax {
 public:
  explicit Softmax(const Node& node)
      : rule_(node),
        program_("normalization",
                 text("softmax<", type_name(node.input(0).dtype()),
                      node.is("LogSoftmax") ? ", true>" : ", false>"),
                 KEEL_TAKES(LaneParameters)) {}

  Lanes prepare(Shapes& shapes) const {
    shapes.output(0).like(shapes.input(0)).may_overwrite(0);
    return rule_.lanes(shapes.input(0).dims());
  }

  void run(const Lanes& lanes, Frame& frame) const {
    const LaneParameters p = parameters_of(lanes, frame);
    program_.teams(&p, p.count, p.length, lanes.inner == 1, frame);
  }

 private:
  SoftmaxRule rule_;
  Program program_;
};

class CumSum {
 public:
  explicit CumSum(Setup& node)
      : exclusive_(node.get_int("exclusive") != 0),
        reverse_(node.get_int("reverse") != 0),
        program_("reduction", text("running_sum<", type_name(node.input(0).dtype()), ">"),
                 KEEL_TAKES(ScanParameters)) {
    node.reads_value(1);
  }

  Lanes prepare(Shapes& shapes) const {
    shapes.output(0).like(shapes.input(0)).may_overwrite(0);
    return Lanes::along(shapes.input(0).dims(), shapes.input(1).int_scalar());
  }

  void run(const Lanes& lanes, Frame& frame) const {
    const ScanParameters p{parameters_of(lanes, frame), exclusive_, reverse_};
    program_.teams(&p, lanes.count(), lanes.length, false, frame);
  }

 private:
  bool exclusive_, reverse_;
  Program program_;
};

class LayerNorm {
 public:
  LayerNorm(const LayerNormRule& rule, Edge x, const std::vector<keel_port>& ports)
      : rule_(rule),
        length_(register_length(x)),
        unit_(static_cast<int64_t>(size_of(x.dtype()))),
        program_("normalization", text("layer_norm<", type_name(x.dtype()), ">"),
                 KEEL_TAKES(LayerNormParameters), "", {.on_demand = length_ > 0}) {
    if (length_ == 0) return;
    int present = 0;
    for (size_t port = 0; port < ports.size(); ++port)
      present |= int{ports[port].edge != KEEL_NO_EDGE} << port;
    rows_.emplace(
        "normalization",
        text("layer_norm_rows<", type_name(x.dtype()), ", ", length_, ", ", team(), ", ", present, ">"),
        KEEL_TAKES(LayerNormParameters), "", Resources{.waits_itself = true});
  }
  explicit LayerNorm(Setup& node) : LayerNorm(LayerNormRule::of(node), node.input(0), node.input_ports()) {}

  static void check(const Node& node) { LayerNormRule::check(node); }

  LayerNormParameters prepare(Shapes& shapes) const {
    constexpr int kPorts = LayerNormRule::kPorts;
    const auto [dims, axis] = rule_.prepare(shapes);
    const Ints rows = Ints(dims).first(axis), columns = Ints(dims).subspan(axis);
    LayerNormParameters p{.count = product(rows),
                          .length = product(columns),
                          .epsilon = rule_.epsilon,
                          .centered = rule_.centered};
    Dims strides[kPorts];
    Track row_tracks[kPorts], column_tracks[kPorts];
    for (int port = 0; port < kPorts; ++port) {
      const Tensor input = shapes.input(port);
      strides[port] = broadcast_strides(input && product(dims) > 0 ? input.dims() : Ints(), dims);
      row_tracks[port] = {Ints(strides[port]).first(axis), &p.operands[port].strides};
      column_tracks[port] = {Ints(strides[port]).subspan(axis), &p.column_strides[port]};
    }
    p.rows = merge_axes(rows, row_tracks);
    p.columns = merge_axes(columns, column_tracks);
    return p;
  }

  void run(LayerNormParameters p, Frame& frame) const {
    static_assert(int{LayerNormRule::kResidual} == LayerNormParameters::kResidual &&
                  int{LayerNormRule::kScale} == LayerNormParameters::kScale);
    for (int port = 0; port < LayerNormRule::kPorts; ++port) p.operands[port].data = frame.input(port).data();
    p.output = frame.output(0).data();
    p.means = frame.output(1).data<float>();
    p.inverses = frame.output(2).data<float>();
    if (!fits_registers(p)) return program_.teams(&p, p.count, p.length, true, frame);
    const unsigned height =
        team() == kWarp && p.count >= 8 * int64_t{program_.gpu().multiprocessors()} ? 4 : 1;
    rows_->launch(&p, ceil_div(p.count, height), team(), height, frame);
  }

 private:
  static constexpr int64_t kMostThreadBytes = 128;  // of a row

  // The length of the rows, if it is known and a block's registers can hold one, or else zero.
  static int64_t register_length(Edge x) {
    const int64_t length = x.rank() > 0 && x.dtype() != DType::kFloat64 ? x.dims().back() : 0;
    const auto unit = static_cast<int64_t>(size_of(x.dtype()));
    return length > 0 && length <= kBlock * kMostThreadBytes / unit && length * unit % 16 == 0 ? length : 0;
  }

  unsigned team() const { return length_ * unit_ <= kWarp * kMostThreadBytes ? kWarp : kBlock; }

  bool fits_registers(const LayerNormParameters& p) const {
    uint64_t bits = address_of(p.output);
    for (int port = 0; port < LayerNormParameters::kPorts; ++port) {
      const Operand& operand = p.operands[port];
      if (operand.data && p.column_strides[port].along[0] != 1) return false;
      bits |= address_of(operand.data);
      const bool is_shared = port == LayerNormParameters::kScale || port == LayerNormParameters::kBias;
      for (int axis = 0; axis < p.rows.rank; ++axis) {
        if (is_shared && operand.strides.along[axis] != 0) return false;
        bits |= operand.strides.along[axis] * unit_;
      }
    }
    return rows_ && p.output && p.length == length_ && p.columns.rank == 1 && bits % 16 == 0;
  }

  LayerNormRule rule_;
  int64_t length_, unit_;
  Program program_;
  std::optional<Program> rows_;
};

const std::deque<Register<Reduce>> kReductions = [] {
  std::deque<Register<Reduce>> all;
  for (const char* op_type :
       {"ReduceSum", "ReduceMean", "ReduceLogSum", "ReduceL1", "ReduceSumSquare", "ReduceL2", "ReduceProd",
        "ReduceMax", "ReduceMin", "ReduceLogSumExp", "ArgMax", "ArgMin"}) {
    all.emplace_back(Signature{op_type});
  }
  return all;
}();
const Register<Softmax> kSoftmax({"Softmax", kReals});
const Register<Softmax> kLogSoftmax({"LogSoftmax", kReals});
const Register<CumSum> kCumSum({"CumSum"});
const Register<LayerNorm> kLayerNormalization({"LayerNormalization", kReals});
const Register<LayerNorm> kRmsNormalization({"RMSNormalization", kReals});

}  // namespace

Reducer::Reducer(std::string_view op_type, DType dtype, bool last_index)
    : program_("reduction",
               text("reduce<Reduction::k", op_type, ", ", type_name(dtype), ", ",
                    type_name(op_type.starts_with("Arg") ? DType::kInt64 : dtype), ">"),
               KEEL_TAKES(ReduceParameters)),
      last_index_(last_index) {}

void Reducer::run(const ReducedAxes& axes, const Frame& frame) const {
  ReduceParameters p{.count = axes.outputs,
                     .terms = axes.terms,
                     .last_index = last_index_,
                     .input = frame.input(0).data(),
                     .output = frame.output(0).data()};
  const Dims strides = strides_of(axes.dims);
  Dims dims[2], steps[2];  // kept, and reduced
  for (size_t axis = 0; axis < axes.dims.size(); ++axis) {
    const bool reduced = axes.last_is_reduced == ((axes.dims.size() - axis) % 2 == 1);
    dims[reduced].push_back(axes.dims[axis]);
    steps[reduced].push_back(strides[axis]);
  }
  p.kept = merge_axes(dims[0], {{steps[0], &p.kept_strides}});
  p.reduced = merge_axes(dims[1], {{steps[1], &p.reduced_strides}});
  program_.teams(&p, p.count, p.terms, axes.last_is_reduced, frame);
}

void fuse_layer_norms(Builder& builder) {
  cover_layer_norms(builder, kReals, [](Setup& setup, const LayerNormPattern& pattern) {
    setup.create<LayerNorm>(pattern.rule, pattern.x, setup.input_ports());
  });
}

}  // namespace keel::cuda

// Custom operators that call native ops in each of the ways that the tests need.
#include <condition_variable>
#include <filesystem>
#include <keel/sdk/host_memory.hpp>
#include <keel/sdk/native_op.hpp>
#include <keel/sdk/operator.hpp>
#include <mutex>
#include <set>

namespace {

using namespace keel::sdk;

// local.Native invokes the operator `op` of `opset` and `domain` on its own inputs. It passes on every
// attribute but these:
//   device    the provider on whose stream the kernel runs
//   provider  the provider to name for the native op
//   late      nonzero to create the op while running, and not with the kernel
//   into      a shape: the kernel allocates output 0 so, and the op checks and writes it
//   types     of the outputs, if not all float32
class Native {
 public:
  static void infer(const Node& node, OutputTypes& outputs) {
    const Ints types = node.get_ints("types");
    for (size_t i = 0; i < node.output_count(); ++i) {
      outputs.set(i, i < types.size() ? static_cast<DType>(types[i]) : DType::kFloat32);
    }
  }

  explicit Native(Setup& node)
      : desc_(std::string(node.get_string("op")), node.get_int("opset", 0),
              std::string(node.get_string("domain", ""))),
        into_(node.get_ints("into")) {
    const std::set<std::string_view> own{"op",       "opset", "domain", "device",
                                         "provider", "late",  "into",   "types"};
    for (const keel_attribute& attribute : node.attributes()) {
      if (!own.contains(attribute.name)) desc_.set(attribute);
    }
    for (size_t i = 0; i < node.input_count(); ++i) add_input(desc_, node.input(i));
    for (size_t i = 0; i < node.output_count(); ++i) node.dynamic_output(i);
    desc_.outputs(node.output_count()).on(std::string(node.get_string("provider", "")));
    const std::string device(node.get_string("device", "cpu"));
    node.runs_on(device);
    if (node.get_int("late", 0) == 0)
      op_.emplace(node.host(), node.has("provider") ? desc_ : desc_.on(device));
  }

  void prepare(Shapes& /*shapes*/) const {}

  void run(Frame& frame) const {
    std::vector<Tensor> inputs(frame.input_count()), into;
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = frame.input(i);
    if (!into_.empty()) into.push_back(frame.allocate_output(0, into_));
    const std::vector<Value> outputs = (op_ ? *op_ : NativeOp(frame, desc_)).invoke(&frame, inputs, into);
    for (size_t i = into.size(); i < outputs.size(); ++i) frame.set_output(i, outputs[i]);
  }

 private:
  OpDesc desc_;
  Dims into_;
  std::optional<NativeOp> op_;
};

// local.Meet negates a number, but only once `threads` calls are inside it at the same time.
class Meet {
 public:
  static void infer(const Node& node, OutputTypes& outputs) { outputs.like(0, node.input(0)); }
  explicit Meet(const Node& node) : threads_(node.get_int("threads")) {}

  void prepare(Shapes& shapes) const { shapes.output(0).like(shapes.input(0)); }

  void run(Frame& frame) const {
    static std::mutex mutex;
    static std::condition_variable arrival;
    static int64_t arrived = 0;
    std::unique_lock lock(mutex);
    const int64_t enough = round_up(++arrived, threads_);
    arrival.notify_all();
    require(arrival.wait_for(lock, std::chrono::minutes(1), [&] { return arrived >= enough; }),
            "the other threads never came");
    *frame.output(0).data<float>() = -*frame.input(0).data<float>();
  }

 private:
  int64_t threads_;
};

// local.Truncate passes its input on. It empties the file `path` when the graph has been read, and the
// weights have not.
struct Truncate {
  static void infer(const Node& node, OutputTypes& outputs) {
    std::filesystem::resize_file(node.get_string("path"), 0);
    outputs.like(0, node.input(0));
  }
  void prepare(Shapes& shapes) const { shapes.output(0).like(shapes.input(0)).view_of(0); }
};

// local.Overrun reads one number past its input, for the sanitizer to find.
struct Overrun {
  static void infer(const Node& node, OutputTypes& outputs) { outputs.like(0, node.input(0)); }
  void prepare(Shapes& shapes) const { shapes.output(0).like(shapes.input(0)); }
  void run(Frame& frame) const {
    *frame.output(0).data<float>() = frame.input(0).data<float>()[frame.input(0).count()];
  }
};

const Register<Overrun> kOverrun({"Overrun", kFloat32Only, "local"});
const Register<Truncate> kTruncate({"Truncate", kFloat32Only, "local"});
const Register<Native> kNative({"Native", kAnyType, "local"});
const Register<Meet> kMeet({"Meet", kFloat32Only, "local"});

}  // namespace

KEEL_PLUGIN(keel::sdk::HostProvider, "probe", "1", "Calls native ops, for tests")

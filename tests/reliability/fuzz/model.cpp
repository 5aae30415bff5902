// Loads a model, and runs it twice on made-up inputs. Any error will do, but not a stray exception's.
#include "target.hpp"
#include "values/made_up.hpp"

using namespace keel;

namespace {

constexpr double kMostElements = 1 << 18;

// The shapes of the inputs, with this size wherever they are free, unless they are too large to be worth it.
std::optional<std::map<std::string, Shape>> input_shapes(const Session& session, int64_t free_size) {
  std::map<std::string, Shape> shapes;
  for (const IoInfo& input : session.inputs()) {
    Shape& shape = shapes[input.name] = input.shape.value_or(Shape{-1, -1});
    double count = 1;
    for (int64_t& dim : shape) {
      if (dim < 0) dim = free_size;
      count *= static_cast<double>(dim);
    }
    if (input.kind != KEEL_TENSOR || count > kMostElements) return std::nullopt;
  }
  return shapes;
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const Options options = Options().provider("cpu:memory_limit=32MiB").threads(1);
  // libFuzzer keeps pointers to the plugin's counters, so it must stay loaded.
  static const Runtime keeps_the_plugin(options);
  try {
    const Session session = Session::from_bytes(fuzz::as_text(data, size), options);
    for (const int64_t free_size : {2, 3}) {
      const auto shapes = input_shapes(session, free_size);
      if (!shapes) break;
      NamedValues inputs;
      command::make_up_inputs(session, *shapes, inputs);
      for (const Value& output :
           session.run(inputs, {}, RunOptions().timeout(std::chrono::milliseconds(200))))
        fuzz::read_all(output);
    }
  } catch (const Error& error) {
    fuzz::insist(error.code() != KEEL_FAILED, error.what());
  }
  return 0;
}

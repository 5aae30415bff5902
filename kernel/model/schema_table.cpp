#include "model/schema_table.hpp"

#include <onnx/defs/operator_sets.h>
#include <onnx/defs/operator_sets_ml.h>
#include <onnx/defs/operator_sets_preview.h>

#include <algorithm>
#include <mutex>
#include <ranges>

namespace keel::host {
namespace {

struct Entry {
  std::string_view op_type;
  int version;
  onnx::OpSchema (*build)();
};

// The build lists what those headers declare, by name and then version.
constexpr Entry kEntries[] = {
#define KEEL_SCHEMA(name, version, family) \
  {#name, version, onnx::GetOpSchema<onnx::ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(family, version, name)>},
#include "onnx_schemas.inc"
};
static_assert(std::ranges::is_sorted(kEntries, {}, [](const Entry& entry) {
  return std::pair(entry.op_type, entry.version);
}));

const onnx::OpSchema& schema_of(const Entry& entry) {
  struct Slot {
    std::once_flag once;
    onnx::OpSchema* schema = nullptr;
  };
  static Slot slots[std::size(kEntries)];
  Slot& slot = slots[&entry - kEntries];
  std::call_once(slot.once, [&] {
    slot.schema = new onnx::OpSchema(entry.build());
    slot.schema->Finalize();
  });
  return *slot.schema;
}

}  // namespace

const onnx::OpSchema* find_schema(std::string_view op_type, int opset, std::string_view domain) {
  const auto named = std::ranges::equal_range(kEntries, op_type, {}, &Entry::op_type);
  for (const Entry& entry : named | std::views::reverse) {
    if (entry.version <= opset && schema_of(entry).domain() == domain) return &schema_of(entry);
  }
  return nullptr;
}

}  // namespace keel::host

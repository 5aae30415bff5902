// A segment: what is fixed about a run of kernels, whatever shapes arrive. See planner/schedule.hpp.
#pragma once

#include "planner/plan_cache.hpp"
#include "planner/schedule.hpp"

namespace keel::host {

// Values pass between the stages of a program in numbered registers, as references that know their
// own space. So a value that no kernel reads on its way is never moved.
using Register = uint32_t;
inline constexpr Register kNoRegister = UINT32_MAX;

// Within a segment, they are in numbered slots.
using SlotId = uint32_t;
inline constexpr SlotId kNoSlot = UINT32_MAX;

struct Slot {
  enum class Origin : uint8_t { kImport, kConstant, kFormula, kKernel, kDynamic };

  Origin origin;
  EdgeId edge;
  Type type;
  Space space;  // null for an import that may stay wherever it is
  bool exported = false;
  bool needs_dense = false;  // a kernel that does not accept strides reads it
  uint32_t last_step = 0;
  ValueRef constant;
};

struct Import {
  SlotId slot;
  Register from;
  bool by_value = false;  // a `prepare` reads it, so its bytes are part of a plan's key
};

struct Export {
  SlotId slot;
  Register to;
};

struct Step {
  const Kernel* kernel;
  uint32_t first_port;  // in Segment::ports: its inputs, and then its outputs
};

struct Segment {
  Space space = kHost;
  std::vector<Slot> slots;
  std::vector<Import> imports;
  std::vector<Export> exports;
  std::vector<Step> steps;
  std::vector<SlotId> ports;
  mutable PlanCache plans;

  std::span<const SlotId> inputs(const Step& step) const {
    return {ports.data() + step.first_port, step.kernel->inputs.size()};
  }
  std::span<const SlotId> outputs(const Step& step) const {
    return {ports.data() + step.first_port + step.kernel->inputs.size(), step.kernel->outputs.size()};
  }
  // One tensor for each slot: whole for constants, and with only type and space for the others.
  std::vector<keel_tensor> blank_tensors() const;
  // For each port, its entry in `tensors`, or null.
  std::vector<const keel_tensor*> port_tensors(const std::vector<keel_tensor>& tensors) const;
};

// Throws a kernel's failure, with its node, provider and inputs in front.
[[noreturn]] void kernel_failed(const Kernel& kernel, const keel_tensor* const* inputs, keel_code code,
                                const char* text);

}  // namespace keel::host

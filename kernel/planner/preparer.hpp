// Calls kernels' `prepare` for a plan that is being made, and checks what they state.
#pragma once

#include "planner/plan.hpp"

namespace keel::host {

class Preparer {
 public:
  // `given` has one entry for each slot, of which only the imports are read.
  Preparer(const Segment& segment, std::span<const keel_tensor> given, Plan& plan)
      : segment_(segment), given_(given), plan_(plan) {}

  void take_import(const Import& import);
  // Sets a place's dims, rank and bytes.
  void set_shape(SlotId slot, Ints dims);

  // Each of these two begins a step, whose inputs have their shapes.
  // Computes a formula into its place.
  void evaluate(uint32_t step);
  // The call's workspace is still to be placed.
  Plan::Call prepare(uint32_t step);

  // The rest is about the step that was begun last.
  const keel_tensor* const* inputs() const { return ports_.data(); }
  const keel_output_shape& stated(size_t output) const { return stated_[output]; }
  // Gives an output its shape and all else that was stated of it. Returns the input that it is a view of, if
  // any.
  SlotId accept(size_t output);

 private:
  void describe_inputs(uint32_t step);
  SlotId viewed(SlotId slot, const keel_output_shape& stated) const;
  SlotId extended(SlotId slot, const keel_output_shape& stated) const;

  const Segment& segment_;
  std::span<const keel_tensor> given_;
  Plan& plan_;
  const Step* step_ = nullptr;
  std::vector<keel_tensor> tensors_;
  std::vector<const keel_tensor*> ports_;
  std::vector<keel_output_shape> stated_;
};

}  // namespace keel::host

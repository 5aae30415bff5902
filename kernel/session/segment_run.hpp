// Runs one segment. It keeps the frames and addresses of its last plan, so that a run with the same
// shapes only fills in its imports and exports, and walks a flat list of calls.
#pragma once

#include "planner/plan.hpp"
#include "providers/context.hpp"
#include "session/replayer.hpp"

namespace keel::host {

class SegmentRun {
 public:
  explicit SegmentRun(const Segment& segment);
  SegmentRun(const SegmentRun&) = delete;
  SegmentRun& operator=(const SegmentRun&) = delete;

  // `targets` is empty, or has for each register the caller's tensor that it should end up in, or null.
  void run(Context& context, std::span<ValueRef> registers, std::span<keel_value* const> targets);
  // Drops what a failed run left behind.
  void clear();

  // The steps of `run`, for a staged native op, which brings its own memory: bind a plan, give its
  // imports and buffers their addresses, and execute.
  void bind(Context& context, const std::shared_ptr<const Plan>& plan, char* arena);
  keel_tensor& tensor(SlotId slot) { return tensors_[slot]; }
  void execute(Context& context);

  // For keel_host.
  static void allocate_output(const keel_frame& frame, uint32_t index, Ints dims);
  static void set_output(const keel_frame& frame, uint32_t index, ValueRef value);

 private:
  struct Frame : keel_frame {
    SegmentRun* run;
  };

  SlotId dynamic_slot(const keel_frame& frame, uint32_t index) const;
  void point_views();
  void call(const Plan::Call& call);
  // In interception.cpp.
  void intercept(const Plan::Call& call);
  void call_at(const Plan::Call& call, void* const* addresses);
  void fit_strides(Context& context, const Plan& plan);
  void acquire_buffers(Context& context, const Plan& plan, std::span<keel_value* const> targets);
  void run_in_arena(Context& context, Device& device, const std::shared_ptr<const Plan>& plan,
                    std::span<ValueRef> registers);
  ValueRef take_export(Context& context, const Export& out);

  const Segment& segment_;
  std::vector<keel_tensor> tensors_;
  std::vector<const keel_tensor*> ports_;
  std::vector<Frame> frames_;
  std::vector<ValueRef> owned_;  // by slot: buffers and dynamic outputs, during a run
  std::vector<SlotId> dynamic_;
  std::vector<SlotId> strided_;  // of the latest run
  PlanKey key_;
  std::unique_ptr<Replayer> replayer_;

  // What the addresses are for.
  std::shared_ptr<const Plan> plan_;
  Context* context_ = nullptr;
  Device* device_ = nullptr;
  char* arena_ = nullptr;
};

}  // namespace keel::host

// Launches a segment's work as one recording, where its provider can. See keel/ext/replay.h.
#pragma once

#include "planner/plan.hpp"
#include "providers/context.hpp"

namespace keel::host {

class Replayer {
 public:
  // Null if the segment cannot be recorded.
  static std::unique_ptr<Replayer> of(const Segment& segment);

  Replayer(const Segment& segment, Provider& provider);
  Replayer(const Replayer&) = delete;
  Replayer& operator=(const Replayer&) = delete;
  ~Replayer();

  // Queues the plan's work and returns true, or leaves that to the caller. `tensors` has the addresses of its
  // imports and buffers, and `execute` queues its calls one by one.
  bool launch(Context& context, const std::shared_ptr<const Plan>& plan, std::span<const keel_tensor> tensors,
              const char* arena, const std::function<void()>& execute);

 private:
  struct Destroy {
    const keel_replay* table;
    void operator()(void* recording) const { table->destroy(table->self, recording); }
  };
  using Recording = std::unique_ptr<void, Destroy>;

  // A recording is right only for the plan, and all the addresses, that it was made with.
  struct Entry {
    std::shared_ptr<const Plan> plan;
    std::vector<const void*> addresses;
    bool attempted = false;
    Recording recording;
  };

  Recording record(Context& context, Device& device, const std::function<void()>& execute) const;
  // For a plan and addresses that are new. Returns false as `launch` does.
  bool amend(Device& device, const std::function<void()>& execute);

  const Segment& segment_;
  std::shared_ptr<Provider> provider_;
  std::vector<const void*> addresses_;
  std::vector<Entry> entries_;  // the most recent first
  bool amends_;
  void* history_ = nullptr;
};

}  // namespace keel::host

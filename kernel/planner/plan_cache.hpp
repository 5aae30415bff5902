// A segment's most recently used plans.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace keel::host {

struct Plan;

// The shapes of a segment's imports, and the bytes of those that a `prepare` reads.
using PlanKey = std::vector<int64_t>;

// Any thread may call. A run that repeats its last shapes does not come here.
class PlanCache {
 public:
  static constexpr size_t kCapacity = 64;
  // Of plans that were wanted only once. So a decoder's lengths push out no others, and a new plan gets
  // memory that is already mapped.
  static constexpr size_t kMostOnTrial = 8;

  std::shared_ptr<const Plan> find(const PlanKey& key);
  void add(std::shared_ptr<const Plan> plan);

 private:
  struct Entry {
    size_t hash;
    uint64_t last_use;
    bool on_trial;
    std::shared_ptr<const Plan> plan;
  };

  std::mutex mutex_;
  std::vector<Entry> entries_;
  std::vector<size_t> dropped_;  // hashes of the latest plans that did not outlast their trial
  uint64_t clock_ = 0;
};

}  // namespace keel::host

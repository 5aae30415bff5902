#include "planner/plan.hpp"

namespace keel::host {
namespace {

size_t hash_of(const PlanKey& key) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(int64_t)});
}

}  // namespace

std::shared_ptr<const Plan> PlanCache::find(const PlanKey& key) {
  const size_t hash = hash_of(key);
  const std::lock_guard lock(mutex_);
  for (Entry& entry : entries_) {
    if (entry.hash != hash || entry.plan->key != key) continue;
    entry.last_use = ++clock_;
    entry.on_trial = false;
    return entry.plan;
  }
  return nullptr;
}

void PlanCache::add(std::shared_ptr<const Plan> plan) {
  const size_t hash = hash_of(plan->key);
  const std::lock_guard lock(mutex_);
  const bool on_trial = std::erase(dropped_, hash) == 0;
  const bool ends_trial = on_trial && std::ranges::count(entries_, true, &Entry::on_trial) == kMostOnTrial;
  const auto age = [&](const Entry& entry) {
    return std::pair(ends_trial && !entry.on_trial, entry.last_use);
  };
  Entry& entry = ends_trial || entries_.size() == kCapacity ? *std::ranges::min_element(entries_, {}, age)
                                                            : entries_.emplace_back();
  if (entry.on_trial) {
    if (dropped_.size() == 2 * kCapacity) dropped_.erase(dropped_.begin());
    dropped_.push_back(entry.hash);
  }
  entry.on_trial = on_trial;
  entry.hash = hash;
  entry.last_use = ++clock_;
  entry.plan.swap(plan);  // the old one is dropped after the lock
}

}  // namespace keel::host

#include "values/allocator.hpp"

#include <algorithm>
#include <cstring>

#include "values/poison.hpp"

namespace keel::host {

Allocator::Allocator(std::string name, Space space, const keel_raw_allocator& raw, int64_t limit)
    : name_(std::move(name)), space_(space), raw_(raw), limit_(limit) {}

Allocator::~Allocator() {
  shrink_to(0);
  for (const auto& [memory, block] : live_) give_back(memory, block.size);
}

void* Allocator::take(size_t bytes, bool reserved) {
  if (bytes > size_t{1} << 60) raise(KEEL_OUT_OF_MEMORY, {name_, " cannot allocate ", bytes, " bytes"});
  int64_t size = sdk::round_up(std::max<int64_t>(bytes, 1), KEEL_ALIGNMENT);
  const std::lock_guard lock(mutex_);
  if (limit_ >= 0 && in_use_ + size > limit_) {
    raise(KEEL_OUT_OF_MEMORY, {name_, " cannot allocate ", bytes, " bytes: its memory_limit is ", limit_,
                               ", and ", in_use_, " are in use"});
  }
  void* memory = nullptr;
  const auto fit = idle_.lower_bound(size);
  if (!reserved && fit != idle_.end() && fit->first <= size + size / 8) {
    std::tie(size, memory) = *fit;
    live_.emplace(memory, Block{size, false});
    idle_.erase(fit);
  } else {
    memory = extend(size);
    try {
      live_.emplace(memory, Block{size, reserved});
    } catch (...) {
      give_back(memory, size);
      throw;
    }
    ++(reserved ? reserves_ : extensions_);
  }
  if (space_ == kHost) poison_past(memory, bytes, size + red_zone());
  if (reserved) reserved_ += size;
  in_use_ += size;
  max_in_use_ = std::max(max_in_use_, in_use_);
  max_size_ = std::max(max_size_, size);
  ++allocations_;
  return memory;
}

void* Allocator::extend(int64_t size) {
  // Idle blocks of sizes that nobody wants any more must not pile up: stay near the peak of use.
  const int64_t peak = std::max(max_in_use_, in_use_ + size);
  shrink_to((limit_ >= 0 ? std::min(limit_, peak + peak / 4) : peak + peak / 4) - size);
  void* memory = nullptr;
  keel_code code = raw_.allocate(raw_.self, size + red_zone(), &memory);
  if (code == KEEL_OUT_OF_MEMORY && !idle_.empty()) {
    shrink_to(0);
    code = raw_.allocate(raw_.self, size + red_zone(), &memory);
  }
  if (code != KEEL_OK) raise(code, {name_, " cannot allocate ", size, " bytes: ", take_error(code)});
  total_ += size;
  return memory;
}

void Allocator::shrink_to(int64_t total) noexcept {
  while (total_ > total && !idle_.empty()) {
    const auto [size, memory] = *idle_.rbegin();
    idle_.erase(std::prev(idle_.end()));
    give_back(memory, size);
    ++shrinkages_;
  }
}

void Allocator::give_back(void* memory, int64_t size) noexcept {
  if (space_ == kHost) unpoison(memory, size + red_zone());
  raw_.free(raw_.self, memory, size + red_zone());
  total_ -= size;
}

// Mapped blocks lie side by side, and the sanitizer would not see one overflow into the next.
size_t Allocator::red_zone() const { return kPoisons && space_ == kHost ? KEEL_ALIGNMENT : 0; }

bool Allocator::free(void* memory) noexcept {
  const std::lock_guard lock(mutex_);
  const auto entry = live_.extract(memory);
  if (!entry) return false;
  const auto [size, reserved] = entry.mapped();
  in_use_ -= size;
  if (reserved) reserved_ -= size;
  if (space_ == kHost) poison(memory, size);
  const bool keep = !reserved && (raw_.flags & KEEL_ALLOCATOR_OWN_POOL) == 0;
  if (!keep || guard([&] { idle_.emplace(entry.mapped().size, memory); }) != KEEL_OK) {
    give_back(memory, size);
  }
  return true;
}

void Allocator::trim() noexcept {
  const std::lock_guard lock(mutex_);
  shrink_to(0);
  if (raw_.trim) raw_.trim(raw_.self);
}

void Allocator::reset_peak() noexcept {
  const std::lock_guard lock(mutex_);
  max_in_use_ = in_use_;
  max_size_ = 0;
  if (raw_.reset_peak) raw_.reset_peak(raw_.self);
}

int64_t Allocator::reserved_bytes() const {
  const std::lock_guard lock(mutex_);
  return reserved_;
}

std::vector<std::pair<std::string, int64_t>> Allocator::stats() const {
  using Stats = std::vector<std::pair<std::string, int64_t>>;
  const std::lock_guard lock(mutex_);
  Stats stats{{"Limit", limit_},
              {"InUse", in_use_},
              {"TotalAllocated", total_},
              {"MaxInUse", max_in_use_},
              {"MaxAllocSize", max_size_},
              {"NumAllocs", allocations_},
              {"NumReserves", reserves_},
              {"NumArenaExtensions", extensions_},
              {"NumArenaShrinkages", shrinkages_}};
  const keel_stat_fn merge = [](void* user, const char* key, int64_t value) {
    guard([&] {
      Stats& all = *static_cast<Stats*>(user);
      const auto known = std::ranges::find(all, key, &Stats::value_type::first);
      (known == all.end() ? all.emplace_back(key, 0) : *known).second = value;
    });
  };
  if (raw_.get_stats) check(raw_.get_stats(raw_.self, merge, &stats));
  // The host enforces the user's limit, whatever pool is under it.
  if (limit_ >= 0) stats[0].second = limit_;
  return stats;
}

ValueRef allocate_tensor(const std::shared_ptr<Allocator>& allocator, DType dtype, Ints dims, bool reserve) {
  const size_t bytes = checked_bytes(dtype, dims);
  require(dtype != DType::kString || allocator->space() == kHost, "strings must be in host memory");
  ValueRef value = ValueRef::adopt(new keel_value);
  value->describe(dtype, dims);
  value->raw.space = allocator->space();
  value->raw.data = reserve ? allocator->reserve(bytes) : allocator->allocate(bytes);
  value->capacity = std::max<size_t>(bytes, 1);
  value->allocator = allocator;
  if (dtype == DType::kString) std::memset(value->raw.data, 0, bytes);
  return value;
}

}  // namespace keel::host

#include "values/recycler.hpp"

#include <algorithm>
#include <bit>

#include "values/poison.hpp"

namespace keel::host {
namespace {

// Stands in the list of returned values of a closed recycler. It is only compared.
alignas(keel_value) char closed_marker;
keel_value* const kClosed = reinterpret_cast<keel_value*>(&closed_marker);

// Lets a few shapes alternate without giving their buffers up.
constexpr uint64_t kRunsKept = 4;

}  // namespace

size_t Recycler::class_of(size_t bytes) {
  const size_t units = bytes == 0 ? 1 : (bytes - 1) / KEEL_ALIGNMENT + 1;
  if (units <= kSteps) return units;
  const int shift = std::bit_width(units - 1) - std::bit_width(unsigned{kSteps});
  return shift * kSteps + ((units - 1) >> shift) + 1;
}

size_t Recycler::size_of_class(size_t size_class) {
  const size_t shift = size_class <= kSteps ? 0 : (size_class - 1) / kSteps - 1;
  return ((size_class - shift * kSteps) << shift) * KEEL_ALIGNMENT;
}

bool Recycler::take_back(keel_value* value) noexcept {
  if (allocator_->space() == kHost) poison(value->raw.data, value->capacity);
  value->next_idle = returned_.load(std::memory_order_relaxed);
  do {
    if (value->next_idle == kClosed) return false;
  } while (!returned_.compare_exchange_weak(value->next_idle, value, std::memory_order_release,
                                            std::memory_order_relaxed));
  return true;
}

void Recycler::sort(keel_value* returned) noexcept {
  while (returned) {
    keel_value*& list = idle_[returned->capacity == 0 ? 0 : class_of(returned->capacity)];
    keel_value* next = std::exchange(returned->next_idle, list);
    list = std::exchange(returned, next);
  }
}

ValueRef Recycler::acquire(size_t bytes) {
  ValueRef value = acquire_class(class_of(bytes));
  if (allocator_->space() == kHost) poison_past(value->raw.data, bytes, value->capacity);
  return value;
}

ValueRef Recycler::acquire_class(size_t size_class) {
  if (!idle_[size_class]) sort(returned_.exchange(nullptr, std::memory_order_acquire));
  ValueRef value = ValueRef::adopt(idle_[size_class]);
  if (value) {
    idle_[size_class] = value->next_idle;
    value->references.store(1, std::memory_order_relaxed);
    value->borrows_text = false;
  } else {
    value = ValueRef::adopt(new keel_value);
    if (size_class > 0) {
      value->raw.data = allocator_->allocate(size_of_class(size_class));
      value->raw.space = allocator_->space();
      value->capacity = size_of_class(size_class);
      value->allocator = allocator_;
    }
    value->home = shared_from_this();
    grew_ = true;
  }
  value->last_run = run_;
  return value;
}

void Recycler::put_in_order() {
  sort(returned_.exchange(nullptr, std::memory_order_acquire));
  for (keel_value*& list : idle_) {
    if (!list || !list->next_idle) continue;
    ordered_.clear();
    for (keel_value* value = list; value; value = value->next_idle) ordered_.push_back(value);
    std::ranges::sort(ordered_, {}, [](const keel_value* value) { return value->raw.data; });
    list = nullptr;
    for (keel_value* value : ordered_) value->next_idle = std::exchange(list, value);
  }
}

void Recycler::end_run() noexcept {
  if (std::exchange(grew_, false) && run_ > kRunsKept) free_older_than(run_ - kRunsKept);
  ++run_;
}

void Recycler::free_older_than(uint64_t run) noexcept {
  sort(returned_.exchange(nullptr, std::memory_order_acquire));
  for (keel_value*& list : idle_) {
    for (keel_value** link = &list; *link;) {
      if ((*link)->last_run < run) {
        delete std::exchange(*link, (*link)->next_idle);
      } else {
        link = &(*link)->next_idle;
      }
    }
  }
}

void Recycler::close() noexcept {
  sort(returned_.exchange(kClosed, std::memory_order_acquire));
  for (keel_value*& list : idle_) {
    while (list) delete std::exchange(list, list->next_idle);
  }
}

}  // namespace keel::host

#include "providers/device.hpp"

#include "providers/runtime.hpp"

namespace keel::host {
namespace {

// Bounds the memory of a long Loop that never reads a result; one wait in this many copies is cheap.
constexpr size_t kMostHeld = 256;

}  // namespace

Device::Device(Provider& owner, const size_t& nesting)
    : owner_(owner),
      nesting_(nesting),
      streams_(owner.streams()),
      recycler_(std::make_shared<Recycler>(owner.own_allocator())) {
  if (!streams_) return;
  explained([&] { return owner.name(); }, [&] { check(streams_->create(streams_->self, &own_stream_)); });
  held_values_.reserve(kMostHeld);
  held_state_.reserve(kMostHeld);
}

Device::~Device() {
  release_memory();
  recycler_->close();
  if (streams_) streams_->destroy(streams_->self, own_stream_);
}

void Device::use_stream(void* stream) {
  require(has_streams(), name_of(space()), " has no streams");
  callers_stream_ = stream;
  on_callers_stream_ = true;
  touch();  // the caller may have queued the work that fills an input
}

void Device::hold(ValueRef value) {
  if (!busy_ || !value) return;
  held_values_.push_back(std::move(value));
  limit_held();
}

void Device::hold(std::shared_ptr<const void> state) {
  if (!busy_ || std::find(held_state_.rbegin(), held_state_.rend(), state) != held_state_.rend()) return;
  held_state_.push_back(std::move(state));
  limit_held();
}

void Device::limit_held() {
  if (held_values_.size() + held_state_.size() >= kMostHeld) wait();
}

void Device::wait() {
  if (recorder_) refuse("work that is being recorded cannot be waited for");
  const keel_code code = streams_->synchronize(streams_->self, stream());
  const std::string failure = code == KEEL_OK ? "" : take_error(code);
  busy_ = false;
  held_values_.clear();
  held_state_.clear();
  if (code != KEEL_OK) raise(code, {owner_.name(), ": ", failure});
}

// Memory that only waits for reuse must never be the reason that a run fails.
template <class Allocate>
auto Device::with_room(const Allocate& allocate) {
  return retry_after(allocate, [&] {
    synchronize();
    release_memory();
    owner_.runtime().reclaim(space());
  });
}

ValueRef Device::acquire(size_t bytes) {
  return with_room([&] { return recycler_->acquire(bytes); });
}

char* Device::grow(size_t depth, size_t bytes) {
  if (depth >= arenas_.size()) arenas_.resize(depth + 1);
  if (bytes == 0) return nullptr;
  Allocator& allocator = owner_.allocator();
  Block& block = arenas_[depth];
  // A block that has grown once will grow again, as a sequence gets longer: leave room, if there is any.
  size_t size = std::max(bytes, block.size + block.size / 4);
  if (block.memory) {
    synchronize();
    allocator.free(std::exchange(block, {}).memory);
  }
  block = with_room([&] {
    const size_t attempt = std::exchange(size, bytes);
    return Block{static_cast<char*>(allocator.allocate(attempt)), attempt};
  });
  return block.memory;
}

size_t Device::release_arenas() noexcept {
  size_t bytes = 0;
  for (; arenas_.size() > nesting_; arenas_.pop_back()) {
    owner_.allocator().free(arenas_.back().memory);
    bytes += arenas_.back().size;
  }
  return bytes;
}

void Device::release_memory() noexcept {
  release_arenas();
  recycler_->trim();
}

}  // namespace keel::host

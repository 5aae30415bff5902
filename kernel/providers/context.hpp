// All that one run may change: streams, arenas, recycled values and each provider's own context.
#pragma once

#include <keel/keel.h>

#include <deque>
#include <functional>

#include "providers/device.hpp"
#include "providers/runtime.hpp"

namespace keel::host {

struct Lane : keel_lane {
  Context* owner;
  Device* device;
  Provider* provider;

  static const Lane& of(const keel_frame* frame) { return *static_cast<const Lane*>(frame->lane); }
};

// An address, and the value that keeps it valid while a copy is queued; null if the caller does.
struct Address {
  Address(void* data, Space space, keel_value* owner = nullptr) : data(data), space(space), owner(owner) {}
  Address(keel_value& value, size_t offset = 0)
      : data(static_cast<char*>(value.raw.data) + offset), space(value.space()), owner(&value) {}

  void* data;
  Space space;
  keel_value* owner;
};

class Context {
 public:
  explicit Context(Runtime& runtime);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  Runtime& runtime() const { return runtime_; }
  Lane& lane(Provider& provider) {
    return lanes_[provider.index()] ? *lanes_[provider.index()] : add_lane(provider);
  }
  Device& device(Space space) { return space == kHost ? *host_ : add_device(space); }
  // Queues work in `space` on the caller's stream, until the next finish() or abandon().
  void use_stream(Space space, void* stream);
  // See Device::record_on.
  void record_on(Device& device, void* recorder) {
    device.record_on(recorder);
    point_lanes_at_streams();
  }

  // ---- Values

  ValueRef make_tensor(Space space, DType dtype, Ints dims);
  ValueRef make_view(Address address, DType dtype, Ints dims);
  // A value of this run over one that other threads may share: only such a value can take replicas.
  ValueRef borrow(keel_value& shared);
  // The tensor in `space`, and dense. A copy is made once, and stays with the value for its next reader.
  keel_value& resident(keel_value& value, Space space) {
    return value.space() == space && !value.raw.strides ? value : replicate(value, space);
  }
  keel_value& dense(keel_value& value) { return resident(value, value.space()); }
  // A dense copy of a tensor that lies in a room.
  ValueRef gather(keel_value& value);
  // Host memory that lasts until the enclosing segment has copied its strings.
  char* scratch(size_t bytes) {
    return scratch_.emplace_back(std::make_unique_for_overwrite<char[]>(bytes)).get();
  }

  // Ordered after the work queued in both spaces, and before later work in `to`'s.
  void copy(Address to, Address from, size_t bytes);

  // ---- The life of a run

  void begin(const keel_run_options* options);
  bool cancelled() const { return is_flagged() || (options_.timeout_ns > 0 && is_late()); }
  // Why cancelled() is true.
  std::string cancellation() const;
  void check_cancelled() const {
    if (cancelled()) [[unlikely]] {
      raise(KEEL_CANCELLED, {cancellation()});
    }
  }
  // Whether the caller watches each step, which then runs alone.
  bool tracing() const { return options_.trace != nullptr || options_.intercept != nullptr; }
  keel_run_options& options() { return options_; }
  // Runs `work`, waits for the device, and reports how long that took.
  void trace(const std::string& name, const std::string& detail, const std::string& provider,
             const std::function<void()>& work);
  // Waits for the stream of every space but one.
  void synchronize_except(Space space);
  // Waits for every stream, and reports the first failure. Only then may another run borrow this.
  void finish();
  // The same after a failure, which hides any others.
  void abandon() noexcept;
  // Only while the context is idle.
  void release_memory(Space space) noexcept;

  // While a segment runs, its arena and scratch are in use; an eager op inside it gets its own.
  class Nesting {
   public:
    explicit Nesting(Context& context) : context_(context), scratch_(context.scratch_.size()) {
      ++context.depth_;
    }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() {
      --context_.depth_;
      if (context_.scratch_.size() != scratch_) context_.scratch_.resize(scratch_);
    }
    char* arena(Device& device, size_t bytes) const { return device.arena(context_.depth_ - 1, bytes); }

   private:
    Context& context_;
    size_t scratch_;
  };

 private:
  // Another thread sets the flag.
  bool is_flagged() const {
    return std::atomic_ref(*const_cast<int32_t*>(cancel_)).load(std::memory_order_relaxed) != 0;
  }
  bool is_late() const;
  Lane& add_lane(Provider& provider);
  Device* find_device(Space space);
  Device& add_device(Space space);
  keel_value& replicate(keel_value& value, Space space);
  void carry(const Route& route, Address to, Address from, size_t bytes);
  void point_lanes_at_streams();

  Runtime& runtime_;
  size_t depth_ = 0;
  std::deque<Device> devices_;
  Device* host_;
  std::array<std::unique_ptr<Lane>, kMaxProviders> lanes_;
  std::vector<const Route*> routes_;
  std::vector<std::unique_ptr<char[]>> scratch_;
  keel_run_options options_{};
  const volatile int32_t* cancel_;
  int64_t start_ns_ = 0;  // of a run with a timeout
};

// Runs `body(context)` on a borrowed context, and waits until its work is done.
template <class Body>
void with_context(Runtime& runtime, const keel_run_options* options, const Body& body) {
  const auto context = runtime.borrow_context();
  context->begin(options);
  try {
    body(*context);
    context->finish();
  } catch (...) {
    context->abandon();
    throw;
  }
}

}  // namespace keel::host

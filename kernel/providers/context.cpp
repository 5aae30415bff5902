#include "providers/context.hpp"

#include <chrono>

#include "values/room.hpp"

namespace keel::host {
namespace {

constexpr int32_t kNeverCancelled = 0;

int64_t now_ns() { return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1); }

}  // namespace

Context::Context(Runtime& runtime)
    : runtime_(runtime),
      host_(&devices_.emplace_back(runtime.owner(kHost), depth_)),
      cancel_(&kNeverCancelled) {}

Context::~Context() {
  for (const auto& lane : lanes_) {
    if (!lane) continue;
    const keel_provider& table = lane->provider->table();
    if (table.create_context && table.destroy_context) table.destroy_context(table.self, lane->context);
  }
}

Lane& Context::add_lane(Provider& provider) {
  Device& own = device(provider.space());
  auto lane = std::make_unique<Lane>(
      Lane{{.space = provider.space(), .stream = own.stream()}, this, &own, &provider});
  if (const keel_provider& table = provider.table(); table.create_context) {
    explained([&] { return provider.name(); },
              [&] { check(table.create_context(table.self, &lane->context)); });
  }
  return *(lanes_[provider.index()] = std::move(lane));
}

Device* Context::find_device(Space space) {
  for (Device& device : devices_) {
    if (device.space() == space) return &device;
  }
  return nullptr;
}

Device& Context::add_device(Space space) {
  Device* known = find_device(space);
  return known ? *known : devices_.emplace_back(runtime_.owner(space), depth_);
}

void Context::use_stream(Space space, void* stream) {
  device(space).use_stream(stream);
  point_lanes_at_streams();
}

void Context::point_lanes_at_streams() {
  for (const auto& lane : lanes_) {
    if (lane) lane->stream = lane->device->stream();
  }
}

ValueRef Context::make_tensor(Space space, DType dtype, Ints dims) {
  const size_t bytes = sdk::bytes_of(dtype, sdk::product(dims));
  ValueRef value = device(space).acquire(bytes);
  value->describe(dtype, dims);
  if (dtype == DType::kString) {
    require(space == kHost, "strings cannot be on ", name_of(space));
    std::memset(value->raw.data, 0, bytes);
    value->borrows_text = true;
  }
  return value;
}

ValueRef Context::make_view(Address address, DType dtype, Ints dims) {
  ValueRef view = host_->acquire_view();
  view->describe(dtype, dims);
  view->raw.data = address.data;
  view->raw.space = address.space;
  // A view of a view refers to the memory's owner, so that chains stay short.
  keel_value* owner = address.owner;
  view->base = owner && owner->base ? owner->base : ValueRef::share(owner);
  return view;
}

ValueRef Context::borrow(keel_value& shared) {
  if (shared.is_tensor()) {
    ValueRef view = make_view(shared, shared.tensor().dtype(), shared.tensor().dims());
    view->raw.strides = shared.raw.strides;
    return view;
  }
  std::vector<ValueRef> items;
  items.reserve(shared.items.size());
  for (const ValueRef& item : shared.items) items.push_back(borrow(*item));
  return make_container(shared.raw.kind, std::move(items));
}

ValueRef Context::gather(keel_value& value) {
  const sdk::Tensor tensor = value.tensor();
  const Room& room = *owner_of(value).room;
  ValueRef whole = make_tensor(value.space(), tensor.dtype(), tensor.dims());
  const size_t step = room.strides[room.axis] * sdk::size_of(tensor.dtype());
  const size_t bytes = tensor.dims()[room.axis] * step;
  for (int64_t row = 0; row < sdk::product(tensor.dims().first(room.axis)); ++row)
    copy({*whole, row * bytes}, {value, row * room.capacity * step}, bytes);
  return whole;
}

keel_value& Context::replicate(keel_value& value, Space space) {
  keel_value* source = &value;
  for (keel_value* replica = value.replica.get(); replica; replica = replica->replica.get()) {
    if (replica->space() == space) return *replica;
    if (replica->space() == kHost) source = replica;
  }
  const auto attach = [&](ValueRef replica) -> keel_value& {
    replica->replica = std::move(value.replica);
    return *(value.replica = std::move(replica));
  };
  if (value.raw.strides && space == value.space()) return attach(gather(value));
  if (source->raw.strides) source = &dense(value);
  // A staged copy leaves its replica on the host too, for whoever reads it there.
  if (source->space() != kHost && space != kHost && !runtime_.route(source->space(), space).carrier) {
    source = &replicate(value, kHost);
  }
  const sdk::Tensor tensor = value.tensor();
  ValueRef replica = make_tensor(space, tensor.dtype(), tensor.dims());
  copy(*replica, *source, tensor.bytes());
  return attach(std::move(replica));
}

void Context::copy(Address to, Address from, size_t bytes) {
  if (bytes == 0) return;
  if (from.space == kHost && to.space == kHost) {
    const keel_data_transfer& transfer = *runtime_.cpu().transfer();
    const keel_copy copy{to.data, from.data, bytes, kHost, kHost};
    return check(transfer.copy(transfer.self, &copy, nullptr));
  }
  auto known = std::ranges::find_if(
      routes_, [&](const Route* r) { return r->from == from.space && r->to == to.space; });
  const Route& route =
      **(known != routes_.end() ? known : routes_.insert(known, &runtime_.route(from.space, to.space)));
  if (route.carrier && !tracing()) return carry(route, to, from, bytes);
  if (route.carrier) {
    return trace("copy", text(bytes, " bytes"), text(name_of(from.space), "->", name_of(to.space)),
                 [&] { carry(route, to, from, bytes); });
  }
  require(from.space != kHost && to.space != kHost, "no provider in this session can copy from ",
          name_of(from.space), " to ", name_of(to.space));
  const ValueRef staging = host_->acquire(bytes);
  copy(*staging, from, bytes);
  copy(to, *staging, bytes);
}

void Context::carry(const Route& route, Address to, Address from, size_t bytes) {
  // The copy goes on the stream of the carrier's end. Work queued at the other end must finish first.
  const Space end = route.carrier->space();
  Device* queue = end == to.space || end == from.space ? &device(end) : nullptr;
  for (const Space space : {from.space, to.space}) {
    Device* other = find_device(space);
    if (other && other != queue) other->synchronize();
  }
  if (queue) queue->touch();
  route.carry(to.data, from.data, bytes, queue ? queue->stream() : nullptr);
  if (!queue || from.space == to.space) return;
  if (end == to.space && from.owner) {
    queue->hold(ValueRef::share(from.owner));
  } else {
    queue->synchronize();
  }
}

void Context::begin(const keel_run_options* options) {
  require(!options || options->size > offsetof(keel_run_options, cancel),
          "set keel_run_options.size to the struct's sizeof");
  options_ = read_table(options);
  require(options_.timeout_ns >= 0, "a timeout must be above 0; for no limit, leave it unset");
  if (options_.timeout_ns > 0) start_ns_ = now_ns();
  cancel_ = options_.cancel ? options_.cancel : &kNeverCancelled;
  for (Device& device : devices_) device.begin_run();
}

bool Context::is_late() const { return now_ns() - start_ns_ >= options_.timeout_ns; }

std::string Context::cancellation() const {
  if (is_flagged() || options_.timeout_ns == 0) return "the run was cancelled";
  return text("the run was cancelled at its timeout of ", static_cast<double>(options_.timeout_ns) / 1e9,
              " s");
}

void Context::trace(const std::string& name, const std::string& detail, const std::string& provider,
                    const std::function<void()>& work) {
  const int64_t start = now_ns();
  work();
  for (Device& device : devices_) device.synchronize();
  if (!options_.trace) return;
  const keel_trace_event event{sizeof event,     name.c_str(), detail.c_str(),
                               provider.c_str(), start,        now_ns() - start};
  options_.trace(options_.trace_user, &event);
}

void Context::synchronize_except(Space space) {
  for (Device& device : devices_) {
    if (device.space() != space) device.synchronize();
  }
}

void Context::finish() {
  for (Device& device : devices_) device.synchronize();
  for (Device& device : devices_) {
    device.end_run();
    if (!device.on_callers_stream()) continue;
    device.use_own_stream();
    point_lanes_at_streams();
  }
}

void Context::abandon() noexcept {
  for (Device& device : devices_) guard([&] { device.synchronize(); });
  guard([&] { finish(); });
}

void Context::release_memory(Space space) noexcept {
  if (Device* device = find_device(space)) device->release_memory();
}

}  // namespace keel::host

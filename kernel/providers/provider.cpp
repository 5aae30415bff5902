#include "providers/provider.hpp"

#include "providers/runtime.hpp"

namespace keel::host {
namespace {

std::string provider_name(std::string_view plugin, Space space) {
  if (plugin == space->kind) return name_of(space);
  return space == kHost ? std::string(plugin) : text(plugin, "@", name_of(space));
}

// All null if it is not offered.
template <class Table>
Table extension(const keel_provider& provider, const char* name, const char* type) {
  const void* offered = provider.get_extension ? provider.get_extension(provider.self, name) : nullptr;
  return read_table(static_cast<const Table*>(offered), type);
}

}  // namespace

Provider::Provider(Runtime& runtime, size_t index, const Plugin& plugin, ProviderOptions options)
    : runtime_(runtime),
      index_(index),
      plugin_(plugin),
      options_(std::move(options)),
      services_{host_services(), this} {
  for (const auto& [key, value] : options_.options) option_list_.push_back({key.c_str(), value.c_str()});
  services_.thread_count = runtime.options().threads;
  services_.plugin_path = plugin.path.c_str();
  services_.options = option_list_.data();
  services_.option_count = option_list_.size();
  services_.fuse = runtime.options().fusion;

  const keel_provider* made = nullptr;
  check(plugin.table.create_provider(&services_, &made));
  require(made != nullptr, "create_provider did not set *provider");
  table_ = read_table(made, "keel_provider");
  try {
    regions_ = extension<keel_regions>(table_, KEEL_EXT_REGIONS, "keel_regions");
    require(table_.claim && (table_.create_kernels || regions_.compile),
            "its table lacks claim or create_kernels");
    space_ = host::intern(&table_.space);
    name_ = provider_name(plugin.table.name, space_);
    const auto raw =
        read_table(table_.get_allocator ? table_.get_allocator(table_.self) : nullptr, "keel_raw_allocator");
    if (raw.allocate && raw.free) {
      // Host memory is always the CPU provider's; any other space is its first provider's.
      const bool owns_space = space_ == kHost ? name_ == "cpu" : !runtime.find_owner(space_);
      allocator_.emplace(owns_space ? name_of(space_) : name_, space_, raw, options_.memory_limit);
    }
    require(allocator_ || options_.memory_limit < 0, "it has no allocator, so it cannot have a memory_limit");
    transfer_ = read_table(table_.get_data_transfer ? table_.get_data_transfer(table_.self) : nullptr,
                           "keel_data_transfer");
    streams_ = extension<keel_streams>(table_, KEEL_EXT_STREAMS, "keel_streams");
    require(!streams_.create || (streams_.destroy && streams_.synchronize), "its table of streams has gaps");
    if (const auto replay = extension<keel_replay>(table_, KEEL_EXT_REPLAY, "keel_replay");
        replay.size != 0) {
      replay_ = replay;
      require(!replay.begin || (streams_.create && replay.end && replay.launch && replay.destroy),
              "its table for replay has gaps, or it has no streams");
      require(!replay.hold || (replay.release && replay.forget), "its table for replay has gaps");
    }
  } catch (...) {
    if (table_.destroy) table_.destroy(table_.self);
    throw;
  }
}

Provider::~Provider() {
  allocator_.reset();
  shared_allocator_.reset();
  if (table_.destroy) table_.destroy(table_.self);
}

bool Provider::answers_to(const std::string& name) const {
  const std::string wanted = lower_case(name);
  return wanted == lower_case(name_) || wanted == lower_case(plugin_.table.name);
}

std::shared_ptr<Allocator> Provider::own_allocator() {
  return allocator_ ? std::shared_ptr<Allocator>(shared_from_this(), &*allocator_) : nullptr;
}

void Provider::start() {
  if (started_) return;
  if (table_.start) {
    explained([&] { return text("provider '", name_, "' cannot start"); },
              [&] { check(table_.start(table_.self)); });
  }
  started_ = true;
}

}  // namespace keel::host

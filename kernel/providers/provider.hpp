// One provider of a plugin, as the host holds it.
#pragma once

#include <keel/ext/regions.h>
#include <keel/ext/replay.h>
#include <keel/ext/streams.h>

#include <optional>

#include "providers/plugin.hpp"
#include "values/allocator.hpp"

namespace keel::host {

class Provider;
class Runtime;

// The table of services that a plugin is given, and the way back from it.
struct Services : keel_host {
  Provider* provider;

  static Provider& of(const keel_host* host) { return *static_cast<const Services*>(host)->provider; }
};

// The functions of keel_host. They reach into every part of the host, so session/ defines them.
keel_host host_services();

class Provider : public std::enable_shared_from_this<Provider> {
 public:
  Provider(Runtime& runtime, size_t index, const Plugin& plugin, ProviderOptions options);
  Provider(const Provider&) = delete;
  Provider& operator=(const Provider&) = delete;
  ~Provider();

  // Valid while the provider has kernels; values can keep it alive for longer than its runtime.
  Runtime& runtime() const { return runtime_; }
  // Its place in the runtime's order of priority.
  size_t index() const { return index_; }
  // Its space's name if of its own kind ("sim:0"), else the plugin's ("custom_ops", "sim@acme:0").
  const std::string& name() const { return name_; }
  bool answers_to(const std::string& name) const;
  Space space() const { return space_; }
  const Plugin& plugin() const { return plugin_; }
  const keel_host* services() const { return &services_; }
  const keel_provider& table() const { return table_; }
  const keel_data_transfer* transfer() const {
    return transfer_.copy && transfer_.can_copy ? &transfer_ : nullptr;
  }
  const keel_regions& regions() const { return regions_; }
  const keel_streams* streams() const { return streams_.create ? &streams_ : nullptr; }
  const keel_replay* replay() const { return replay_ ? &*replay_ : nullptr; }

  // Null if it offers none. The pointer keeps the provider alive.
  std::shared_ptr<Allocator> own_allocator();
  // Its own allocator, or else its space's.
  Allocator& allocator() { return allocator_ ? *allocator_ : *shared_allocator_; }
  // While the provider is being destroyed, its allocator has already freed everything.
  void unreserve(void* memory) {
    if (allocator_ || shared_allocator_) allocator().free(memory);
  }
  void share_allocator(std::shared_ptr<Allocator> allocator) { shared_allocator_ = std::move(allocator); }

  // Opens the device, once.
  void start();

 private:
  Runtime& runtime_;
  size_t index_;
  const Plugin& plugin_;
  ProviderOptions options_;
  std::vector<keel_option> option_list_;
  Services services_;

  keel_provider table_{};
  keel_data_transfer transfer_{};
  keel_regions regions_{};
  keel_streams streams_{};
  std::optional<keel_replay> replay_;
  Space space_ = kHost;
  std::string name_;
  std::optional<Allocator> allocator_;
  std::shared_ptr<Allocator> shared_allocator_;
  bool started_ = false;
};

}  // namespace keel::host

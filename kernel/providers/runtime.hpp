// A session's providers, with their allocators, their data transfers and the contexts that runs borrow.
#pragma once

#include <array>

#include "providers/pool.hpp"
#include "providers/provider.hpp"

namespace keel::host {

class Context;

inline constexpr size_t kMaxProviders = 32;

// Copies in one direction.
struct Route {
  Space from, to;
  Provider* carrier;  // null if no provider knows both ends
  mutable std::atomic<int64_t> count = 0, bytes = 0;

  // Has the carrier make or queue one copy, and counts it if it is between two spaces.
  void carry(void* destination, const void* source, size_t size, void* stream) const;
};

class Runtime : public std::enable_shared_from_this<Runtime> {
 public:
  // Creates the named providers and `cpu`, but opens no device.
  explicit Runtime(Options options);
  ~Runtime();

  // Opens the devices.
  void start();

  const Options& options() const { return options_; }
  // In priority order. Providers are only ever added at the end.
  std::span<const std::shared_ptr<Provider>> providers() const { return {providers_.data(), count_.load()}; }
  // How many of them the user named.
  size_t named_count() const { return options_.providers.size(); }
  Provider& cpu() const { return *cpu_; }
  Provider& provider(const std::string& name) const;
  // Adds the next bundled plugin of further operators, for a model that needs one. False if none is left.
  bool load_operator_plugin();

  // As host::intern, but without its lock for the providers' own spaces.
  Space intern(const keel_space* space) const;
  // The provider whose allocator serves `space`.
  Provider* find_owner(Space space) const;
  Provider& owner(Space space) const;
  std::vector<std::shared_ptr<Allocator>> allocators() const;

  const Route& route(Space from, Space to);
  std::vector<const Route*> used_routes() const;

  Pool<Context>::Loan borrow_context();
  // Gives the memory that idle contexts hold in `space` back to its allocator.
  void reclaim(Space space);
  // Reclaims, and has the allocator give all that is idle back to the system.
  void trim(Allocator& allocator);

 private:
  void add(const ProviderOptions& options, const std::filesystem::path& file);
  void connect(Provider& provider) const;

  Options options_;
  std::array<std::shared_ptr<Provider>, kMaxProviders> providers_;
  std::atomic<size_t> count_ = 0;
  Provider* cpu_ = nullptr;
  std::mutex loading_mutex_;
  bool started_ = false;

  mutable std::mutex routes_mutex_;
  std::vector<std::unique_ptr<Route>> routes_;
  Pool<Context> contexts_;
};

// Null options are the defaults.
std::shared_ptr<Runtime> start_runtime(const Options* options);

}  // namespace keel::host

struct keel_runtime {
  std::shared_ptr<keel::host::Runtime> runtime;
};

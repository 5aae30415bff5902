#include "providers/runtime.hpp"

#include "providers/context.hpp"
#include "providers/system.hpp"

namespace keel::host {
namespace {

constexpr const char* kOperatorPlugins[] = {"custom_ops", "formats"};

}  // namespace

void Route::carry(void* destination, const void* source, size_t size, void* stream) const {
  if (size == 0) return;
  const keel_data_transfer& transfer = *carrier->transfer();
  const keel_copy copy{destination, source, size, to, from};
  if (const keel_code code = transfer.copy(transfer.self, &copy, stream); code != KEEL_OK) {
    raise(code,
          {"copying ", size, " bytes from ", name_of(from), " to ", name_of(to), ": ", take_error(code)});
  }
  if (from == to) return;
  count += 1;
  bytes += size;
}

std::shared_ptr<Runtime> start_runtime(const Options* options) {
  auto runtime = std::make_shared<Runtime>(options ? *options : Options());
  runtime->start();
  return runtime;
}

Runtime::Runtime(Options options) : options_(std::move(options)) {
  if (options_.threads == 0) options_.threads = std::min(usable_processors(), kMaxThreads);
  for (const ProviderOptions& provider : options_.providers) add(provider, find_plugin(provider, options_));
  if (!cpu_) {
    const ProviderOptions cpu{.name = "cpu"};
    add(cpu, find_plugin(cpu, options_));
    require(cpu_ != nullptr, providers().back()->plugin().path, " is not the CPU provider");
  }
  for (const auto& provider : providers()) connect(*provider);
  require(cpu_->transfer() != nullptr, "the CPU provider offers no data transfer");
  cpu_->start();  // it evaluates constants, which claiming may ask for
}

Runtime::~Runtime() = default;

void Runtime::add(const ProviderOptions& options, const std::filesystem::path& file) {
  require(count_ < kMaxProviders, "a session has at most ", kMaxProviders, " providers");
  const Plugin& plugin = Plugin::load(file);
  auto provider = explained([&] { return text("provider '", options.name, "'"); },
                            [&] { return std::make_shared<Provider>(*this, count_, plugin, options); });
  for (const auto& other : providers()) {
    require(other->name() != provider->name(), "provider '", provider->name(), "' is named twice");
  }
  if (provider->name() == "cpu") cpu_ = provider.get();
  if (started_) {
    connect(*provider);
    provider->start();
  }
  providers_[count_] = std::move(provider);
  ++count_;
}

void Runtime::connect(Provider& provider) const {
  if (provider.own_allocator()) return;
  const auto where = [&] { return text("provider '", provider.name(), "' has no memory of its own"); };
  provider.share_allocator(explained(where, [&] { return owner(provider.space()).own_allocator(); }));
}

void Runtime::start() {
  for (const auto& provider : providers()) provider->start();
  started_ = true;
}

bool Runtime::load_operator_plugin() {
  const std::lock_guard lock(loading_mutex_);
  for (const char* name : kOperatorPlugins) {
    if (std::ranges::any_of(providers(), [&](const auto& other) { return other->answers_to(name); }))
      continue;
    const auto file = plugin_file(plugin_folders(options_).front(), name);
    if (!std::filesystem::exists(file)) continue;
    add({.name = name}, file);
    connect(*providers().back());
    return true;
  }
  return false;
}

Provider& Runtime::provider(const std::string& name) const {
  std::vector<std::string> names;
  for (const auto& provider : providers()) {
    if (provider->answers_to(name)) return *provider;
    names.push_back(provider->name());
  }
  raise(KEEL_NOT_FOUND, {"provider '", name, "' is not in this session", suggest(name, names)});
}

Space Runtime::intern(const keel_space* space) const {
  for (const auto& provider : providers()) {
    if (space && std::memcmp(space, provider->space(), sizeof *space) == 0) return provider->space();
  }
  return host::intern(space);
}

Provider* Runtime::find_owner(Space space) const {
  if (space == kHost) return cpu_ && cpu_->own_allocator() ? cpu_ : nullptr;
  for (const auto& provider : providers()) {
    if (provider->space() == space && provider->own_allocator()) return provider.get();
  }
  return nullptr;
}

Provider& Runtime::owner(Space space) const {
  Provider* provider = find_owner(space);
  require(provider != nullptr, "no provider in this session has memory on ", name_of(space));
  return *provider;
}

std::vector<std::shared_ptr<Allocator>> Runtime::allocators() const {
  std::vector<std::shared_ptr<Allocator>> all;
  for (const auto& provider : providers()) {
    if (auto allocator = provider->own_allocator()) all.push_back(std::move(allocator));
  }
  return all;
}

const Route& Runtime::route(Space from, Space to) {
  const std::lock_guard lock(routes_mutex_);
  for (const auto& route : routes_) {
    if (route->from == from && route->to == to) return *route;
  }
  // A carrier at the receiving end orders the copy before its readers, with no wait on the host.
  const auto merit = [&](const Provider& provider) {
    return provider.space() == kHost ? 1 : provider.space() == to ? 3 : provider.space() == from ? 2 : 1;
  };
  Provider* carrier = nullptr;
  for (const auto& provider : providers()) {
    const keel_data_transfer* transfer = provider->transfer();
    if (!transfer || (carrier && merit(*carrier) >= merit(*provider))) continue;
    if (transfer->can_copy(transfer->self, from, to)) carrier = provider.get();
  }
  return *routes_.emplace_back(std::make_unique<Route>(from, to, carrier));
}

std::vector<const Route*> Runtime::used_routes() const {
  const std::lock_guard lock(routes_mutex_);
  std::vector<const Route*> used;
  for (const auto& route : routes_) {
    if (route->count > 0) used.push_back(route.get());
  }
  return used;
}

Pool<Context>::Loan Runtime::borrow_context() { return contexts_.borrow(*this); }

void Runtime::reclaim(Space space) {
  contexts_.for_each_idle([&](Context& context) { context.release_memory(space); });
}

void Runtime::trim(Allocator& allocator) {
  reclaim(allocator.space());
  allocator.trim();
}

}  // namespace keel::host

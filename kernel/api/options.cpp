// The C API: options.
#include "providers/options.hpp"

#include <keel/keel.h>

#include <algorithm>

#include "error.hpp"

using namespace keel::host;

keel_code keel_options_create(const keel_options* base, keel_options** options) {
  return guard([&] {
    given(options, "options");
    *options = base ? new keel_options(*base) : new keel_options;
  });
}

void keel_options_release(keel_options* options) { delete options; }

keel_code keel_options_add_provider(keel_options* options, const char* provider) {
  return guard([&] {
    given(options, "options")->providers.push_back(ProviderOptions::parse(given(provider, "provider")));
  });
}

keel_code keel_options_set_provider_option(keel_options* options, const char* key, const char* value) {
  return guard([&] {
    require(!given(options, "options")->providers.empty(), "add a provider before setting its options");
    options->providers.back().set(given(key, "key"), given(value, "value"));
  });
}

keel_code keel_options_add_providers_of(keel_options* options, const keel_options* other) {
  return guard([&] {
    const std::vector<ProviderOptions> before = given(options, "options")->providers;
    for (const ProviderOptions& provider : given(other, "other")->providers) {
      if (std::ranges::count(before, provider.name, &ProviderOptions::name) == 0)
        options->providers.push_back(provider);
    }
  });
}

keel_code keel_options_clear_providers(keel_options* options) {
  return guard([&] { given(options, "options")->providers.clear(); });
}

keel_code keel_options_add_plugin_path(keel_options* options, const char* folder) {
  return guard(
      [&] { given(options, "options")->plugin_paths.push_back(path_from(given(folder, "folder"))); });
}

keel_code keel_options_set_threads(keel_options* options, int32_t threads) {
  return guard([&] {
    require(threads >= 0 && threads <= kMaxThreads, "threads is ", threads, ", but must be from 0 to ",
            kMaxThreads);
    given(options, "options")->threads = threads;
  });
}

keel_code keel_options_set_fallback(keel_options* options, int enabled) {
  return guard([&] { given(options, "options")->fallback = enabled != 0; });
}

keel_code keel_options_set_fusion(keel_options* options, int enabled) {
  return guard([&] { given(options, "options")->fusion = enabled != 0; });
}

// Options, deployments and reports. Include keel/keel.hpp.
#pragma once

#include <keel/cpp/value.hpp>
#include <map>

namespace keel {

class Options {
 public:
  Options() : Options(nullptr) {}
  explicit Options(const keel_options* base) : raw_(detail::make<keel_options>(keel_options_create, base)) {}
  Options(const Options& other) : Options(other.raw_) {}
  Options& operator=(Options other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~Options() { keel_options_release(raw_); }

  // A name or a path, with any options after a colon or in `options`.
  Options& provider(const std::string& provider, const std::map<std::string, std::string>& options = {}) {
    done(keel_options_add_provider(raw_, provider.c_str()));
    for (const auto& [key, value] : options) {
      done(keel_options_set_provider_option(raw_, key.c_str(), value.c_str()));
    }
    return *this;
  }
  Options& providers_of(const Options& other) {
    return done(keel_options_add_providers_of(raw_, other.raw_));
  }
  Options& clear_providers() { return done(keel_options_clear_providers(raw_)); }
  Options& plugin_path(const std::string& folder) {
    return done(keel_options_add_plugin_path(raw_, folder.c_str()));
  }
  Options& threads(int count) { return done(keel_options_set_threads(raw_, count)); }
  Options& fallback(bool enabled) { return done(keel_options_set_fallback(raw_, enabled)); }
  Options& fusion(bool enabled) { return done(keel_options_set_fusion(raw_, enabled)); }

  const keel_options* raw() const { return raw_; }

 private:
  Options& done(keel_code code) {
    detail::check(code);
    return *this;
  }

  keel_options* raw_;
};

// What a YAML file says.
struct Deployment {
  struct Model {
    std::string name, path;
    Options options;
  };

  explicit Deployment(const std::string& path) {
    const std::unique_ptr<keel_deployment, void (*)(keel_deployment*)> raw(
        detail::make<keel_deployment>(keel_deployment_load, path.c_str()), keel_deployment_release);
    options = Options(keel_deployment_options(raw.get()));
    for (size_t i = 0; i < keel_deployment_model_count(raw.get()); ++i) {
      const keel_deployed_model& model = *keel_deployment_model(raw.get(), i);
      models.push_back({model.name, model.path, Options(model.options)});
    }
  }

  Options options;
  std::vector<Model> models;
};

// JSON: see keel_inspect.
inline std::string inspect(const std::string& path, const Options& options = {},
                           const std::map<std::string, Shape>& shapes = {}) {
  std::vector<keel_input_shape> raw;
  raw.reserve(shapes.size());
  for (const auto& [name, dims] : shapes)
    raw.push_back({name.c_str(), dims.data(), static_cast<int32_t>(dims.size())});
  return detail::written(keel_inspect, path.c_str(), options.raw(), raw.data(), raw.size());
}

// JSON: see keel_list_plugins.
inline std::string list_plugins(const Options& options = {}) {
  return detail::written(keel_list_plugins, options.raw());
}

}  // namespace keel

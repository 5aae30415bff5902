#include "deployment/deployment.hpp"

#include <algorithm>
#include <limits>

#include "deployment/setting.hpp"

namespace keel::host {
namespace {

namespace fs = std::filesystem;
using Members = Setting::Members;

constexpr int64_t kLargestCount = std::numeric_limits<int32_t>::max();
// Parsers recurse, so depth is stack.
constexpr int64_t kDeepestJson = 256;
// A request's "shape" is a list, in an input, in a list, in the request.
constexpr int64_t kShallowestJson = 4;

const Setting* find(const Members& members, const char* key) {
  const auto found = members.find(key);
  return found == members.end() ? nullptr : &found->second;
}

// A list or a mapping with nothing in it, as when its lines are commented out, counts as absent.
const Setting* find_filled(const Members& members, const char* key) {
  const Setting* setting = find(members, key);
  return setting && !setting->is_empty() ? setting : nullptr;
}

const Setting& required(const Setting& owner, const Members& members, const char* key) {
  const Setting* setting = find(members, key);
  if (!setting) owner.fail("the key '", key, "' is missing");
  return *setting;
}

std::string nonempty_text(const Setting& setting) {
  std::string text = setting.text();
  if (text.empty()) setting.fail("the value is empty");
  return text;
}

std::string advice_for_missing(const fs::path& file, std::string_view written) {
  if (written.starts_with('~')) return "; write ${HOME} for ~";
  if (fs::path::preferred_separator == '/' && written.find('\\') != written.npos)
    return "; write / between folders";
  std::error_code error;
  std::vector<std::string> siblings;
  for (const fs::directory_entry& entry : fs::directory_iterator(file.parent_path(), error)) {
    if (entry.path().extension() == file.extension()) siblings.push_back(text_of(entry.path().filename()));
  }
  std::ranges::sort(siblings);
  if (!siblings.empty()) return suggest(text_of(file.filename()), siblings);
  return path_from(written).is_relative() ? "; paths are relative to the YAML file" : "";
}

Deployment::Batching read_batching(const Setting& setting) {
  const Members members = setting.members({"max_size", "max_delay"});
  Deployment::Batching batching;
  batching.max_size = required(setting, members, "max_size").integer(1, kLargestCount);
  if (const Setting* delay = find(members, "max_delay")) batching.max_delay = delay->duration();
  return batching;
}

Warmup read_warmup(const Setting& setting) {
  if (!setting.is_mapping()) setting.fail("write each warm-up run as '- {INPUT: [1, 16]}', or '- {}'");
  Warmup warmup{.place = setting.place()};
  for (const auto& [input, shape] : setting.members()) warmup.shapes[input] = shape.shape();
  return warmup;
}

void read_limits(const Members& members, keel_server_limits& limits) {
  const auto count = [&](const char* key, int64_t least, int64_t most, int64_t& limit) {
    if (const Setting* setting = find(members, key)) limit = setting->integer(least, most);
  };
  const auto time = [&](const char* key, int64_t& limit) {
    const Setting* setting = find(members, key);
    if (!setting) return;
    limit = setting->duration().count();
    if (limit == 0) setting->fail("'", key, "' must be above 0; it cannot be switched off");
  };
  if (const Setting* size = find(members, "max_body_size")) {
    const std::string written = size->text();
    limits.max_body_size = size->located([&] { return parse_size(written); });
    if (limits.max_body_size == 0) size->fail("'max_body_size' must be above 0; it cannot be switched off");
  }
  count("max_json_depth", kShallowestJson, kDeepestJson, limits.max_json_depth);
  count("max_queue_length", 1, kLargestCount, limits.max_queue_length);
  count("max_connections", 1, kLargestCount, limits.max_connections);
  time("request_timeout", limits.request_timeout_ns);
  time("idle_timeout", limits.idle_timeout_ns);
}

Deployment::Server read_server(const Setting& setting) {
  const Members members =
      setting.members({"host", "port", "max_body_size", "max_json_depth", "max_queue_length",
                       "max_connections", "request_timeout", "idle_timeout"});
  Deployment::Server server;
  if (const Setting* host = find(members, "host")) server.host = nonempty_text(*host);
  if (const Setting* port = find(members, "port")) {
    server.port = static_cast<int>(port->integer(0, std::numeric_limits<uint16_t>::max()));
  }
  read_limits(members, server.limits);
  return server;
}

class Reader {
 public:
  explicit Reader(const std::string& file) : folder_(fs::absolute(path_from(file)).parent_path()) {}

  Deployment read(const Setting& root) const {
    const Members members =
        root.members({"plugin_paths", "threads", "fallback", "providers", "models", "server"});
    Deployment deployment;
    if (const Setting* paths = find(members, "plugin_paths")) {
      for (const Setting& path : paths->items())
        deployment.options.plugin_paths.push_back(plugin_folder(path));
    }
    read_options(members, deployment.options);
    if (const Setting* models = find(members, "models")) {
      for (const Setting& model : models->items()) deployment.models.push_back(read_model(model, deployment));
    }
    if (const Setting* server = find(members, "server")) deployment.server = read_server(*server);
    return deployment;
  }

 private:
  // As in any search path, the folder need not exist.
  fs::path plugin_folder(const Setting& setting) const {
    fs::path folder = folder_ / path_from(nonempty_text(setting));
    if (std::error_code error; fs::is_regular_file(folder, error)) {
      setting.fail(text_of(folder), " is a file; give its folder here, or its path under 'providers'");
    }
    return folder;
  }

  std::string existing_file(const Setting& setting, std::string_view written) const {
    const fs::path file = folder_ / path_from(written);
    std::error_code error;
    const fs::file_status status = fs::status(file, error);
    setting.located([&] {
      if (status.type() == fs::file_type::not_found) {
        raise(KEEL_NOT_FOUND, {"there is no file ", text_of(file), advice_for_missing(file, written)});
      }
      require(!error, "cannot read ", text_of(file), ": ", error.message());
      require(!fs::is_directory(status), text_of(file), " is a folder, not a file");
    });
    return text_of(file);
  }

  ProviderOptions named_provider(const Setting& name) const {
    const std::string written = name.text();
    ProviderOptions provider = name.located([&] { return ProviderOptions::parse(written); });
    if (provider.is_path()) provider.name = existing_file(name, provider.name);
    return provider;
  }

  ProviderOptions read_provider(const Setting& setting) const {
    if (!setting.is_mapping()) return named_provider(setting);
    const Members members = setting.members({"name", "options", "memory_limit"});
    ProviderOptions provider = named_provider(required(setting, members, "name"));
    const auto set = [&](const std::string& key, const Setting& value) {
      const bool is_set = key == "memory_limit" ? provider.memory_limit >= 0 : provider.options.contains(key);
      if (is_set) value.fail("'", key, "' is set twice for this provider");
      const std::string written = value.text();
      value.located([&] { provider.set(key, written); });
    };
    if (const Setting* options = find(members, "options")) {
      for (const auto& [key, value] : options->members()) set(key, value);
    }
    if (const Setting* limit = find(members, "memory_limit")) set("memory_limit", *limit);
    return provider;
  }

  // The keys that both the file and each model may have.
  void read_options(const Members& members, Options& options) const {
    if (const Setting* threads = find(members, "threads")) {
      options.threads = static_cast<int>(threads->integer(0, kMaxThreads));
    }
    if (const Setting* fallback = find(members, "fallback")) options.fallback = fallback->flag();
    if (const Setting* providers = find_filled(members, "providers")) {
      options.providers.clear();
      for (const Setting& provider : providers->items()) options.providers.push_back(read_provider(provider));
    }
  }

  Deployment::Model read_model(const Setting& setting, const Deployment& deployment) const {
    if (!setting.is_mapping())
      setting.fail("write each model as '- path: FILE', with its name and other keys");
    const Members members = setting.members(
        {"name", "path", "providers", "threads", "fallback", "workers", "batching", "warmup"});
    const Setting& path = required(setting, members, "path");
    const Setting* name = find(members, "name");
    Deployment::Model model{.place = setting.place(),
                            .path = existing_file(path, nonempty_text(path)),
                            .options = deployment.options};
    model.name = name ? nonempty_text(*name) : text_of(path_from(model.path).stem());
    if (std::ranges::count(deployment.models, model.name, &Deployment::Model::name) > 0) {
      (name ? *name : path).fail("another model is named '", model.name, "'; give each a name of its own");
    }
    read_options(members, model.options);
    if (const Setting* batching = find_filled(members, "batching")) model.batching = read_batching(*batching);
    if (const Setting* workers = find(members, "workers")) {
      model.workers = static_cast<int>(workers->integer(1, kMaxThreads));
    }
    if (const Setting* runs = find(members, "warmup")) {
      for (const Setting& run : runs->items()) model.options.warmups.push_back(read_warmup(run));
    }
    return model;
  }

  fs::path folder_;
};

}  // namespace

Deployment load_deployment(const std::string& file) {
  const Setting root = Setting::load(file);
  return Reader(file).read(root);
}

}  // namespace keel::host

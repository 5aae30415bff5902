#include "target.hpp"

#include <fmt/ranges.h>

#include "error.hpp"
#include "files.hpp"

namespace keel::command {
namespace {

bool is_deployment(const std::string& file) {
  const std::string extension = extension_of(file);
  return extension == ".yaml" || extension == ".yml";
}

Deployment::Model chosen_model(const Target& target) {
  const Deployment deployment(target.file);
  if (deployment.models.empty()) fail("{}: there are no models; list one under 'models'", target.file);
  if (target.model.empty() && deployment.models.size() == 1) return deployment.models[0];
  std::vector<std::string_view> names;
  for (const Deployment::Model& model : deployment.models) {
    if (model.name == target.model) return model;
    names.emplace_back(model.name);
  }
  const std::string problem = target.model.empty() ? "several models" : "no model '" + target.model + "'";
  fail<UsageError>("{} has {}; give --model one of '{}'", target.file, problem, fmt::join(names, "', '"));
}

}  // namespace

Options overridden(Options options, const Target& target) {
  try {
    if (!target.providers.empty()) options.clear_providers();
    for (const std::string& provider : target.providers) options.provider(provider);
    for (const std::string& folder : target.plugin_paths) options.plugin_path(folder);
    if (target.threads) options.threads(*target.threads);
    if (target.no_fallback) options.fallback(false);
    if (target.no_fusion) options.fusion(false);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  return options;
}

Deployment::Model model_of(const Target& target) {
  if (!is_deployment(target.file)) {
    if (!target.model.empty()) {
      fail<UsageError>("--model picks from a .yaml or .yml file, which {} is not", target.file);
    }
    return {target.file, target.file, overridden({}, target)};
  }
  Deployment::Model model = chosen_model(target);
  model.options = overridden(model.options, target);
  return model;
}

void require_deployment(const Target& target) {
  if (!is_deployment(target.file)) fail<UsageError>("{} is not a .yaml or .yml file", target.file);
}

Options options_of(const Target& target) {
  if (target.file.empty()) return overridden({}, target);
  require_deployment(target);
  return overridden(Deployment(target.file).options, target);
}

}  // namespace keel::command

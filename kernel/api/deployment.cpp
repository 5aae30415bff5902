// The C API's deployments.
#include "deployment/deployment.hpp"

#include <keel/serving.h>

#include "error.hpp"
#include "providers/system.hpp"

using namespace keel::host;

struct keel_deployment {
  explicit keel_deployment(const char* path) : contents(load_deployment(path)) {
    server = {sizeof server, contents.server.host.c_str(), contents.server.port, &contents.server.limits};
    for (const Deployment::Model& model : contents.models) {
      models.push_back({sizeof(keel_deployed_model), model.name.c_str(), model.path.c_str(), &model.options});
      serving.push_back({sizeof(keel_model_serving), model.place.c_str(), model.options.threads,
                         model.workers, model.batching.max_size, model.batching.max_delay.count()});
    }
  }

  Deployment contents;
  // Views of `contents`.
  keel_server_settings server;
  std::vector<keel_deployed_model> models;
  std::vector<keel_model_serving> serving;
};

keel_code keel_deployment_load(const char* path, keel_deployment** deployment) {
  return guard([&] {
    *given(deployment, "deployment") = nullptr;
    *deployment = new keel_deployment(given(path, "path"));
  });
}

void keel_deployment_release(keel_deployment* deployment) { delete deployment; }

const keel_options* keel_deployment_options(const keel_deployment* deployment) {
  return deployment ? &deployment->contents.options : nullptr;
}

size_t keel_deployment_model_count(const keel_deployment* deployment) {
  return deployment ? deployment->models.size() : 0;
}

const keel_deployed_model* keel_deployment_model(const keel_deployment* deployment, size_t index) {
  return index < keel_deployment_model_count(deployment) ? &deployment->models[index] : nullptr;
}

const keel_server_settings* keel_deployment_server(const keel_deployment* deployment) {
  return deployment ? &deployment->server : nullptr;
}

const keel_model_serving* keel_deployment_serving(const keel_deployment* deployment, size_t index) {
  return index < keel_deployment_model_count(deployment) ? &deployment->serving[index] : nullptr;
}

int32_t keel_usable_processors(void) {
  int32_t count = 1;
  guard([&] { count = usable_processors(); });
  return count;
}

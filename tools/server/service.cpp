#include "server/service.hpp"

#include <malloc.h>

#include <boost/url/parse.hpp>

#include "error.hpp"
#include "server/protocol/response.hpp"
#include "server/refusal.hpp"

namespace keel::server {
namespace {

// Percent-decoded, and without the query.
std::vector<std::string> segments_of(std::string_view target) {
  const auto url =
      target.starts_with('/') ? boost::urls::parse_origin_form(target) : boost::urls::parse_uri(target);
  if (!url) bad_request("the path is not valid; percent-encode the model's name");
  std::vector<std::string> segments;
  for (std::string segment : url->segments()) segments.push_back(std::move(segment));
  if (!segments.empty() && segments.back().empty()) segments.pop_back();
  return segments;
}

bool is(std::span<const std::string> segments, std::initializer_list<std::string_view> words) {
  return std::ranges::equal(segments, words);
}

}  // namespace

Service::Service(const command::Target& target, Metrics& metrics)
    : deployment_(detail::make<keel_deployment>(keel_deployment_load, target.file.c_str()),
                  keel_deployment_release),
      metrics_(metrics) {
  const size_t count = keel_deployment_model_count(deployment_.get());
  if (count == 0) command::fail("{}: there are no models; list one under 'models'", target.file);
  for (size_t i = 0; i < count; ++i) models_.emplace_back(deployment_.get(), i, target, metrics);
}

Service::~Service() {
  models_.clear();
#ifdef __GLIBC__
  malloc_trim(0);  // or the process would keep the size of two deployments after a reload
#endif
}

Service::Route Service::route(std::string_view target) {
  const std::vector<std::string> path = segments_of(target);
  if (path.size() >= 3 && is(std::span(path).first(2), {"v2", "models"})) {
    const auto model = std::ranges::find(models_, path[2], &Model::name);
    if (model == models_.end()) throw Refusal(404, "there is no model '{}'", path[2]);
    auto rest = std::span(path).subspan(3);
    if (rest.size() >= 2 && rest[0] == "versions") {
      if (rest[1] != kModelVersion)
        throw Refusal(404, "model '{}' has only version {}", path[2], kModelVersion);
      rest = rest.subspan(2);
    }
    if (is(rest, {"infer"})) return {Route::kInfer, &*model};
    if (is(rest, {"ready"})) return {Route::kModelReady, &*model};
    if (rest.empty()) return {Route::kModelMetadata, &*model};
  }
  if (is(path, {"v2", "health", "live"})) return {Route::kLive};
  if (is(path, {"v2", "health", "ready"})) return {Route::kReady};
  if (is(path, {"v2"})) return {Route::kServerMetadata};
  if (is(path, {"metrics"})) return {Route::kMetrics};
  throw Refusal(404, "there is nothing at {}; a model is at /v2/models/NAME/infer", target);
}

// The server listens only once every model is warm, and until it stops, so whoever is answered finds it
// ready.
Response Service::describe(const Route& route) const {
  switch (route.endpoint) {
    case Route::kLive:
      return {.body = R"({"live":true})"};
    case Route::kReady:
      return {.body = R"({"ready":true})"};
    case Route::kServerMetadata:
      return server_metadata();
    case Route::kModelMetadata:
      return route.model->metadata();
    case Route::kModelReady:
      return model_ready(route.model->name());
    default:
      std::map<std::string, Runtime> runtimes;
      for (const Model& model : models_) runtimes.emplace(model.name(), model.runtime());
      return metrics_.report(runtimes);
  }
}

void Service::handle(Request request, Reply reply) {
  Response response;
  try {
    const Route found = route(request.target);
    const bool infers = found.endpoint == Route::kInfer;
    if (request.method != (infers ? "POST" : "GET")) {
      response = error_response(405, fmt::format("{} takes {}", request.target, infers ? "POST" : "GET"));
      response.allowed_methods = infers ? "POST" : "GET, HEAD";
    } else if (infers) {
      return found.model->infer(request, limits().max_json_depth, reply);
    } else {
      response = describe(found);
    }
  } catch (const std::exception&) {
    response = failure_response();
  }
  if (response.status != 200) metrics_.refused(response.status);
  reply(std::move(response));
}

Response Service::refuse(const Request& request, int status, std::string_view reason) {
  Model* model = nullptr;
  try {
    const Route found = route(request.target);
    model = found.endpoint == Route::kInfer ? found.model : nullptr;
  } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): the first reason is the one to give
  }
  if (model) return model->counted(error_response(status, reason), request.arrival);
  metrics_.refused(status);
  return error_response(status, reason);
}

void Service::wake_workers() {
  for (Model& model : models_) model.wake_workers();
}

void Service::wind_down() {
  for (Model& model : models_) model.wind_down();
}

}  // namespace keel::server

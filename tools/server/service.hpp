// A loaded deployment, and which path leads to what.
#pragma once

#include <deque>

#include "server/model.hpp"

namespace keel::server {

class Service : public Handler {
 public:
  // Loads and warms up every model.
  Service(const command::Target& target, Metrics& metrics);
  ~Service() override;

  const keel_server_settings& settings() const { return *keel_deployment_server(deployment_.get()); }
  const std::deque<Model>& models() const { return models_; }

  const keel_server_limits& limits() const override { return *settings().limits; }
  void handle(Request request, Reply reply) override;
  void wake_workers() override;
  Response refuse(const Request& request, int status, std::string_view reason) override;
  void wind_down() override;

 private:
  struct Route {
    enum { kLive, kReady, kServerMetadata, kMetrics, kModelMetadata, kModelReady, kInfer } endpoint;
    Model* model = nullptr;
  };

  Route route(std::string_view target);
  Response describe(const Route& route) const;

  std::unique_ptr<keel_deployment, void (*)(keel_deployment*)> deployment_;
  Metrics& metrics_;
  std::deque<Model> models_;
};

}  // namespace keel::server

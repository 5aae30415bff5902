// One model of a deployment: loaded, warmed up, and ready for requests.
#pragma once

#include "commands.hpp"
#include "server/metrics.hpp"
#include "server/protocol/request.hpp"
#include "server/scheduling/scheduler.hpp"

namespace keel::server {

class Model {
 public:
  // Errors name the place in the deployment.
  Model(const keel_deployment* deployment, size_t index, const command::Target& target, Metrics& metrics);

  const std::string& name() const { return name_; }
  Runtime runtime() const { return session_.runtime(); }
  // For people: "digits on cpu, 2 workers".
  const std::string& summary() const { return summary_; }
  Response metadata() const;

  // As Handler::handle.
  void infer(const Request& request, size_t max_json_depth, Reply reply);
  void wake_workers() { scheduler_->wake_workers(); }
  // Counts the answer to one of this model's inference requests.
  Response counted(Response response, Clock::time_point arrival);
  void wind_down() { scheduler_->stop_delaying(); }

 private:
  Response run_failure(const Error& error) const;
  void choose_tensors(bool batches);
  std::vector<std::string> chosen_outputs(Wishes& wishes) const;

  std::string name_, path_, summary_;
  Session session_;
  std::vector<IoInfo> inputs_, outputs_;  // those that the protocol can carry
  std::vector<std::string> defaulted_;    // inputs that a run need not give
  ModelMetrics* metrics_ = nullptr;
  std::optional<Scheduler> scheduler_;  // last, since its threads use the rest
};

// For the exception that is being handled.
Response failure_response();

}  // namespace keel::server

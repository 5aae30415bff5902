// What /metrics reports. Counts outlive a reload. Any number of threads may call everything here.
#pragma once

#include <keel/keel.hpp>
#include <mutex>

#include "server/http/exchange.hpp"

namespace prometheus {
class Counter;
class Gauge;
class Histogram;
class Registry;
}  // namespace prometheus

namespace keel::server {

class ModelMetrics {
 public:
  ModelMetrics(prometheus::Registry& registry, const std::string& model);

  void answered(int status, Clock::duration since_arrival);
  void add_waiting(int64_t change);
  void waited(Clock::duration time);
  void ran(int64_t rows, Clock::duration time);
  void took_apart();

 private:
  prometheus::Counter& failures(int status);

  prometheus::Registry& registry_;
  std::string model_;
  prometheus::Counter &requests_, &taken_apart_;
  prometheus::Gauge& waiting_;
  prometheus::Histogram &batch_size_, &request_time_, &queue_time_, &run_time_;
};

class Metrics {
 public:
  Metrics();
  ~Metrics();

  // The same for the same name, which must be UTF-8.
  ModelMetrics& of_model(const std::string& name);
  // A failure that concerns no model's inference, such as an unknown path.
  void refused(int status);
  void reloaded(bool succeeded);

  // With the allocators and transfers of `runtimes`, by model.
  Response report(const std::map<std::string, Runtime>& runtimes) const;

 private:
  std::unique_ptr<prometheus::Registry> registry_;
  std::mutex mutex_;
  std::map<std::string, ModelMetrics> models_;
};

}  // namespace keel::server

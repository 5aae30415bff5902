#include "server/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "server/protocol/response.hpp"

namespace keel::server {
namespace {

using prometheus::Labels;
using prometheus::Registry;
using Buckets = prometheus::Histogram::BucketBoundaries;

const Buckets kRows{1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024};
const Buckets kSeconds{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
                       0.1,    0.25,    0.5,    1,     2.5,    5,     10,   30};

// Each of these finds the series, or adds it.
prometheus::Counter& counter(Registry& registry, const char* name, const char* help, const Labels& labels) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add(labels);
}

prometheus::Gauge& gauge(Registry& registry, const char* name, const char* help, const Labels& labels) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels);
}

prometheus::Histogram& histogram(Registry& registry, const char* name, const char* help,
                                 const std::string& model, const Buckets& buckets) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add({{"model", model}},
                                                                                   buckets);
}

prometheus::Counter& reloads(Registry& registry, bool succeeded) {
  return counter(registry, "keel_reloads_total", "Reloads of the deployment.",
                 {{"result", succeeded ? "success" : "failure"}});
}

double seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

// A provider names its statistics as it likes, so the name is a label, which can hold any text.
void add_runtime(Registry& registry, const std::string& model, const Runtime& runtime) {
  for (const std::string& allocator : runtime.allocator_names()) {
    for (const auto& [key, value] : runtime.allocator(allocator).stats()) {
      gauge(registry, "keel_allocator_stat", "An allocator's statistics, in bytes or as counts.",
            {{"model", model}, {"allocator", as_utf8(allocator)}, {"stat", as_utf8(key)}})
          .Set(static_cast<double>(value));
    }
  }
  for (const Transfer& transfer : runtime.transfers()) {
    const Labels labels{{"model", model}, {"from", as_utf8(transfer.from)}, {"to", as_utf8(transfer.to)}};
    counter(registry, "keel_transfers_total", "Copies between memory spaces.", labels)
        .Increment(static_cast<double>(transfer.count));
    counter(registry, "keel_transfer_bytes_total", "Bytes copied between memory spaces.", labels)
        .Increment(static_cast<double>(transfer.bytes));
  }
}

}  // namespace

ModelMetrics::ModelMetrics(Registry& registry, const std::string& model)
    : registry_(registry),
      model_(model),
      requests_(counter(registry, "keel_requests_total", "Inference requests answered, failures included.",
                        {{"model", model}})),
      taken_apart_(counter(registry, "keel_batch_retries_total",
                           "Batches whose requests were run again one by one.", {{"model", model}})),
      waiting_(gauge(registry, "keel_queue_depth", "Requests that wait to be run.", {{"model", model}})),
      batch_size_(histogram(registry, "keel_batch_size", "Rows in a run.", model, kRows)),
      request_time_(histogram(registry, "keel_request_duration_seconds",
                              "From a request's first byte to its answer.", model, kSeconds)),
      queue_time_(histogram(registry, "keel_queue_duration_seconds", "A request's wait for its run.", model,
                            kSeconds)),
      run_time_(histogram(registry, "keel_run_duration_seconds", "A run of the model.", model, kSeconds)) {
  // A series that appears with its first failure would hide that failure from rate().
  for (const int status : {400, 413, 500, 503}) failures(status);
}

prometheus::Counter& ModelMetrics::failures(int status) {
  return counter(registry_, "keel_request_failures_total", "Inference requests that failed, by HTTP status.",
                 {{"model", model_}, {"code", std::to_string(status)}});
}

void ModelMetrics::answered(int status, Clock::duration since_arrival) {
  requests_.Increment();
  request_time_.Observe(seconds(since_arrival));
  if (status != 200) failures(status).Increment();
}

void ModelMetrics::add_waiting(int64_t change) { waiting_.Increment(static_cast<double>(change)); }

void ModelMetrics::waited(Clock::duration time) { queue_time_.Observe(seconds(time)); }

void ModelMetrics::ran(int64_t rows, Clock::duration time) {
  batch_size_.Observe(static_cast<double>(rows));
  run_time_.Observe(seconds(time));
}

void ModelMetrics::took_apart() { taken_apart_.Increment(); }

Metrics::Metrics() : registry_(std::make_unique<Registry>()) {
  for (const bool succeeded : {true, false}) reloads(*registry_, succeeded);
}

Metrics::~Metrics() = default;

ModelMetrics& Metrics::of_model(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return models_.try_emplace(name, *registry_, name).first->second;
}

void Metrics::refused(int status) {
  counter(*registry_, "keel_other_failures_total", "Other requests that failed, by HTTP status.",
          {{"code", std::to_string(status)}})
      .Increment();
}

void Metrics::reloaded(bool succeeded) { reloads(*registry_, succeeded).Increment(); }

Response Metrics::report(const std::map<std::string, Runtime>& runtimes) const {
  Registry now;
  for (const auto& [model, runtime] : runtimes) add_runtime(now, model, runtime);
  const prometheus::TextSerializer text;
  return {.body = text.Serialize(registry_->Collect()) + text.Serialize(now.Collect()),
          .content_type = "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace keel::server

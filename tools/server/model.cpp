#include "server/model.hpp"

#include <fmt/ranges.h>

#include <ranges>

#include "error.hpp"
#include "server/protocol/datatypes.hpp"
#include "server/protocol/response.hpp"
#include "server/refusal.hpp"
#include "target.hpp"
#include "text/terminal.hpp"

namespace keel::server {
namespace {

using command::fail;

// Runs `body`, and puts a place in the deployment in front of any error.
template <class Body>
decltype(auto) at(const char* place, const Body& body) {
  try {
    return body();
  } catch (const std::runtime_error& error) {
    fail("{}: {}", place, error.what());
  }
}

Session load(const keel_deployment* deployment, size_t index, const command::Target& target) {
  const keel_deployed_model& model = *keel_deployment_model(deployment, index);
  const Options options = command::overridden(Options(model.options), target);
  return at(keel_deployment_serving(deployment, index)->place, [&] { return Session(model.path, options); });
}

// Enough runs to occupy every processor, and at least two, so that one long run does not hold up the rest.
int default_workers(int threads) {
  return threads == 0 ? 2 : std::max(2, keel_usable_processors() / threads);
}

bool can_be_sent(const IoInfo& tensor) { return !datatype_of(tensor.dtype).empty(); }

int status_of(const Error& error) {
  switch (error.code()) {
    case KEEL_INVALID_ARGUMENT:
    case KEEL_UNSUPPORTED:
      return 400;
    case KEEL_OUT_OF_MEMORY:
      return 503;
    default:
      return 500;
  }
}

}  // namespace

Response failure_response() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return error_response(refusal.status(), refusal.what());
  } catch (const std::bad_alloc&) {
    return error_response(503, "out of memory");
  } catch (const std::exception& error) {
    return error_response(500, error.what());
  }
}

Model::Model(const keel_deployment* deployment, size_t index, const command::Target& target, Metrics& metrics)
    : name_(keel_deployment_model(deployment, index)->name),
      path_(keel_deployment_model(deployment, index)->path),
      session_(load(deployment, index, target)) {
  const keel_model_serving& serving = *keel_deployment_serving(deployment, index);
  if (as_utf8(name_) != name_)
    fail("{}: the model's name is not UTF-8; save the file as UTF-8", serving.place);
  at(serving.place, [&] { choose_tensors(serving.max_batch_size > 0); });
  const keel_server_limits& limits = *keel_deployment_server(deployment)->limits;
  const Scheduler::Settings settings{
      .workers =
          serving.workers > 0 ? serving.workers : default_workers(target.threads.value_or(serving.threads)),
      .max_queue_length = limits.max_queue_length,
      .max_rows = serving.max_batch_size,
      .max_delay = std::chrono::nanoseconds(serving.max_batch_delay_ns),
      // The other half is for its requests to run one by one.
      .longest_shared_run = std::chrono::nanoseconds(limits.request_timeout_ns / 2)};
  summary_ = fmt::format("{} on {}, with {}", name_, fmt::join(runtime().providers(), ", "),
                         command::counted(settings.workers, "worker"));
  if (settings.max_rows > 0) summary_ += fmt::format(" and batches of up to {}", settings.max_rows);
  metrics_ = &metrics.of_model(name_);
  scheduler_.emplace(session_, settings, *metrics_);
}

void Model::choose_tensors(bool batches) {
  inputs_ = session_.inputs();
  for (const IoInfo& input : inputs_) {
    if (!can_be_sent(input))
      fail("input '{}' is {}, which the protocol cannot carry", input.name, input.description);
    if (batches && input.shape && (input.shape->empty() || input.shape->front() >= 0)) {
      fail("batching needs every input's first dimension to be free, but '{}' is {}", input.name,
           input.description);
    }
  }
  for (const IoInfo& input : session_.optional_inputs()) defaulted_.push_back(input.name);
  std::ranges::sort(defaulted_);
  for (const IoInfo& output : session_.outputs()) {
    if (can_be_sent(output)) {
      outputs_.push_back(output);
    } else {
      command::tell(fmt::format("note: {} is served without its output '{}': the protocol cannot carry {}",
                                name_, output.name, output.description));
    }
  }
  if (outputs_.empty()) fail("the protocol can carry none of the model's outputs");
}

Response Model::metadata() const { return model_metadata(name_, inputs_, outputs_); }

std::vector<std::string> Model::chosen_outputs(Wishes& wishes) const {
  if (wishes.outputs.empty()) {
    for (const IoInfo& output : outputs_) wishes.outputs.push_back({output.name, wishes.binary});
  }
  std::vector<std::string> names;
  for (const Wishes::Output& output : wishes.outputs) {
    if (std::ranges::count(outputs_, output.name, &IoInfo::name) == 0) {
      bad_request("there is no output '{}'; expected one of '{}'", output.name,
                  fmt::join(std::views::transform(outputs_, &IoInfo::name), "', '"));
    }
    if (std::ranges::count(names, output.name) > 0)
      bad_request("output '{}' is asked for twice", output.name);
    names.push_back(output.name);
  }
  return names;
}

// The library names a model by its file, which is none of a client's business.
Response Model::run_failure(const Error& error) const {
  std::string reason = error.what();
  if (const size_t file = reason.find(path_); file != reason.npos) reason.replace(file, path_.size(), name_);
  return error_response(status_of(error), reason);
}

Response Model::counted(Response response, Clock::time_point arrival) {
  metrics_->answered(response.status, Clock::now() - arrival);
  return response;
}

void Model::infer(const Request& request, size_t max_json_depth, Reply reply) {
  Job job{.deadline = request.deadline};
  InferRequest parsed;
  try {
    parsed = parse_infer_request(request.body, request.json_size, max_json_depth);
    job.outputs = chosen_outputs(parsed.wishes);
    // Each set of overridden defaults costs a compilation and its memory for good, which is not for a client
    // to ask.
    for (const auto& [name, tensor] : parsed.inputs) {
      if (std::ranges::binary_search(defaulted_, name)) {
        bad_request("input '{}' is a weight of the model, which a request cannot replace", name);
      }
    }
  } catch (const std::exception&) {
    return reply(counted(failure_response(), request.arrival));
  }
  job.inputs = std::move(parsed.inputs);
  job.rows = rows_of(job.inputs);
  job.finish = [this, wishes = std::move(parsed.wishes), arrival = request.arrival, reply = std::move(reply)](
                   const std::vector<Value>& outputs, const std::exception_ptr& failure) {
    Response response;
    try {
      if (failure) std::rethrow_exception(failure);
      response = infer_response(name_, wishes, outputs);
    } catch (const Error& error) {
      response = run_failure(error);
    } catch (const std::exception&) {
      response = failure_response();
    }
    reply(counted(std::move(response), arrival));
  };
  scheduler_->submit(std::move(job));
}

}  // namespace keel::server

// keel run: one run, with its outputs summarised and saved.
#include <fmt/ranges.h>

#include "commands/departure.hpp"
#include "files.hpp"
#include "target.hpp"
#include "text/json.hpp"
#include "values/inputs.hpp"
#include "values/npy.hpp"
#include "values/summary.hpp"

namespace keel::command {
namespace {

std::string stats_json(const Runtime& runtime) {
  std::vector<std::string> allocators, transfers;
  for (const std::string& name : runtime.allocator_names()) {
    std::vector<std::string> stats;
    for (const auto& [key, value] : runtime.allocator(name).stats()) {
      stats.push_back(fmt::format("{}: {}", json_string(key), value));
    }
    allocators.push_back(fmt::format("\n  {}: {{{}}}", json_string(name), fmt::join(stats, ", ")));
  }
  for (const Transfer& transfer : runtime.transfers()) {
    transfers.push_back(fmt::format("\n  {{\"from\": {}, \"to\": {}, \"count\": {}, \"bytes\": {}}}",
                                    json_string(transfer.from), json_string(transfer.to), transfer.count,
                                    transfer.bytes));
  }
  return fmt::format("{{\"allocators\": {{{}}},\n \"transfers\": [{}]}}\n", fmt::join(allocators, ","),
                     fmt::join(transfers, ","));
}

Session reference_for(const Target& target, const std::string& provider) {
  Target plain = target;
  plain.providers = {provider};
  plain.no_fusion = true;  // so that it has every value of the model
  Deployment::Model model = model_of(plain);
  model.options.fallback(true);
  try {
    return Session(model);
  } catch (const Error& error) {
    if (error.code() != KEEL_UNSUPPORTED) throw;
  }
  // Somebody has to run the custom operators.
  model.options.providers_of(Options().provider("cpu")).providers_of(model_of(target).options);
  return Session(model);
}

}  // namespace

void run(const Target& target, const RunRequest& request) {
  const Session session(model_of(target));
  const NamedValues inputs = read_inputs(session, request.inputs);
  RunOptions options;
  if (request.timeout) options.timeout(std::chrono::duration<double>(*request.timeout));
  const std::vector<Value> outputs = session.run(inputs, {}, options);
  const std::vector<IoInfo> declared = session.outputs();
  // The statistics are of this run alone, and a comparison that fails leaves no files.
  const std::string stats = request.stats_file.empty() ? "" : stats_json(session.runtime());
  const std::string agreement =
      request.compare.empty()
          ? ""
          : compare_kernels(session, reference_for(target, request.compare), inputs, request.tolerance);

  PendingFiles files;
  for (size_t i = 0; i < outputs.size() && !request.output_folder.empty(); ++i) {
    std::optional<std::string> npy = to_npy(outputs[i]);
    const std::string name = fmt::format("output_{}.{}", i, npy ? "npy" : "pb");
    files.add(std::filesystem::path(request.output_folder) / name,
              npy ? std::move(*npy) : outputs[i].to_proto(declared[i].name));
  }
  if (!request.stats_file.empty()) files.add(request.stats_file, stats);
  files.commit();

  for (size_t i = 0; i < outputs.size(); ++i) print_summary(declared[i].name, outputs[i]);
  if (!agreement.empty()) fmt::print("{}\n", agreement);
}

}  // namespace keel::command

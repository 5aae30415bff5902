// keel test: runs test folders, and says which pass.
#include "error.hpp"
#include "target.hpp"
#include "test_folders.hpp"
#include "text/json.hpp"
#include "text/terminal.hpp"
#include "values/compare.hpp"
#include "values/inputs.hpp"

namespace keel::command {
namespace {

namespace fs = std::filesystem;

Tolerance tolerance_for(const fs::path& folder, const TestRequest& request) {
  const Tolerance stated = stated_tolerance(folder);
  return {request.rtol.value_or(stated.rtol), request.atol.value_or(stated.atol), request.max_relative_error};
}

struct Result {
  std::string_view status = "PASS";
  std::string_view stage;  // of a failure: "data", "load", "run" or "compare"
  std::string message;
};

class FolderTest {
 public:
  FolderTest(const fs::path& folder, const TestRequest& request) : folder_(folder), request_(request) {}

  Result run(const Options& options) {
    try {
      const std::vector<fs::path> sets = data_sets(folder_);
      if (sets.empty()) fail("there is no test_data_set_0 folder");
      const Tolerance tolerance = tolerance_for(folder_, request_);
      stage_ = "load";
      const Session session(model_in(folder_).string(), options);
      for (const fs::path& set : sets) check(session, set, tolerance);
      return {};
    } catch (const Error& error) {
      return {error.code() == KEEL_UNSUPPORTED ? "UNSUPPORTED" : "FAIL", stage_, place_ + error.what()};
    } catch (const std::exception& error) {
      return {"FAIL", stage_, place_ + error.what()};
    }
  }

 private:
  void check(const Session& session, const fs::path& set, const Tolerance& tolerance) {
    place_ = set.filename().string() + ": ";
    stage_ = "data";
    const NamedValues inputs = read_numbered(set, "input", all_inputs(session));
    stage_ = "run";
    const std::vector<Value> outputs = session.run(inputs);
    stage_ = "data";
    std::vector<IoInfo> declared = session.outputs();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (declared[i].kind == KEEL_TENSOR && declared[i].dtype == DType::kUndefined) {
        declared[i].kind = outputs[i].kind();
      }
    }
    const NamedValues expected = read_numbered(set, "output", declared);
    if (expected.size() != outputs.size()) {
      fail("the model has {}, but there are files for {}", counted(outputs.size(), "output"),
           expected.size());
    }
    stage_ = "compare";
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string found = difference(outputs[i], expected[i].second, tolerance);
      if (!found.empty()) fail("output '{}' {}", expected[i].first, found);
    }
  }

  const fs::path& folder_;
  const TestRequest& request_;
  std::string_view stage_ = "data";
  std::string place_;
};

// Flushed at once, so that the folder after the last line is the one to blame for a crash or a hang.
void print_result(const fs::path& folder, const Result& result, bool json, bool is_last) {
  if (json) {
    fmt::print(R"( {{"folder": {}, "status": "{}", "stage": "{}", "message": {}}}{})"
               "\n",
               json_string(folder.string()), result.status, result.stage, json_string(result.message),
               is_last ? "" : ",");
  } else {
    fmt::print("{} {}{}{}\n", result.status, escaped(folder.string()), result.message.empty() ? "" : ": ",
               escaped(result.message));
  }
  std::fflush(stdout);
}

}  // namespace

bool test(const Target& target, const TestRequest& request) {
  const Options options = options_of(target);
  std::vector<fs::path> tests;
  for (const std::string& folder : request.folders)
    std::ranges::copy(find_tests(folder), std::back_inserter(tests));
  // A provider that cannot start is one mistake, and not one per folder.
  const Runtime started(options);

  size_t passed = 0, unsupported = 0;
  if (request.json) fmt::print("{{\"results\": [\n");
  for (const fs::path& folder : tests) {
    const Result result = FolderTest(folder, request).run(options);
    passed += result.status == "PASS";
    unsupported += result.status == "UNSUPPORTED";
    print_result(folder, result, request.json, &folder == &tests.back());
  }
  const size_t failed = tests.size() - passed;
  if (request.json) {
    fmt::print("], \"passed\": {}, \"failed\": {}, \"unsupported\": {}}}\n", passed, failed, unsupported);
  } else {
    if (unsupported > 0) fmt::print("{} unsupported, counted as failed\n", unsupported);
    fmt::print("{} passed, {} failed\n", passed, failed);
  }
  return failed == 0;
}

}  // namespace keel::command

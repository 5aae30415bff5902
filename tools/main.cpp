// The command line of `keel`. CLI11 is slow to compile, so only this file sees it.
#include <keel/keel.h>

#include <CLI/CLI.hpp>
#include <cmath>

#include "commands.hpp"
#include "error.hpp"
#include "text/terminal.hpp"

namespace keel::command {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

// CLI11's own range check lets NaN through, and prints the largest double in full.
std::string check_amount(const std::string& text) {
  const double amount = std::strtod(text.c_str(), nullptr);
  return amount >= 0 && std::isfinite(amount) ? "" : "expected a number of 0 or more, not '" + text + "'";
}

// One value per occurrence, so that `-p sim model.onnx` leaves the model alone.
CLI::Option* add_repeated(CLI::App& app, const char* flags, const char* type,
                          std::vector<std::string>& values, const char* help) {
  return app.add_option(flags, values, help)->type_name(type)->allow_extra_args(false);
}

template <class T>
CLI::Option* add_amount(CLI::App& app, const char* flags, const char* type, T& amount, const char* help) {
  return app.add_option(flags, amount, help)->type_name(type)->check(check_amount);
}

template <class T>
CLI::Option* add_timeout(CLI::App& app, T& seconds, const char* help) {
  return app.add_option("--timeout", seconds, help)->type_name("S")->check([](const std::string& text) {
    const double time = std::strtod(text.c_str(), nullptr);
    return time > 0 && std::isfinite(time) ? "" : "must be above 0, and finite; leave it out for the default";
  });
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", std::string("keel ") + keel_version());
    app_.require_subcommand(0, 1);
    add_run();
    add_inspect();
    add_bench();
    add_test();
    add_plugins();
    add_check_plugin();
    add_serve();
  }

  int execute(int argc, char** argv) {
    try {
      app_.parse(argc, app_.ensure_utf8(argv));
    } catch (const CLI::Success& help_or_version) {
      return app_.exit(help_or_version);
    } catch (const CLI::ParseError& error) {
      const auto chosen = app_.get_subcommands();
      fail<UsageError>("{}; see 'keel {}--help'", error.what(),
                       chosen.empty() ? "" : chosen[0]->get_name() + " ");
    }
    if (!app_.get_subcommands().empty()) return status_;
    fmt::print(stderr, "{}", app_.help());
    return kWrongUsage;
  }

 private:
  CLI::App& add_command(const char* name, const char* help) {
    CLI::App& app = *app_.add_subcommand(name, help);
    const char* group = "Session";
    add_repeated(app, "-p,--provider", "PROVIDER", target_.providers,
                 "A name or a path, with options as in cuda:device=1; repeat it in priority order")
        ->group(group);
    add_amount(app, "--threads", "N", target_.threads, "Default: every processor that the process may use")
        ->group(group);
    add_repeated(app, "--plugin-path", "DIR", target_.plugin_paths, "Also look for plugins here")
        ->group(group);
    app.add_flag("--no-fallback", target_.no_fallback, "Fail on a node that the named providers refuse")
        ->group(group);
    app.add_flag("--no-fusion", target_.no_fusion, "Ask providers for one kernel per node")->group(group);
    return app;
  }

  CLI::App& add_model_command(const char* name, const char* help) {
    CLI::App& app = add_command(name, help);
    app.add_option("MODEL", target_.file, "An ONNX file, or a YAML deployment")->type_name("")->required();
    app.add_option("--model", target_.model, "Which of a deployment's models")->type_name("NAME");
    return app;
  }

  static void add_inputs(CLI::App& app, std::vector<std::string>& inputs) {
    add_repeated(app, "-i,--input", "NAME=FILE", inputs, "A .npy or .pb file; a lone input needs no name");
  }

  static void add_shapes(CLI::App& app, std::vector<std::string>& shapes) {
    add_repeated(app, "--shape", "NAME=1x3x224x224", shapes,
                 "An input's shape; free dimensions default to 1");
  }

  void add_run() {
    CLI::App& app = add_model_command("run", "Run a model once, and summarise its outputs");
    add_inputs(app, run_.inputs);
    app.add_option("-o,--output", run_.output_folder, "Write output_0.npy, output_1.npy... here")
        ->type_name("DIR");
    app.add_option("--stats", run_.stats_file, "Write allocator and transfer statistics as JSON")
        ->type_name("FILE");
    add_timeout(app, run_.timeout, "Fail if the run, without loading, lasts longer");
    auto* compare =
        app.add_option("--compare", run_.compare,
                       "Name the first kernel whose output departs from this provider's, such as cpu")
            ->type_name("PROVIDER");
    add_amount(app, "--tolerance", "X", run_.tolerance, "The relative error that --compare allows")
        ->needs(compare);
    app.callback([this] { run(target_, run_); });
  }

  void add_inspect() {
    CLI::App& app = add_model_command("inspect", "Show a model's providers, fusions, copies and memory");
    add_shapes(app, inspect_.shapes);
    app.add_flag("--json", inspect_.json, "Print the whole report as JSON");
    app.add_option("--dot", inspect_.dot_file, "Draw the partitions for Graphviz")->type_name("FILE");
    app.callback([this] { inspect(target_, inspect_); });
  }

  void add_bench() {
    CLI::App& app = add_model_command("bench", "Time a model, making up the inputs that are not given");
    add_inputs(app, bench_.inputs);
    add_shapes(app, bench_.shapes);
    add_amount(app, "--seconds", "S", bench_.seconds, "How long to time runs for")->capture_default_str();
    add_amount(app, "--warmup", "N", bench_.warmup, "Untimed runs; default: as many as fill a tenth of S");
    app.add_flag("--json", bench_.json, "Print the figures as JSON");
    app.add_option("--trace", bench_.trace_file, "Time each kernel, and write a Chrome trace")
        ->type_name("FILE");
    app.callback([this] { bench(target_, bench_); });
  }

  void add_test() {
    CLI::App& app = add_command("test", "Check models against folders in ONNX's test-data layout");
    app.add_option("DIR", test_.folders, "A test folder, or a folder of them")->type_name("")->required();
    app.add_option("--config", target_.file, "Take the session's options from a YAML deployment")
        ->type_name("FILE");
    auto* rtol =
        add_amount(app, "--rtol", "X", test_.rtol, "Relative tolerance; default: data.json's, or 1e-3");
    auto* atol =
        add_amount(app, "--atol", "X", test_.atol, "Absolute tolerance; default: data.json's, or 1e-7");
    add_amount(app, "--max-relative-error", "X", test_.max_relative_error,
               "Instead, limit the norm of the difference over the norm of the reference")
        ->excludes(rtol, atol);
    app.add_flag("--json", test_.json, "Print the results as JSON");
    app.callback([this] { status_ = test(target_, test_) ? 0 : kFailure; });
  }

  void add_check_plugin() {
    CLI::App& app = add_command("check-plugin", "Check that a plugin keeps the ABI's promises");
    app.add_option("FILE", check_.file, "The plugin")->type_name("")->required();
    add_repeated(app, "-O,--option", "KEY=VALUE", check_.options, "An option of its provider");
    add_repeated(app, "--cases", "FILE|DIR", check_.case_sources,
                 "More cases: a table, or ONNX test folders");
    add_repeated(app, "--check", "NAME", check_.checks, "Make only these checks")->delimiter(',');
    add_repeated(app, "--case", "PATTERN", check_.cases, "Run only these cases, such as 'Conv*'")
        ->delimiter(',');
    add_repeated(app, "--type", "PATTERN", check_.types, "Run tables only for these types")->delimiter(',');
    add_amount(app, "--tolerance", "X", check_.tolerance, "Allow at least this relative error");
    add_amount(app, "-j,--jobs", "N", check_.jobs,
               "Child processes at once; default: the processors, up to 8");
    add_timeout(app, check_.timeout, "When one check of one case counts as hung")->capture_default_str();
    app.add_flag("--all", check_.show_all, "Show every finding, and not five for each check");
    app.add_option("--junit", check_.junit_file, "Write the report as JUnit XML")->type_name("FILE");
    app.callback([this] { status_ = check_plugin(target_, check_) ? 0 : kFailure; });
  }

  void add_plugins() {
    CLI::App& app = add_command("plugins", "List plugins, with their devices and operators");
    app.add_option("CONFIG", target_.file, "A YAML deployment, for its plugin_paths")->type_name("");
    app.add_flag("--json", plugins_json_, "Print the list as JSON");
    app.callback([this] { list_plugins(target_, plugins_json_); });
  }

  void add_serve() {
    CLI::App& app = add_command("serve", "Serve a deployment over HTTP, with the Open Inference Protocol");
    app.add_option("CONFIG", target_.file, "A YAML deployment")->type_name("")->required();
    app.add_option("--host", serve_.host, "Where to listen; default: the file's, or 127.0.0.1")
        ->type_name("H");
    app.add_option("--port", serve_.port, "Default: the file's, or 8000; 0 takes any that is free")
        ->type_name("N")
        ->check(CLI::Range(0, 65535).description(""));
    app.add_flag("--check", serve_.check, "Load and warm up every model, and exit");
    app.callback([this] { serve(target_, serve_); });
  }

  CLI::App app_{"Keel runs ONNX models.", "keel"};
  Target target_;
  RunRequest run_;
  InspectRequest inspect_;
  BenchRequest bench_;
  TestRequest test_;
  CheckRequest check_;
  ServeRequest serve_;
  bool plugins_json_ = false;
  int status_ = 0;
};

int exit_status(int argc, char** argv) {
  try {
    const int status = CommandLine().execute(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail("cannot write to standard output");
    return status;
  } catch (const UsageError& error) {
    tell(error.what());
    return kWrongUsage;
  } catch (const std::bad_alloc&) {
    tell("out of memory");
  } catch (const std::exception& error) {
    tell(error.what());
  }
  return kFailure;
}

}  // namespace
}  // namespace keel::command

int main(int argc, char** argv) { return keel::command::exit_status(argc, argv); }

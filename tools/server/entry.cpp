// The server's life: it loads, listens, reloads on SIGHUP, and ends on SIGTERM or SIGINT.
#include <sys/resource.h>

#include <csignal>

#include "error.hpp"
#include "server/http/server.hpp"
#include "server/service.hpp"
#include "target.hpp"
#include "text/terminal.hpp"

namespace keel::server {
namespace {

using command::tell;

// Blocks them in this thread and in those that it goes on to start, so that they wait for sigwait.
sigset_t block(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : signals) sigaddset(&set, number);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return set;
}

// The usual soft limit of 1024 is less than max_connections.
void allow_many_files() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

using Address = std::pair<std::string, int>;

Address address_of(const Service& service, const command::ServeRequest& request) {
  return {request.host.value_or(service.settings().host), request.port.value_or(service.settings().port)};
}

void check(const command::Target& target) {
  Metrics metrics;
  const Service service(target, metrics);
  for (const Model& model : service.models()) fmt::print("{}\n", command::escaped(model.summary()));
}

void serve(const command::Target& target, const command::ServeRequest& request) {
  const sigset_t signals = block({SIGHUP, SIGINT, SIGTERM});
  block({SIGPIPE});  // a closed log must not end the server
  allow_many_files();
  Metrics metrics;
  const auto load = [&] {
    auto service = std::make_unique<Service>(target, metrics);
    for (const Model& model : service->models()) tell("loaded " + model.summary());
    return service;
  };
  auto first = load();
  const Address address = address_of(*first, request);
  HttpServer server(address.first, address.second, std::move(first));
  tell("listening on http://" + server.address());

  for (int signal = 0; sigwait(&signals, &signal) == 0 && signal == SIGHUP;) {
    try {
      auto next = load();
      if (address_of(*next, request) != address) tell("note: a new host or port takes a restart");
      server.replace(std::move(next));
      metrics.reloaded(true);
      tell("reloaded " + target.file);
    } catch (const std::exception& error) {
      metrics.reloaded(false);
      tell(fmt::format("not reloaded, so the old deployment goes on: {}", error.what()));
    }
  }
  tell("stopping, once the accepted requests are answered");
}

}  // namespace
}  // namespace keel::server

// The module's one export. It is built and shipped with the command, so C++ types and exceptions may cross.
extern "C" KEEL_EXPORT void keel_serve(const keel::command::Target& target,
                                       const keel::command::ServeRequest& request) {
  keel::command::require_deployment(target);
  request.check ? keel::server::check(target) : keel::server::serve(target, request);
}

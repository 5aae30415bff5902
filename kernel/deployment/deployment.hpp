// What a YAML file says: models, and the options of their sessions. docs/deployment.md describes the file.
#pragma once

#include <keel/serving.h>

#include <chrono>

#include "providers/options.hpp"

namespace keel::host {

// All paths are absolute.
struct Deployment {
  struct Batching {
    int64_t max_size = 0;  // no batching
    std::chrono::nanoseconds max_delay{0};
  };

  struct Model {
    std::string place;
    std::string name;
    std::string path;
    keel_options options;
    int workers = 0;
    Batching batching;
  };

  struct Server {
    std::string host = "127.0.0.1";
    int port = 8000;
    keel_server_limits limits{.size = sizeof(keel_server_limits),
                              .max_body_size = 64 << 20,
                              .max_json_depth = 32,
                              .max_queue_length = 1024,
                              .max_connections = 4096,
                              .request_timeout_ns = 30'000'000'000,
                              .idle_timeout_ns = 120'000'000'000};
  };

  keel_options options;
  std::vector<Model> models;
  Server server;
};

Deployment load_deployment(const std::string& file);

}  // namespace keel::host

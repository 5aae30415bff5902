// What passes between HTTP and the models. It is plain data, so that only http/*.cpp see Beast and Asio.
#pragma once

#include <keel/serving.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>

namespace keel::server {

using Clock = std::chrono::steady_clock;

// The header that says how much of a body is JSON, when binary tensors follow.
inline constexpr char kJsonSizeHeader[] = "Inference-Header-Content-Length";

struct Request {
  std::string method;  // HEAD arrives as GET
  std::string target;
  std::optional<std::string> json_size;
  std::string body;
  Clock::time_point arrival;  // of its first byte
  Clock::time_point deadline;
};

struct Response {
  int status = 200;
  std::string body;
  const char* content_type = "application/json";
  std::optional<size_t> json_size;
  const char* allowed_methods = nullptr;
};

// Any thread may call it, once.
using Reply = std::function<void(Response)>;

// Any number of threads may call these.
class Handler {
 public:
  virtual ~Handler() = default;

  virtual const keel_server_limits& limits() const = 0;
  // Waits for no model, and sees that `reply` is called soon after the request's deadline at the latest.
  virtual void handle(Request request, Reply reply) = 0;
  // Must follow handle(), whose request may wait until then. One call serves for any number of requests.
  virtual void wake_workers() = 0;
  // The answer to a request that could not be received. Its target may be empty.
  virtual Response refuse(const Request& request, int status, std::string_view reason) = 0;
  // Few requests will follow, since the server stops or has another handler.
  virtual void wind_down() = 0;
};

}  // namespace keel::server

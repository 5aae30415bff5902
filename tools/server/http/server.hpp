// An HTTP/1.1 server. No thread ever waits for a client.
#pragma once

#include <memory>

#include "server/http/exchange.hpp"

namespace keel::server {

class HttpServer {
 public:
  // Listens, and answers on threads of its own.
  HttpServer(const std::string& host, int port, std::unique_ptr<Handler> handler);
  // Stops listening, and waits until every request that has begun to arrive is answered.
  ~HttpServer();

  // "127.0.0.1:8000", with the port that was really taken.
  std::string address() const;

  // For requests from now on. The old handler is destroyed once it has answered its own.
  void replace(std::unique_ptr<Handler> handler);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace keel::server

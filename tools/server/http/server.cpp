#include "server/http/server.hpp"

#include <deque>

#include "error.hpp"
#include "server/http/connection.hpp"
#include "text/terminal.hpp"

namespace keel::server {
namespace {

// A loop moves tens of thousands of requests a second, and the other processors are the models'.
constexpr int kProcessorsPerLoop = 4;
constexpr int kMostLoops = 8;
constexpr std::chrono::milliseconds kAcceptRetry{50};

void run(Loop& loop) {
  for (;;) {
    try {
      loop.context.run();
      return;
    } catch (const std::exception& error) {
      command::tell(fmt::format("a connection failed: {}", error.what()));
    }
  }
}

}  // namespace

class HttpServer::Listener {
 public:
  Listener(const std::string& host, int port, std::unique_ptr<Handler> handler)
      : loops_(std::clamp(keel_usable_processors() / kProcessorsPerLoop, 1, kMostLoops)),
        site_(2 * static_cast<int>(loops_.size())),
        acceptor_(loops_[0].context),
        retry_(loops_[0].context) {
    try {
      using Resolver = asio::ip::basic_resolver<asio::ip::tcp, Executor>;
      const auto found = Resolver(loops_[0].context).resolve(host, std::to_string(port), Resolver::passive);
      acceptor_ = Acceptor(loops_[0].context, found.begin()->endpoint());
      acceptor_.non_blocking(true);
      endpoint_ = acceptor_.local_endpoint();
    } catch (const boost::system::system_error& error) {
      command::fail("cannot listen on port {} of {}: {}", port, host, error.code().message());
    }
    site_.set_handler(std::move(handler));
    await_clients();
    for (Loop& loop : loops_) loop.thread = std::jthread(run, std::ref(loop));
  }

  ~Listener() {
    site_.stopping = true;
    site_.handler()->wind_down();
    asio::post(loops_[0].context, [this] { stop(); });
    for (Loop& loop : loops_) loop.thread.join();
    site_.set_handler(nullptr);
    site_.helpers.join();
  }

  std::string address() const {
    const std::string host = endpoint_.address().to_string();
    return fmt::format("{}:{}", endpoint_.address().is_v6() ? "[" + host + "]" : host, endpoint_.port());
  }

  Site& site() { return site_; }

 private:
  using Acceptor = asio::basic_socket_acceptor<asio::ip::tcp, Executor>;

  void await_clients() {
    const auto again = [this](ErrorCode) {
      if (acceptor_.is_open()) await_clients();
    };
    if (accept_waiting()) return acceptor_.async_wait(Acceptor::wait_read, again);
    // Probably out of file descriptors. The client still waits, so to ask again at once would spin.
    retry_.expires_after(kAcceptRetry);
    retry_.async_wait(again);
  }

  // Takes every client that the system has let in. False if one could not be taken.
  bool accept_waiting() {
    for (;;) {
      Loop& loop = loops_[accepted_ % loops_.size()];
      ErrorCode error;
      Socket socket = acceptor_.accept(loop.context, error);
      if (error) return error == asio::error::would_block;
      ++accepted_;
      asio::post(loop.context, [connection = std::make_shared<Connection>(std::move(socket), site_, loop)] {
        connection->start();
      });
    }
  }

  // Each loop then ends with its last connection.
  void stop() {
    accept_waiting();
    ErrorCode ignored;
    std::ignore = acceptor_.close(ignored);
    for (Loop& loop : loops_) {
      asio::post(loop.context, [&loop] {
        for (Connection* connection : loop.connections) connection->wind_down();
        loop.open.reset();
      });
    }
  }

  std::deque<Loop> loops_;
  Site site_;
  Acceptor acceptor_;
  Timer retry_;
  asio::ip::tcp::endpoint endpoint_;
  size_t accepted_ = 0;
};

HttpServer::HttpServer(const std::string& host, int port, std::unique_ptr<Handler> handler)
    : listener_(std::make_unique<Listener>(host, port, std::move(handler))) {}

HttpServer::~HttpServer() = default;

std::string HttpServer::address() const { return listener_->address(); }

void HttpServer::replace(std::unique_ptr<Handler> handler) {
  listener_->site().set_handler(std::move(handler));
}

}  // namespace keel::server

// One client's connection. Only server.cpp includes this, so that Beast and Asio are compiled once.
#pragma once

#include <fmt/format.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <mutex>
#include <thread>
#include <unordered_set>

#include "server/http/exchange.hpp"

namespace keel::server {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<asio::ip::tcp, Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;
using ErrorCode = boost::system::error_code;

// What all connections share.
class Site {
 public:
  explicit Site(int helper_count) : helpers(helper_count) {}

  std::shared_ptr<Handler> handler() const {
    const std::lock_guard lock(mutex_);
    return handler_;
  }

  void set_handler(std::unique_ptr<Handler> handler) {
    // Destroying a handler waits for its threads, which neither they nor a loop can do.
    const auto retire = [this](Handler* old) { asio::post(helpers, [old] { delete old; }); };
    std::shared_ptr<Handler> other(handler.release(), retire);
    const std::lock_guard lock(mutex_);
    handler_.swap(other);
    if (other) other->wind_down();
  }

  // For work that would hold up a loop's other connections.
  asio::thread_pool helpers;
  std::atomic<int64_t> connection_count = 0;
  std::atomic<bool> stopping = false;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<Handler> handler_;
};

class Connection;

// A thread, and the connections that only it touches.
struct Loop {
  // Once every socket that is ready has been read. To wake a worker for each request took a sixth of a busy
  // loop's time.
  void wake_workers_soon(std::shared_ptr<Handler> handler) {
    if (std::exchange(to_wake, handler.get()) == handler.get()) return;
    asio::post(context, [this, handler = std::move(handler)] {
      to_wake = nullptr;
      handler->wake_workers();
    });
  }

  const Handler* to_wake = nullptr;
  asio::io_context context{1};
  asio::executor_work_guard<Executor> open{context.get_executor()};
  std::unordered_set<Connection*> connections;
  std::jthread thread;
};

// Reads a request, waits for its answer, writes that, and starts over. Each stage but the wait has a
// deadline.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, Site& site, Loop& loop)
      : socket_(std::move(socket)), timer_(socket_.get_executor()), site_(site), loop_(loop) {}

  void start() {
    loop_.connections.insert(this);
    const int64_t count = ++site_.connection_count;
    ErrorCode ignored;
    std::ignore = socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
    timer_.expires_at(Clock::time_point::max());
    const int64_t limit = site_.handler()->limits().max_connections;
    if (count <= limit) return await_request();
    begin_request();
    refuse(503, fmt::format("there are more than {} connections (max_connections)", limit));
  }

  // The server is stopping.
  void wind_down() {
    if (stage_ == Stage::kIdle) set_deadline(Clock::now() + kGrace);
  }

 private:
  enum class Stage { kIdle, kReading, kHandling, kWriting, kLingering, kClosed };

  static constexpr size_t kMaxHeaderSize = 32 << 10;
  static constexpr size_t kSmallRead = 4 << 10;
  static constexpr size_t kLargeRead = 256 << 10;
  // JSON of this size takes about 0.3 ms to parse.
  static constexpr size_t kLargeBody = 32 << 10;
  // When the server stops, a request may already be on its way over an idle connection.
  static constexpr std::chrono::milliseconds kGrace{250};
  static constexpr std::chrono::seconds kLinger{2};

  void await_request() {
    if (buffer_.size() > 0) return received();
    if (buffer_.capacity() > kMaxHeaderSize) buffer_.shrink_to_fit();
    stage_ = Stage::kIdle;
    const std::chrono::nanoseconds idle(site_.handler()->limits().idle_timeout_ns);
    set_deadline(Clock::now() + (site_.stopping ? kGrace : idle));
    read(kSmallRead);
  }

  // The request keeps one handler, and so one deployment and its limits, from its first byte on.
  void begin_request() {
    stage_ = Stage::kReading;
    handler_ = site_.handler();
    timeout_ = std::chrono::nanoseconds(handler_->limits().request_timeout_ns);
    request_ = {.arrival = Clock::now()};
    request_.deadline = request_.arrival + timeout_;
    set_deadline(request_.deadline);
    parser_.emplace();
    parser_->header_limit(kMaxHeaderSize);
    parser_->body_limit(handler_->limits().max_body_size);
  }

  void read(size_t most) {
    socket_.async_read_some(buffer_.prepare(most), [self = shared_from_this()](ErrorCode error, size_t size) {
      // A deadline has passed meanwhile, and the connection has moved on.
      if (error == asio::error::operation_aborted || self->stage_ == Stage::kWriting) return;
      if (error == asio::error::eof && self->stage_ == Stage::kReading) {
        return self->refuse(400, "the request ended before it was complete");
      }
      if (error || self->stage_ == Stage::kClosed) return self->close();
      if (self->stage_ == Stage::kLingering) return self->read(kLargeRead);
      self->buffer_.commit(size);
      self->received();
    });
  }

  void received() {
    if (stage_ != Stage::kReading) begin_request();
    try {
      parse();
    } catch (const std::bad_alloc&) {
      refuse(503, "out of memory");
    }
  }

  void parse() {
    const bool had_header = parser_->is_header_done();
    ErrorCode error;
    while (buffer_.size() > 0 && !parser_->is_done() && !error)
      buffer_.consume(parser_->put(buffer_.data(), error));
    const auto& message = parser_->get();
    if (!had_header) request_.target = message.target();
    const bool is_short = !error || error == http::error::need_more;
    if (error == http::error::body_limit) {
      refuse(413, fmt::format("the body is over {} bytes (max_body_size)", handler_->limits().max_body_size));
    } else if (error == http::error::header_limit || (error && is_short && buffer_.size() > kMaxHeaderSize)) {
      refuse(413, fmt::format("the header is over {} bytes", kMaxHeaderSize));
    } else if (!is_short) {
      refuse(400, "not valid HTTP: " + error.message());
    } else if (parser_->is_done()) {
      dispatch();
    } else if (!parser_->is_header_done()) {
      read(kSmallRead);
    } else if (!had_header && boost::beast::iequals(message[http::field::expect], "100-continue")) {
      invite_body();
    } else {
      read(std::min<uint64_t>(parser_->content_length_remaining().value_or(kLargeRead), kLargeRead));
    }
  }

  void invite_body() {
    response_ = {http::status::continue_, parser_->get().version()};
    write();
  }

  void dispatch() {
    auto& message = parser_->get();
    const std::string_view encoding = message[http::field::content_encoding];
    if (!encoding.empty() && encoding != "identity") {
      return refuse(400, "compressed bodies are not accepted; send the request without Content-Encoding");
    }
    stage_ = Stage::kHandling;
    set_deadline(Clock::time_point::max());
    request_.method = message.method() == http::verb::head ? "GET" : std::string(message.method_string());
    if (const auto size = message.find(kJsonSizeHeader); size != message.end())
      request_.json_size = size->value();
    request_.body = std::move(message.body());
    if (request_.body.size() < kLargeBody) return loop_.wake_workers_soon(handle());
    asio::post(site_.helpers, [self = shared_from_this()] { self->handle()->wake_workers(); });
  }

  std::shared_ptr<Handler> handle() {
    std::shared_ptr<Handler> handler = handler_;  // on a helper, the answer may overtake the return
    handler->handle(std::move(request_), [self = shared_from_this()](Response response) {
      asio::post(self->loop_.context, [self, response = std::move(response)]() mutable {
        self->respond(std::move(response), true);
      });
    });
    return handler;
  }

  void refuse(int status, std::string_view reason) {
    respond(handler_->refuse(request_, status, reason), false);
  }

  void respond(Response response, bool may_go_on) {
    handler_.reset();
    const auto& asked = parser_->get();
    response_ = {static_cast<http::status>(response.status), asked.version(), std::move(response.body)};
    response_.set(http::field::content_type, response.content_type);
    if (response.json_size) response_.set(kJsonSizeHeader, std::to_string(*response.json_size));
    if (response.allowed_methods) response_.set(http::field::allow, response.allowed_methods);
    response_.keep_alive(may_go_on && asked.keep_alive() && !site_.stopping);
    response_.content_length(response_.body().size());
    if (asked.method() == http::verb::head) response_.body().clear();
    parser_.reset();
    set_deadline(Clock::now() + std::max<Clock::duration>(timeout_, kLinger));
    write();
  }

  void write() {
    stage_ = Stage::kWriting;
    http::async_write(socket_, response_, [self = shared_from_this()](ErrorCode error, size_t) {
      if (error || self->stage_ == Stage::kClosed) return self->close();
      self->written();
    });
  }

  void written() {
    if (response_.result() == http::status::continue_) {
      stage_ = Stage::kReading;
      return read(kLargeRead);
    }
    std::string().swap(response_.body());
    if (response_.keep_alive()) return await_request();
    // To close with bytes unread would reset the connection, and the client might lose the answer.
    stage_ = Stage::kLingering;
    ErrorCode ignored;
    std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
    set_deadline(Clock::now() + kLinger);
    read(kSmallRead);
  }

  // The timer is set again only when it would be late, so most requests never touch it.
  void set_deadline(Clock::time_point deadline) {
    deadline_ = deadline;
    if (deadline < timer_.expiry()) arm();
  }

  void arm() {
    timer_.expires_at(deadline_);
    timer_.async_wait([self = shared_from_this()](ErrorCode error) {
      if (!error && self->stage_ != Stage::kClosed) self->check_deadline();
    });
  }

  void check_deadline() {
    if (Clock::now() >= deadline_) {
      if (stage_ != Stage::kReading) return close();
      ErrorCode ignored;
      std::ignore = socket_.cancel(ignored);
      refuse(503, fmt::format("the request did not arrive within {:g} s (request_timeout)",
                              std::chrono::duration<double>(timeout_).count()));
    }
    arm();
  }

  void close() {
    if (std::exchange(stage_, Stage::kClosed) == Stage::kClosed) return;
    ErrorCode ignored;
    std::ignore = socket_.close(ignored);
    timer_.cancel();
    handler_.reset();
    loop_.connections.erase(this);
    --site_.connection_count;
  }

  Socket socket_;
  Timer timer_;  // pending until close(), which keeps the loop running while a model has the request
  Site& site_;
  Loop& loop_;
  Stage stage_ = Stage::kIdle;
  Clock::time_point deadline_;
  Clock::duration timeout_{};
  boost::beast::flat_buffer buffer_;
  std::optional<http::request_parser<http::string_body>> parser_;
  std::shared_ptr<Handler> handler_;
  Request request_;
  http::response<http::string_body> response_;
};

}  // namespace keel::server

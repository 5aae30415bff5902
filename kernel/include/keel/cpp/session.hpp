// Sessions and IoBinding. Include keel/keel.hpp.
#pragma once

#include <chrono>
#include <cmath>
#include <keel/cpp/runtime.hpp>
#include <optional>

namespace keel {

// An input or output, as the file declares it.
struct IoInfo {
  std::string name;
  std::string description;  // "float32[batch,3,224,224]"
  keel_kind kind;
  DType dtype;                 // of a tensor's elements
  std::optional<Shape> shape;  // -1 where free
  std::vector<std::string> dim_names;
};

struct RunOptions : keel_run_options {
  RunOptions() : keel_run_options{} { size = sizeof(keel_run_options); }

  // Each run may last this long, which must be above 0. For no limit, set none.
  RunOptions& timeout(std::chrono::duration<double> limit) {
    if (!(limit.count() > 0))
      throw Error(KEEL_INVALID_ARGUMENT, "a timeout must be above 0; for no limit, leave it unset");
    constexpr double kLongest = 9e18;
    const double nanoseconds = limit.count() * 1e9;
    timeout_ns = nanoseconds >= kLongest ? INT64_MAX : nanoseconds >= 1 ? std::llround(nanoseconds) : 1;
    return *this;
  }
};

using NamedValues = std::vector<std::pair<std::string, Value>>;

class Session {
 public:
  explicit Session(const std::string& path, const Options& options = {})
      : Session(detail::make<keel_session>(keel_session_create, path.c_str(), options.raw())) {}
  explicit Session(const Deployment::Model& model) : Session(model.path, model.options) {}
  explicit Session(keel_session* owned) : raw_(owned, keel_session_release) {}
  static Session from_bytes(std::string_view bytes, const Options& options = {}) {
    return Session(detail::make<keel_session>(keel_session_create_from_bytes, bytes.data(), bytes.size(),
                                              options.raw()));
  }

  std::vector<IoInfo> inputs() const { return list(KEEL_INPUT); }
  std::vector<IoInfo> optional_inputs() const { return list(KEEL_OPTIONAL_INPUT); }
  std::vector<IoInfo> outputs() const { return list(KEEL_OUTPUT); }
  const keel_metadata& metadata() const { return *keel_session_metadata(raw()); }
  Runtime runtime() const { return Runtime(detail::make<keel_runtime>(keel_session_runtime, raw())); }
  Allocator allocator(const std::string& name) const { return runtime().allocator(name); }

  // Returns the named outputs, or all of them, in host memory. Any number of threads may call.
  std::vector<Value> run(const NamedValues& inputs, const std::vector<std::string>& outputs = {},
                         const RunOptions& options = {}) const {
    const size_t count = outputs.empty() ? keel_session_io_count(raw(), KEEL_OUTPUT) : outputs.size();
    std::vector<const char*> names;
    std::vector<keel_value*> values(inputs.size() + count);
    std::vector<Value> results(count);
    names.reserve(inputs.size() + outputs.size());
    for (const auto& [name, value] : inputs) {
      values[names.size()] = value.raw();
      names.push_back(name.c_str());
    }
    for (const std::string& name : outputs) names.push_back(name.c_str());
    detail::check(keel_session_run(raw(), &options, names.data(), values.data(), inputs.size(),
                                   outputs.empty() ? nullptr : names.data() + inputs.size(),
                                   values.data() + inputs.size(), count));
    for (size_t i = 0; i < count; ++i) results[i] = Value::adopt(values[inputs.size() + i]);
    return results;
  }

  keel_session* raw() const { return raw_.get(); }

 private:
  std::vector<IoInfo> list(keel_role role) const {
    std::vector<IoInfo> all;
    while (const keel_io* io = keel_session_io(raw(), role, all.size())) {
      const DType dtype =
          io->type->kind == KEEL_TENSOR ? static_cast<DType>(io->type->dtype) : DType::kUndefined;
      IoInfo& info = all.emplace_back(IoInfo{io->name, io->description, io->type->kind, dtype, {}, {}});
      if (io->rank < 0) continue;
      info.shape = Shape(io->dims, io->dims + io->rank);
      info.dim_names.assign(io->dim_names, io->dim_names + io->rank);
    }
    return all;
  }

  std::shared_ptr<keel_session> raw_;
};

// Inputs and outputs that stay bound from run to run, in any space. For one thread at a time.
class IoBinding {
 public:
  explicit IoBinding(const Session& session)
      : raw_(detail::make<keel_binding>(keel_binding_create, session.raw()), keel_binding_release) {}

  void bind_input(const std::string& name, const Value& value) {
    detail::check(keel_binding_bind_input(raw(), name.c_str(), value.raw()));
  }
  void bind_output(const std::string& name, const Value& value) {
    detail::check(keel_binding_bind_output(raw(), name.c_str(), value.raw()));
  }
  // Each run leaves a new value there.
  void bind_output(const std::string& name, const Space& space) {
    detail::check(keel_binding_bind_output_to_space(raw(), name.c_str(), space.raw()));
  }
  void clear_inputs() { detail::check(keel_binding_clear(raw(), KEEL_INPUT)); }
  void clear_outputs() { detail::check(keel_binding_clear(raw(), KEEL_OUTPUT)); }

  // In binding order.
  NamedValues inputs() const { return list(KEEL_INPUT); }
  NamedValues outputs() const { return list(KEEL_OUTPUT); }
  Value output(size_t index) const { return Value::share(keel_binding_value(raw(), KEEL_OUTPUT, index)); }

  // `stream` is the device's own handle, and must outlive its use.
  void set_stream(const Space& space, void* stream) {
    detail::check(keel_binding_set_stream(raw(), space.raw(), stream));
  }
  void set_stream(const Stream& stream) {
    set_stream(stream.space(), stream.raw());
    stream_ = stream;
  }
  void clear_stream() { detail::check(keel_binding_clear_stream(raw())); }

  void run(const RunOptions& options = {}) { detail::check(keel_binding_run(raw(), &options)); }
  void synchronize() { detail::check(keel_binding_synchronize(raw())); }

  keel_binding* raw() const { return raw_.get(); }

 private:
  NamedValues list(keel_role role) const {
    NamedValues all;
    while (const char* name = keel_binding_name(raw(), role, all.size())) {
      all.emplace_back(name, Value::share(keel_binding_value(raw(), role, all.size())));
    }
    return all;
  }

  std::optional<Stream> stream_;  // outlives the binding, which waits for it
  std::unique_ptr<keel_binding, void (*)(keel_binding*)> raw_;
};

}  // namespace keel

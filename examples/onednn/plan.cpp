#include "plan.hpp"

#include <oneapi/dnnl/dnnl_threadpool.hpp>

static_assert(DNNL_CPU_RUNTIME == DNNL_RUNTIME_THREADPOOL, "this needs oneDNN's threadpool build");

namespace onednn {
namespace {

// Lends oneDNN the host's threads, so that the session's `threads` holds and no second pool competes.
class Pool final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit Pool(sdk::Threads threads) : threads_(threads) {}

  int get_num_threads() const override { return threads_.count(); }
  bool get_in_parallel() const override { return in_parallel_; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}
  void parallel_for(int count, const std::function<void(int, int)>& body) override {
    const bool outer = std::exchange(in_parallel_, true);
    threads_.parallel_for(count, [&](int64_t task, int /*worker*/) { body(static_cast<int>(task), count); });
    in_parallel_ = outer;
  }

 private:
  sdk::Threads threads_;
  bool in_parallel_ = false;  // each run has a Pool, and only its thread and its tasks ask
};

}  // namespace

Desc plain(const Dims& dims) {
  const sdk::Dims strides = sdk::strides_of(dims);
  return {dims, dnnl::memory::data_type::f32, Dims(strides.begin(), strides.end())};
}

Desc channels_last(const Dims& dims) {
  using Tag = dnnl::memory::format_tag;
  constexpr Tag kByRank[] = {Tag::nwc, Tag::nhwc, Tag::ndhwc};
  if (dims.size() < 3 || dims.size() > 5) return plain(dims);
  return {dims, dnnl::memory::data_type::f32, kByRank[dims.size() - 3]};
}

void describe_for(sdk::Threads threads) { dnnl_threadpool_interop_set_max_concurrency(threads.count()); }

dnnl::primitive_attr Plan::attributes(const dnnl::post_ops& tail) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_post_ops(tail);
  return attributes;
}

Array Plan::add(const Desc& desc, Buffer buffer) {
  buffer.bytes = sdk::round_up(desc.get_size(), KEEL_ALIGNMENT);
  buffer.first_step = buffer.last_step = steps_.size();
  buffers_.push_back(buffer);
  return {desc, buffers_.size() - 1};
}

void Plan::add_step(const dnnl::primitive_desc_base& primitive, std::map<int, Array> arguments) {
  if (const Desc scratch = primitive.scratchpad_desc(); scratch.get_size() > 0)
    arguments[DNNL_ARG_SCRATCHPAD] = temporary(scratch);
  for (const auto& [role, array] : arguments) buffers_[array.buffer].last_step = steps_.size();
  steps_.push_back({dnnl::primitive(primitive.get()), std::move(arguments)});
}

Array Plan::append(const dnnl::primitive_desc_base& primitive, std::map<int, Array> arguments) {
  Array result = arguments[DNNL_ARG_DST] = temporary(primitive.dst_desc(0));
  add_step(primitive, std::move(arguments));
  return result;
}

void Plan::copy(const Array& from, const Array& to) {
  add_step(dnnl::reorder::primitive_desc(engine_, from.desc, engine_, to.desc, attributes()),
           {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
}

Array Plan::convert(const Array& array, const Desc& desc) {
  if (array.desc == desc) return array;
  Array converted = temporary(desc);
  copy(array, converted);
  return converted;
}

// Each takes the first gap among those that are still needed.
size_t Plan::place_temporaries() {
  size_t total = 0;
  std::map<size_t, const Buffer*> live;
  for (Buffer& buffer : buffers_) {
    if (buffer.kind != Buffer::kWorkspace || buffer.bytes == 0) continue;
    std::erase_if(live, [&](const auto& other) { return other.second->last_step < buffer.first_step; });
    for (const auto& [offset, other] : live) {
      if (buffer.place + buffer.bytes <= offset) break;
      buffer.place = offset + other->bytes;
    }
    live[buffer.place] = &buffer;
    total = std::max(total, buffer.place + buffer.bytes);
  }
  return total;
}

void Plan::run(const sdk::Frame* frame, char* workspace) const {
  const auto address = [&](const Buffer& buffer) -> void* {
    if (buffer.kind == Buffer::kInput) return frame->input(buffer.place).data();
    if (buffer.kind == Buffer::kOutput) return frame->output(buffer.place).data();
    return buffer.kind == Buffer::kWorkspace ? workspace + buffer.place : const_cast<void*>(buffer.data);
  };
  Pool pool(threads_);
  const dnnl::stream stream = dnnl::threadpool_interop::make_stream(engine_, &pool);
  for (const Step& step : steps_) {
    if (frame) frame->check_cancelled();
    std::unordered_map<int, dnnl::memory> arguments;
    for (const auto& [role, array] : step.arguments)
      arguments.try_emplace(role, array.desc, engine_, address(buffers_[array.buffer]));
    step.primitive.execute(stream, arguments);
  }
}

}  // namespace onednn

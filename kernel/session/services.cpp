// The tables that plugins call: keel_host and keel_native_ops.
#include <cstdio>

#include "graph/view.hpp"
#include "partition/packing.hpp"
#include "providers/thread_pool.hpp"
#include "session/native_op.hpp"

namespace keel::host {
namespace {

Context& context_of(const keel_frame* frame) { return *Lane::of(frame).owner; }
Runtime& runtime_of(const keel_host* host) { return Services::of(host).runtime(); }

// Warnings always show; KEEL_LOG=info or debug shows more.
void log(const keel_host* host, int32_t level, const char* message) {
  static const int32_t least = [] {
    const char* setting = std::getenv("KEEL_LOG");
    const std::string_view name = setting ? setting : "";
    return name == "debug" ? KEEL_LOG_DEBUG : name == "info" ? KEEL_LOG_INFO : KEEL_LOG_WARNING;
  }();
  if (level >= least) std::fprintf(stderr, "keel: %s: %s\n", Services::of(host).plugin().table.name, message);
}

// On the frame's context, or else on one of its own.
template <class Body>
keel_code run_op(const NativeOp& op, const keel_frame* frame, const Body& body) {
  return guard([&] { frame ? body(context_of(frame)) : with_context(op.runtime(), nullptr, body); });
}

keel_code invoke(const keel_op* op, const keel_frame* frame, const keel_tensor* const* inputs,
                 const keel_tensor* const* into, keel_value** outputs) {
  std::vector<ValueRef> results;
  const keel_code code = run_op(*op->op, frame, [&](Context& context) {
    results.resize(op->op->info().output_count);
    op->op->invoke(context, inputs, into, results);
    // The kernel may go on to queue work of its own.
    if (frame) Lane::of(frame).device->touch();
  });
  for (size_t i = 0; code == KEEL_OK && i < results.size(); ++i) outputs[i] = results[i].detach();
  return code;
}

constexpr keel_native_ops kNativeOps{
    .size = sizeof(keel_native_ops),
    .provider_name =
        [](const keel_host* host, size_t index) {
          const auto providers = runtime_of(host).providers();
          return index < providers.size() ? providers[index]->name().c_str() : nullptr;
        },
    .supports =
        [](const keel_host* host, const keel_op_desc* desc) {
          return guard([&] { NativeOp::require_support(runtime_of(host), read_table(desc)); });
        },
    .create =
        [](const keel_host* host, const keel_op_desc* desc, keel_op** op) {
          return guard([&] {
            *op = new keel_op{nullptr, std::make_shared<NativeOp>(runtime_of(host), read_table(desc))};
          });
        },
    .destroy = [](keel_op* op) { delete op; },
    .info = [](const keel_op* op) { return &op->op->info(); },
    .prepare =
        [](const keel_op* op, const keel_tensor* const* inputs, const keel_op_plan** plan) {
          return guard([&] { *plan = op->op->prepare(inputs).release(); });
        },
    .destroy_plan = [](const keel_op_plan* plan) { delete static_cast<const NativeOp::Staged*>(plan); },
    .run =
        [](const keel_op_plan* plan, const keel_frame* frame, const void* const* inputs, void* const* outputs,
           void* workspace) {
          const auto& staged = *static_cast<const NativeOp::Staged*>(plan);
          return run_op(*staged.op, frame, [&](Context& context) {
            staged.op->run(context, staged, inputs, outputs, static_cast<char*>(workspace));
          });
        },
    .invoke = invoke};

void add_value_services(keel_host& table) {
  table.retain = retain;
  table.release = release;
  table.view = [](const keel_value* value) { return &value->raw; };
  table.item_count = [](const keel_value* container) { return container->items.size(); };
  table.item = [](const keel_value* container, size_t index) {
    return index < container->items.size() ? container->items[index].get() : nullptr;
  };
  table.make_container = [](keel_kind kind, keel_value* const* items, size_t count, keel_value** made) {
    return guard([&] { *made = make_container(kind, share_all({items, count})).detach(); });
  };
}

void add_load_services(keel_host& table) {
  table.reserve = [](const keel_host* host, size_t bytes, void** memory) {
    return guard([&] { *memory = Services::of(host).allocator().reserve(bytes); });
  };
  table.unreserve = [](const keel_host* host, void* memory) { Services::of(host).unreserve(memory); };
  table.constant = [](const keel_graph* graph, const keel_edge* edge, keel_value** value) {
    return guard([&] {
      *value = static_cast<const GraphView*>(graph)->constant(given(edge, "the edge")->id).detach();
    });
  };
  table.add_value = [](keel_builder* builder, const char* name, keel_dtype dtype, uint32_t* edge) {
    return guard([&] { *edge = add_private_value(*builder, name, static_cast<DType>(dtype)); });
  };
  table.add_kernel = [](keel_builder* builder, const keel_kernel* kernel) {
    return guard([&] { add_kernel(*builder, *kernel); });
  };
  table.plan_memory = [](keel_shapes* shapes, size_t bytes) {
    void* memory = nullptr;
    guard([&] { memory = plan_memory(*shapes, bytes); });
    return memory;
  };
}

void add_run_services(keel_host& table) {
  table.allocate_output = [](const keel_frame* frame, uint32_t index, const int64_t* dims, int32_t rank) {
    return guard([&] { SegmentRun::allocate_output(*frame, index, dims_from(dims, rank)); });
  };
  table.set_output = [](const keel_frame* frame, uint32_t index, keel_value* value) {
    return guard([&] { SegmentRun::set_output(*frame, index, ValueRef::share(given(value, "the value"))); });
  };
  table.make_tensor = [](const keel_frame* frame, keel_dtype dtype, const int64_t* dims, int32_t rank,
                         keel_value** made) {
    return guard([&] {
      checked_bytes(static_cast<DType>(dtype), dims_from(dims, rank));
      *made = context_of(frame)
                  .make_tensor(frame->lane->space, static_cast<DType>(dtype), dims_from(dims, rank))
                  .detach();
    });
  };
  table.fetch = [](const keel_frame* frame, keel_value* value, const keel_space* space, keel_value** there) {
    return guard([&] {
      require(given(value, "the value")->is_tensor(), "expected a tensor, but got a ",
              name_of_kind(value->raw.kind));
      Context& context = context_of(frame);
      *there = ValueRef::share(&context.resident(*value, context.runtime().intern(space))).detach();
    });
  };
  table.scratch = [](const keel_frame* frame, size_t bytes) {
    void* memory = nullptr;
    guard([&] { memory = context_of(frame).scratch(bytes); });
    return memory;
  };
  table.cancelled = [](const keel_frame* frame) -> int { return context_of(frame).cancelled(); };
}

}  // namespace

keel_host host_services() {
  keel_host table{.size = sizeof table,
                  .abi_version = KEEL_ABI_VERSION,
                  .fail = set_last_error,
                  .last_error = last_error,
                  .log = log};
  table.get_extension = [](const keel_host*, const char* name) -> const void* {
    if (std::string_view(name) == KEEL_EXT_WEIGHTS) return &kWeightServices;
    return std::string_view(name) == KEEL_EXT_NATIVE_OPS ? &kNativeOps : nullptr;
  };
  table.parallel_for = [](const keel_host* host, int64_t count, keel_task_fn task, void* user) {
    return parallel_for(host->thread_count, count, task, user);
  };
  add_value_services(table);
  add_load_services(table);
  add_run_services(table);
  return table;
}

}  // namespace keel::host

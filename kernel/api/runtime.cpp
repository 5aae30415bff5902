// The C API: runtimes, with their allocators, copies, streams and native ops.
#include "session/growth.hpp"
#include "session/native_op.hpp"

using namespace keel;
using namespace keel::host;

struct keel_allocator {
  std::shared_ptr<Runtime> runtime;
  std::shared_ptr<Allocator> allocator;

  // Memory that idle runs keep must not be the reason that an allocation fails.
  template <class Allocate>
  auto with_room(const Allocate& allocate) const {
    return retry_after(allocate, [&] { runtime->reclaim(allocator->space()); });
  }
};

namespace {

Runtime& open(const keel_runtime* runtime) { return *given(runtime, "runtime")->runtime; }

const keel_streams& streams_of(const keel_runtime* runtime, const keel_space* space) {
  const Provider& owner = open(runtime).owner(intern(space));
  require(owner.streams() != nullptr, name_of(owner.space()), " has no streams");
  return *owner.streams();
}

}  // namespace

keel_code keel_runtime_create(const keel_options* options, keel_runtime** runtime) {
  return guard([&] {
    given(runtime, "runtime");
    *runtime = new keel_runtime{start_runtime(options)};
  });
}

void keel_runtime_release(keel_runtime* runtime) { delete runtime; }

const char* keel_runtime_provider(const keel_runtime* runtime, size_t index) {
  return runtime && index < open(runtime).providers().size()
             ? open(runtime).providers()[index]->name().c_str()
             : nullptr;
}

const char* keel_runtime_allocator_name(const keel_runtime* runtime, size_t index) {
  const char* name = nullptr;
  guard([&] {
    const auto allocators = open(runtime).allocators();
    if (index < allocators.size()) name = allocators[index]->name().c_str();
  });
  return name;
}

keel_code keel_runtime_allocator(keel_runtime* runtime, const char* name, keel_allocator** allocator) {
  return guard([&] {
    given(allocator, "allocator");
    const std::string wanted = lower_case(given(name, "name"));
    std::vector<std::string> names;
    for (const auto& candidate : open(runtime).allocators()) {
      // "sim" is the first of sim's devices that the session has.
      const std::string& own = names.emplace_back(lower_case(candidate->name()));
      if (own != wanted && !own.starts_with(wanted + ":") && !own.starts_with(wanted + "@")) continue;
      *allocator = new keel_allocator{runtime->runtime, candidate};
      return;
    }
    raise(KEEL_NOT_FOUND, {"there is no allocator '", name, "'", suggest(name, names)});
  });
}

void keel_allocator_release(keel_allocator* allocator) { delete allocator; }

const keel_space* keel_allocator_space(const keel_allocator* allocator) {
  return allocator ? allocator->allocator->space() : nullptr;
}

keel_code keel_allocator_allocate(keel_allocator* allocator, size_t bytes, void** memory) {
  return guard([&] {
    given(memory, "memory");
    *memory = given(allocator, "allocator")->with_room([&] { return allocator->allocator->allocate(bytes); });
  });
}

keel_code keel_allocator_free(keel_allocator* allocator, void* memory) {
  return guard([&] {
    Allocator& own = *given(allocator, "allocator")->allocator;
    require(!memory || own.free(memory), "the memory is not from ", own.name(),
            ", or has been freed already");
  });
}

keel_code keel_allocator_create_value(keel_allocator* allocator, keel_dtype dtype, const int64_t* dims,
                                      int32_t rank, keel_value** value) {
  return guard([&] {
    given(value, "value");
    const auto allocate = [&] {
      return allocate_tensor(allocator->allocator, static_cast<DType>(dtype), dims_from(dims, rank));
    };
    *value = given(allocator, "allocator")->with_room(allocate).detach();
  });
}

keel_code keel_allocator_get_stats(const keel_allocator* allocator, keel_stat_fn report, void* user) {
  return guard([&] {
    for (const auto& [key, value] : given(allocator, "allocator")->allocator->stats())
      given(report, "report")(user, key.c_str(), value);
  });
}

keel_code keel_allocator_reset_peak(keel_allocator* allocator) {
  return guard([&] { given(allocator, "allocator")->allocator->reset_peak(); });
}

keel_code keel_allocator_trim(keel_allocator* allocator) {
  return guard([&] { given(allocator, "allocator")->runtime->trim(*allocator->allocator); });
}

keel_code keel_runtime_copy(keel_runtime* runtime, const keel_value* from, keel_value* to, void* stream) {
  return guard([&] {
    from = &expose(*given(from, "from"));
    to = &expose(*given(to, "to"));
    const sdk::Tensor source = from->tensor(), target = to->tensor();
    require(from->is_tensor() && to->is_tensor() && source.dtype() != DType::kString,
            "only tensors of numbers can be copied");
    if (source.dtype() != target.dtype() || !sdk::same(source.dims(), target.dims())) {
      fail("cannot copy ", name_of(from->raw), " into ", name_of(to->raw));
    }
    const Address origin(source.data(), from->space());
    if (!stream)
      return with_context(open(runtime), nullptr,
                          [&](Context& context) { context.copy(*to, origin, source.bytes()); });

    const Space queue = to->space() == kHost ? from->space() : to->space();
    const Route& route = open(runtime).route(from->space(), to->space());
    if (route.carrier && route.carrier->space() == queue)
      return route.carry(to->raw.data, origin.data, source.bytes(), stream);
    // No single copy on that stream can do it, so this one takes its turn by waiting.
    const keel_streams& streams = streams_of(runtime, queue);
    check(streams.synchronize(streams.self, stream));
    with_context(open(runtime), nullptr,
                 [&](Context& context) { context.copy(*to, origin, source.bytes()); });
  });
}

keel_code keel_runtime_get_transfers(const keel_runtime* runtime, keel_transfer_fn report, void* user) {
  return guard([&] {
    for (const Route* route : open(runtime).used_routes()) {
      given(report, "report")(user, name_of(route->from).c_str(), name_of(route->to).c_str(), route->count,
                              route->bytes);
    }
  });
}

keel_code keel_runtime_create_stream(keel_runtime* runtime, const keel_space* space, void** stream) {
  return guard([&] {
    const keel_streams& streams = streams_of(runtime, space);
    check(streams.create(streams.self, given(stream, "stream")));
  });
}

keel_code keel_runtime_synchronize(keel_runtime* runtime, const keel_space* space, void* stream) {
  return guard([&] {
    const keel_streams& streams = streams_of(runtime, space);
    check(streams.synchronize(streams.self, stream));
  });
}

keel_code keel_runtime_destroy_stream(keel_runtime* runtime, const keel_space* space, void* stream) {
  return guard([&] {
    const keel_streams& streams = streams_of(runtime, space);
    if (stream) streams.destroy(streams.self, stream);
  });
}

keel_code keel_op_create(keel_runtime* runtime, const keel_op_desc* desc, keel_op** op) {
  return guard([&] {
    given(op, "op");
    auto made = std::make_shared<NativeOp>(open(runtime), read_table(given(desc, "desc")));
    *op = new keel_op{runtime->runtime, std::move(made)};
  });
}

void keel_op_release(keel_op* op) { delete op; }
const char* keel_op_provider(const keel_op* op) { return op ? op->op->info().provider : nullptr; }

keel_code keel_op_invoke(keel_op* op, keel_value* const* inputs, size_t input_count, keel_value** outputs,
                         size_t output_count) {
  return guard([&] {
    const keel_op_info& info = given(op, "op")->op->info();
    require(input_count <= info.input_count && output_count == info.output_count, "the op has ",
            info.input_count, " inputs and ", info.output_count, " outputs, but was given ", input_count,
            " and ", output_count);
    std::vector<const keel_tensor*> tensors(info.input_count + output_count);
    const auto view = [](const keel_value* value) { return value ? &expose(*value).raw : nullptr; };
    for (size_t i = 0; i < input_count; ++i) tensors[i] = view(given(inputs, "inputs")[i]);
    for (size_t i = 0; i < output_count; ++i)
      tensors[info.input_count + i] = view(given(outputs, "outputs")[i]);
    std::vector<ValueRef> results(output_count);
    with_context(*op->runtime, nullptr, [&](Context& context) {
      op->op->invoke(context, tensors.data(), tensors.data() + info.input_count, results);
    });
    for (size_t i = 0; i < output_count; ++i) {
      if (!outputs[i]) outputs[i] = results[i].detach();
    }
  });
}

// The C API: sessions and IoBinding.
#include "model/text.hpp"
#include "session/binding.hpp"
#include "session/warm_up.hpp"

using namespace keel::host;

struct keel_binding : Binding {
  using Binding::Binding;
};

namespace {

// Runs `body(binding)`, with the model's path in front of any error.
template <class Body>
keel_code with_binding(keel_binding* binding, const Body& body) {
  return guard([&] { given(binding, "binding")->session().labelled([&] { body(*binding); }); });
}

const Binding::Bound* find_bound(const keel_binding* binding, keel_role role, size_t index) {
  return index < keel_binding_count(binding, role) ? &binding->bound(role)[index] : nullptr;
}

ValueRef share(keel_value* value) { return ValueRef::share(given(value, "value")); }

keel_session* warmed_up(std::shared_ptr<Session> session, const keel_options* options) {
  for (const Warmup& warmup : options ? std::span(options->warmups) : std::span<const Warmup>()) {
    session->labelled([&] {
      explained([&] { return "the warm-up at " + warmup.place; }, [&] { warm_up(*session, warmup); });
    });
  }
  return new keel_session{std::move(session)};
}

}  // namespace

keel_code keel_session_create(const char* path, const keel_options* options, keel_session** session) {
  return guard([&] {
    given(session, "session");
    std::string label = given(path, "path");
    const auto runtime = start_runtime(options);
    *session = warmed_up(
        explained([&] { return label; },
                  [&] { return std::make_shared<Session>(runtime, load_model(path_from(label)), label); }),
        options);
  });
}

keel_code keel_session_create_from_bytes(const void* bytes, size_t size, const keel_options* options,
                                         keel_session** session) {
  return guard([&] {
    given(session, "session");
    const std::string_view model(static_cast<const char*>(given(bytes, "bytes")), size);
    const auto runtime = start_runtime(options);
    *session = warmed_up(std::make_shared<Session>(runtime, load_model(model), ""), options);
  });
}

keel_code keel_model_from_text(const char* text, keel_write_fn write, void* user) {
  return guard([&] {
    const std::string bytes = model_from_text(given(text, "text"));
    given(write, "write")(user, bytes.data(), bytes.size());
  });
}

void keel_session_release(keel_session* session) { delete session; }

keel_code keel_session_runtime(const keel_session* session, keel_runtime** runtime) {
  return guard([&] {
    given(runtime, "runtime");
    *runtime = new keel_runtime{given(session, "session")->session->runtime()};
  });
}

size_t keel_session_io_count(const keel_session* session, keel_role role) {
  return session ? session->session->ios(role).size() : 0;
}

const keel_io* keel_session_io(const keel_session* session, keel_role role, size_t index) {
  return index < keel_session_io_count(session, role) ? &session->session->ios(role)[index].raw : nullptr;
}

const keel_metadata* keel_session_metadata(const keel_session* session) {
  return session ? &session->session->metadata() : nullptr;
}

keel_code keel_session_run(keel_session* session, const keel_run_options* options,
                           const char* const* input_names, keel_value* const* inputs, size_t input_count,
                           const char* const* output_names, keel_value** outputs, size_t output_count) {
  return guard([&] {
    const Session& self = *given(session, "session")->session;
    self.labelled([&] {
      require((inputs || input_count == 0) && (outputs || output_count == 0), "a list of values is null");
      std::array<std::byte, 1024> stack;
      std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
      std::pmr::vector<keel_value*> values(self.input_count(), &memory);
      require(input_names || input_count <= values.size(), "the model has only ", values.size(), " inputs");
      for (size_t i = 0; i < input_count; ++i) {
        const size_t index = input_names ? self.input_index(given(input_names[i], "an input's name"), i) : i;
        require(!values[index], "input '", self.input(index).name, "' is given twice");
        if (inputs[i]) self.check_input(index, *inputs[i]);
        values[index] = inputs[i];
      }
      std::pmr::vector<Request> requests(output_count, &memory);
      const size_t available = self.ios(KEEL_OUTPUT).size();
      require(output_names || output_count <= available, "the model has only ", available, " outputs");
      for (size_t i = 0; i < output_count; ++i) {
        const size_t index =
            output_names ? self.output_index(given(output_names[i], "an output's name"), i) : i;
        requests[i] = {index, self.output(index).name.c_str(), nullptr, kHost};
      }
      with_context(*self.runtime(), options, [&](Context& context) { self.run(context, values, requests); });
      for (size_t i = 0; i < output_count; ++i) outputs[i] = requests[i].result.detach();
    });
  });
}

keel_code keel_binding_create(keel_session* session, keel_binding** binding) {
  return guard([&] {
    given(binding, "binding");
    *binding = new keel_binding(given(session, "session")->session);
  });
}

void keel_binding_release(keel_binding* binding) { delete binding; }

keel_code keel_binding_bind_input(keel_binding* binding, const char* name, keel_value* value) {
  return with_binding(binding, [&](Binding& self) { self.bind_input(given(name, "name"), share(value)); });
}

keel_code keel_binding_bind_output(keel_binding* binding, const char* name, keel_value* value) {
  return with_binding(binding, [&](Binding& self) { self.bind_output(given(name, "name"), share(value)); });
}

keel_code keel_binding_bind_output_to_space(keel_binding* binding, const char* name,
                                            const keel_space* space) {
  return with_binding(binding, [&](Binding& self) { self.bind_output(given(name, "name"), intern(space)); });
}

keel_code keel_binding_clear(keel_binding* binding, keel_role role) {
  return with_binding(binding, [&](Binding& self) { self.clear(role); });
}

size_t keel_binding_count(const keel_binding* binding, keel_role role) {
  return binding ? binding->bound(role).size() : 0;
}

const char* keel_binding_name(const keel_binding* binding, keel_role role, size_t index) {
  const Binding::Bound* bound = find_bound(binding, role, index);
  return bound ? bound->name : nullptr;
}

keel_value* keel_binding_value(const keel_binding* binding, keel_role role, size_t index) {
  const Binding::Bound* bound = find_bound(binding, role, index);
  return bound ? bound->value.get() : nullptr;
}

keel_code keel_binding_set_stream(keel_binding* binding, const keel_space* space, void* stream) {
  return with_binding(binding, [&](Binding& self) { self.set_stream(intern(space), stream); });
}

keel_code keel_binding_clear_stream(keel_binding* binding) {
  return with_binding(binding, [&](Binding& self) { self.set_stream(nullptr, nullptr); });
}

keel_code keel_binding_run(keel_binding* binding, const keel_run_options* options) {
  return with_binding(binding, [&](Binding& self) { self.run(options); });
}

keel_code keel_binding_synchronize(keel_binding* binding) {
  return with_binding(binding, [&](Binding& self) { self.synchronize(); });
}

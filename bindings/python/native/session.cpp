// Sessions and IoBinding.
#include <nanobind/stl/optional.h>

#include <cstring>
#include <mutex>

#include "interrupt.hpp"

namespace keel::python {
namespace {

using namespace nb::literals;

// Text from a model, which need not be valid UTF-8.
nb::object text_of(const char* text) {
  return nb::steal(PyUnicode_DecodeUTF8(text, std::ssize(std::string_view(text)), "replace"));
}

// Valid while `name` lives.
const char* name_of(nb::handle name) {
  if (!PyUnicode_Check(name.ptr()))
    nb::raise_type_error("a name must be a str, not %s", nb::repr(name).c_str());
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(name.ptr(), &size);
  if (!text) throw nb::python_error();
  if (std::strlen(text) != size) throw Error(KEEL_INVALID_ARGUMENT, "a name holds a null character");
  return text;
}

nb::object describe(const keel_type* type) {
  return type ? nb::object(nb::make_tuple(type->kind, type->dtype, describe(type->item))) : nb::none();
}

// The steps of a session's runs, from any thread.
class Profile {
 public:
  static void record(void* user, const keel_trace_event* event) {
    auto& self = *static_cast<Profile*>(user);
    const std::lock_guard lock(self.mutex_);
    self.events_.push_back({event->name, event->detail, event->provider, event->start_ns, event->duration_ns,
                            PyThread_get_thread_ident()});
  }

  nb::list take() {
    nb::list all;
    const auto events = (std::lock_guard(mutex_), std::exchange(events_, {}));
    for (const Event& event : events) {
      all.append(nb::make_tuple(text_of(event.name.c_str()), text_of(event.detail.c_str()), event.provider,
                                event.start_ns, event.duration_ns, event.thread));
    }
    return all;
  }

 private:
  struct Event {
    std::string name, detail, provider;
    int64_t start_ns, duration_ns;
    unsigned long thread;
  };
  std::mutex mutex_;
  std::vector<Event> events_;
};

// The base of keel.InferenceSession. `run` is here, since a frame of Python costs as much as a small model.
class SessionBase {
 public:
  void open(nb::handle model, const Options& options, bool profiling) {
    const bool in_memory = nb::isinstance<nb::bytes>(model);
    const nb::bytes source = in_memory ? nb::borrow<nb::bytes>(model)
                                       : nb::bytes(nb::module_::import_("os").attr("fsencode")(model));
    const std::string_view bytes(source.c_str(), source.size());
    std::optional<Session> opened;
    without_gil([&] {
      opened = in_memory ? Session::from_bytes(bytes, options) : Session(std::string(bytes), options);
    });
    session_ = opened;
    profiling_ = profiling;
  }

  // A copy, since another thread may open another while this one runs.
  Session session() const {
    if (!session_) throw Error(KEEL_INVALID_ARGUMENT, "InferenceSession.__init__ has not run");
    return *session_;
  }

  // Calls `work(options)` without the GIL.
  template <class Work>
  void cancellable(Terminator* terminator, const Work& work) {
    const Cancellation cancellation(terminator);
    RunOptions options;
    options.cancel = cancellation.flag();
    if (const auto seconds = terminator ? terminator->timeout() : std::nullopt)
      options.timeout(std::chrono::duration<double>(*seconds));
    options.trace = profiling_ ? Profile::record : nullptr;
    options.trace_user = &profile_;
    try {
      without_gil([&] { work(options); });
    } catch (const Error&) {
      Cancellation::raise_signals();
      throw;
    }
  }

  nb::list end_profiling() {
    profiling_ = false;
    return profile_.take();
  }

 private:
  std::optional<Session> session_;
  bool profiling_ = false;
  Profile profile_;
};

using Self = nb::pointer_and_handle<SessionBase>;

// Whatever is not a plain array goes through the Python subclass's _to_value.
std::vector<Value> run_values(Self self, nb::handle output_names, nb::handle feed, Terminator* terminator) {
  const Session session = self.p->session();
  if (PyUnicode_Check(output_names.ptr()))
    throw nb::type_error("output_names must be a list of names, or None");
  // Copies, which keep the names alive whatever other threads do to the originals.
  const nb::tuple wanted = output_names.is_none() ? nb::tuple() : nb::tuple(output_names);
  const auto given =
      nb::steal<nb::dict>(PyDict_CheckExact(feed.ptr())
                              ? PyDict_Copy(feed.ptr())
                              : PyObject_CallOneArg(reinterpret_cast<PyObject*>(&PyDict_Type), feed.ptr()));
  if (!given.is_valid()) throw nb::python_error();

  const size_t input_count = given.size();
  const size_t output_count =
      wanted.empty() ? keel_session_io_count(session.raw(), KEEL_OUTPUT) : wanted.size();
  std::vector<const char*> names;
  std::vector<Value> values;
  std::vector<keel_value*> raw(input_count + output_count);
  names.reserve(input_count + wanted.size());
  values.reserve(std::max(input_count, output_count));
  for (const auto [name, object] : given) {
    names.push_back(name_of(name));
    Value value = from_array(object);
    if (!value) value = nb::cast<const Value&>(self.h.attr("_to_value")(name, object));
    raw[values.size()] = value.raw();
    values.push_back(std::move(value));
  }
  for (const nb::handle name : wanted) names.push_back(name_of(name));

  const char* const* wanted_names = wanted.empty() ? nullptr : names.data() + input_count;
  self.p->cancellable(terminator, [&](const RunOptions& options) {
    detail::check(keel_session_run(session.raw(), &options, names.data(), raw.data(), input_count,
                                   wanted_names, raw.data() + input_count, output_count));
  });
  values.clear();
  for (keel_value* output : std::span(raw).subspan(input_count)) values.push_back(Value::adopt(output));
  return values;
}

nb::list run(Self self, nb::handle output_names, nb::handle feed, Terminator* terminator) {
  nb::list outputs;
  for (const Value& value : run_values(self, output_names, feed, terminator)) {
    const nb::object array = to_array(value);
    outputs.append(array.is_valid() ? array : self.h.attr("_from_value")(Value(value)));
  }
  return outputs;
}

nb::list describe_ios(const SessionBase& self, keel_role role) {
  const Session session = self.session();
  nb::list all;
  while (const keel_io* io = keel_session_io(session.raw(), role, all.size())) {
    nb::list shape;
    for (int32_t axis = 0; axis < io->rank; ++axis) {
      const char* name = io->dim_names[axis];
      shape.append(io->dims[axis] >= 0 ? nb::cast(io->dims[axis]) : *name ? text_of(name) : nb::none());
    }
    all.append(nb::make_tuple(text_of(io->name), describe(io->type), shape));
  }
  return all;
}

nb::tuple describe_metadata(const SessionBase& self) {
  const keel_metadata& about = self.session().metadata();
  nb::dict custom;
  for (size_t i = 0; i < about.custom_count; ++i)
    custom[text_of(about.custom_keys[i])] = text_of(about.custom_values[i]);
  return nb::make_tuple(text_of(about.producer_name), text_of(about.producer_version),
                        text_of(about.graph_name), text_of(about.graph_description), text_of(about.domain),
                        text_of(about.description), about.model_version, custom);
}

nb::list list_weight_files(const SessionBase& self) {
  const keel_metadata& about = self.session().metadata();
  nb::list files;
  for (const char* file : std::span(about.weight_files, about.weight_file_count)) files.append(text_of(file));
  return files;
}

// The C API leaves a binding to one thread at a time. Here a second thread gets an error, not a crash.
class Binding {
 public:
  explicit Binding(const SessionBase& owner) : session_(owner.session()), binding_(session_) {}

  IoBinding& idle() {
    if (busy_) throw Error(KEEL_INVALID_ARGUMENT, "the binding is in use; give each thread its own");
    return binding_;
  }

  // For work that lets go of the GIL.
  template <class Work>
  void occupy(const Work& work) {
    IoBinding& binding = idle();
    busy_ = true;
    const std::unique_ptr<bool, void (*)(bool*)> done(&busy_, [](bool* busy) { *busy = false; });
    work(binding);
  }

  void run(SessionBase& owner, Terminator* terminator) {
    if (owner.session().raw() != session_.raw()) {
      throw Error(KEEL_INVALID_ARGUMENT, "the binding was made for another session, or before set_providers");
    }
    occupy([&](IoBinding& binding) {
      owner.cancellable(terminator, [&](const RunOptions& options) { binding.run(options); });
    });
  }

 private:
  Session session_;
  IoBinding binding_;
  bool busy_ = false;
};

nb::dict by_name(const NamedValues& bound) {
  nb::dict values;
  for (const auto& [name, value] : bound) values[name.c_str()] = value ? nb::cast(Value(value)) : nb::none();
  return values;
}

void bind_binding(nb::module_& module) {
  nb::class_<Binding>(module, "Binding")
      .def(nb::init<const SessionBase&>())
      .def("_bind_input", [](Binding& self, nb::handle name,
                             const Value& value) { self.idle().bind_input(name_of(name), value); })
      .def("_bind_output", [](Binding& self, nb::handle name,
                              const Value& value) { self.idle().bind_output(name_of(name), value); })
      .def("_bind_output_to_space",
           [](Binding& self, nb::handle name, const std::string& space) {
             self.idle().bind_output(name_of(name), Space(space));
           })
      .def("_inputs", [](Binding& self) { return by_name(self.idle().inputs()); })
      .def("_outputs", [](Binding& self) { return by_name(self.idle().outputs()); })
      .def("_set_stream", [](Binding& self, const Stream& stream) { self.idle().set_stream(stream); })
      .def("_set_stream", [](Binding& self, const std::string& space,
                             uintptr_t handle) { self.idle().set_stream(space, pointer_from(handle)); })
      .def("clear_stream", [](Binding& self) { self.idle().clear_stream(); })
      .def("clear_binding_inputs", [](Binding& self) { self.idle().clear_inputs(); })
      .def("clear_binding_outputs", [](Binding& self) { self.idle().clear_outputs(); })
      .def("synchronize_outputs", [](Binding& self) {
        self.occupy([](IoBinding& binding) { without_gil([&] { binding.synchronize(); }); });
      });
}

}  // namespace

void bind_session(nb::module_& module) {
  Cancellation::initialize();
  nb::class_<Terminator>(module, "Terminator")
      .def(nb::init<>())
      .def_prop_rw("terminate", &Terminator::terminated, &Terminator::set_terminated)
      .def_prop_rw("timeout", &Terminator::timeout, &Terminator::set_timeout, "seconds"_a.none());
  bind_binding(module);

  const auto run_options = "run_options"_a.none() = nb::none();
  nb::class_<SessionBase>(module, "Session")
      .def(nb::init<>())
      .def("_open", &SessionBase::open)
      .def("_ios", describe_ios)
      .def("_metadata", describe_metadata)
      .def("_weight_files", list_weight_files)
      .def("_runtime", [](const SessionBase& self) { return self.session().runtime(); })
      .def("_end_profiling", &SessionBase::end_profiling)
      .def("_run_values", run_values, "output_names"_a.none(), "input_feed"_a, run_options)
      .def("run", run, "output_names"_a.none(), "input_feed"_a, run_options,
           "Runs the model on a mapping of names to inputs, and returns the named outputs, or all of them.")
      .def(
          "run_with_iobinding",
          [](SessionBase& self, Binding& binding, Terminator* terminator) { binding.run(self, terminator); },
          "iobinding"_a, run_options, "Runs the model on what is bound.");
}

}  // namespace keel::python

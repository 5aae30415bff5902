#include "session/binding.hpp"

#include "session/growth.hpp"

namespace keel::host {

Binding::~Binding() {
  if (context_) context_->abandon();
}

void Binding::bind_input(std::string_view name, ValueRef value) {
  const size_t index = session_->input_index(name);
  session_->check_input(index, *value);
  bind(inputs_, {index, session_->input(index).name.c_str(), std::move(value)});
}

void Binding::bind_output(std::string_view name, ValueRef value) {
  const size_t index = session_->output_index(name);
  session_->check_target(index, *value);
  bind(outputs_, {index, session_->output(index).name.c_str(), std::move(value)});
}

void Binding::bind_output(std::string_view name, Space space) {
  const size_t index = session_->output_index(name);
  const Io& output = session_->output(index);
  session_->runtime()->owner(space);
  require(space == kHost || dtype_of(output.type) != DType::kString, "output '", name,
          "' holds strings, which stay on the host");
  bind(outputs_, {index, output.name.c_str(), {}, space});
}

void Binding::bind(std::vector<Bound>& list, Bound bound) {
  const auto known = std::ranges::find(list, bound.index, &Bound::index);
  if (known == list.end()) return list.push_back(std::move(bound));
  retire(std::exchange(*known, std::move(bound)).value);
}

void Binding::clear(keel_role role) {
  if (role != KEEL_INPUT && role != KEEL_OUTPUT)
    raise(KEEL_INVALID_ARGUMENT, {"the role must be KEEL_INPUT or KEEL_OUTPUT"});
  for (Bound& bound : std::exchange(role == KEEL_OUTPUT ? outputs_ : inputs_, {}))
    retire(std::move(bound.value));
}

// Queued work may still use a value that is no longer bound.
void Binding::retire(ValueRef value) {
  if (context_) context_->device(stream_space_).hold(std::move(value));
}

void Binding::set_stream(Space space, void* stream) {
  require(!space || session_->runtime()->owner(space).streams(), space ? name_of(space) : "",
          " has no streams");
  if (space == stream_space_ && stream == stream_) return;
  synchronize();
  stream_space_ = space;
  stream_ = stream;
}

void Binding::run(const keel_run_options* options) {
  require(!outputs_.empty(), "no output is bound");
  values_.assign(session_->input_count(), nullptr);
  for (const Bound& input : inputs_) values_[input.index] = input.value.get();
  requests_.clear();
  for (Bound& output : outputs_) {
    // Let go first: if the caller has too, this run can reuse the memory.
    if (output.space) output.value.reset();
    requests_.push_back(
        {output.index, output.name, output.value ? &expose(*output.value) : nullptr, output.space});
  }

  if (!context_) context_ = session_->runtime()->borrow_context();
  try {
    context_->begin(options);
    // An earlier run may have left a copy queued on the caller's stream, from memory that this one writes.
    for (const Request& request : requests_) {
      if (stream_space_ && request.target) context_->synchronize_except(request.target->space());
    }
    if (stream_space_) context_->use_stream(stream_space_, stream_);
    session_->run(*context_, values_, requests_);
    stream_space_ ? context_->synchronize_except(stream_space_) : synchronize();
  } catch (...) {
    if (context_) context_->abandon();
    context_.reset();
    requests_.clear();
    throw;
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (outputs_[i].space) outputs_[i].value = std::move(requests_[i].result);
  }
}

void Binding::synchronize() {
  const auto context = std::move(context_);
  if (!context) return;
  try {
    context->finish();
  } catch (...) {
    context->abandon();
    throw;
  }
}

}  // namespace keel::host

#include "intercept.hpp"

namespace keel::command {

std::vector<Value> run_intercepted(const Session& session, const NamedValues& inputs,
                                   const std::function<void(const keel_step&)>& visit) {
  struct State {
    const std::function<void(const keel_step&)>& visit;
    std::exception_ptr failure;
  } state{visit};
  RunOptions options;
  options.intercept_user = &state;
  options.intercept = [](void* user, const keel_step* step) -> keel_code {
    State& self = *static_cast<State*>(user);
    try {
      self.visit(*step);
      return KEEL_OK;
    } catch (...) {
      self.failure = std::current_exception();
      return KEEL_FAILED;
    }
  };
  try {
    return session.run(inputs, {}, options);
  } catch (const Error&) {
    if (state.failure) std::rethrow_exception(state.failure);
    throw;
  }
}

}  // namespace keel::command

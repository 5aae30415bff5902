// A run in which the caller has a hand in each kernel.
#pragma once

#include <functional>
#include <keel/keel.hpp>

namespace keel::command {

// `visit` is called in place of each kernel. What it throws ends the run, and is thrown again from here.
std::vector<Value> run_intercepted(const Session& session, const NamedValues& inputs,
                                   const std::function<void(const keel_step&)>& visit);

// A dense tensor of a step, without a copy.
inline Value view_of(const keel_tensor& tensor) {
  return Value::adopt(detail::make<keel_value>(keel_value_wrap, &tensor, nullptr, nullptr));
}

}  // namespace keel::command

// Requests that share a run: which may, and how their tensors are joined and split along the first axis.
#pragma once

#include <exception>
#include <keel/keel.hpp>

#include "server/http/exchange.hpp"

namespace keel::server {

struct Job {
  NamedValues inputs;  // sorted by name
  std::vector<std::string> outputs;
  // The first dimension of every input, or 0 if the job must run alone.
  int64_t rows = 0;
  Clock::time_point queued, deadline;
  // Gets the outputs, or else why there are none. It is empty once it has been taken to be called.
  std::function<void(const std::vector<Value>& outputs, const std::exception_ptr& failure)> finish;
};

// 0 if the inputs differ in their first dimension, or one has none.
int64_t rows_of(const NamedValues& inputs);

// Whether both have rows, ask for the same outputs, and differ only in the number and contents of their rows.
bool can_join(const Job& a, const Job& b);

NamedValues join(std::span<const Job> jobs);

// Each job's rows of `outputs`, which have one for every row of theirs. The parts are views.
std::vector<std::vector<Value>> split(const std::vector<Value>& outputs, std::span<const Job> jobs);

}  // namespace keel::server

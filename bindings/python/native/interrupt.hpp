// Ways to stop a run that does not hold the GIL.
#pragma once

#include <atomic>

#include "native.hpp"

namespace keel::python {

using CancelFlag = std::atomic<int32_t>;

// The part of RunOptions that runs see. The GIL guards it.
class Terminator {
 public:
  bool terminated() const { return terminated_; }
  // True stops the runs that use this, and fails later ones until it is set back.
  void set_terminated(bool terminated);
  // In seconds, for each run.
  std::optional<double> timeout() const { return timeout_; }
  void set_timeout(std::optional<double> seconds);

 private:
  friend class Cancellation;
  bool terminated_ = false;
  std::optional<double> timeout_;
  std::vector<CancelFlag*> runs_;
};

// The flag of one run, which its Terminator sets, and on the main thread Ctrl-C too. Made and destroyed
// with the GIL held.
class Cancellation {
 public:
  // Call once, as the module loads.
  static void initialize();

  explicit Cancellation(Terminator* terminator);
  Cancellation(const Cancellation&) = delete;
  Cancellation& operator=(const Cancellation&) = delete;
  ~Cancellation();

  const volatile int32_t* flag() const { return reinterpret_cast<const volatile int32_t*>(flag_); }
  // Throws whatever a waiting signal's Python handler raises: KeyboardInterrupt, after Ctrl-C.
  static void raise_signals();

 private:
  Terminator* terminator_;
  CancelFlag own_ = 0;
  CancelFlag* flag_ = &own_;
};

}  // namespace keel::python

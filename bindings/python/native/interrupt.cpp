#include "interrupt.hpp"

#include <pthread.h>

#include <csignal>

namespace keel::python {
namespace {

static_assert(CancelFlag::is_always_lock_free && sizeof(CancelFlag) == sizeof(int32_t));

unsigned long main_thread;
CancelFlag main_thread_flag;
void (*python_handler)(int);
nb::handle get_handler, default_handler;

// Python's handler only notes the signal, for when the run has returned. So it comes first.
void on_interrupt(int signal) {
  python_handler(signal);
  main_thread_flag = 1;
}

// Each signal.signal() call removes the hook, and notebooks make one for every cell, so every run looks.
// A handler of the program's own may well want the run's result, and is left alone.
void hook_interrupt() {
  struct sigaction action;
  sigaction(SIGINT, nullptr, &action);
  if (action.sa_handler == on_interrupt || !get_handler(SIGINT).is(default_handler)) return;
  // Another library's handler may be in front of Python's, and may itself call the hook.
  const bool plain =
      !(action.sa_flags & SA_SIGINFO) && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
  if (!plain || (python_handler && python_handler != action.sa_handler)) return;
  python_handler = std::exchange(action.sa_handler, on_interrupt);
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace

void Terminator::set_terminated(bool terminated) {
  terminated_ = terminated;
  if (!terminated) return;
  for (CancelFlag* flag : runs_) *flag = 1;
}

void Terminator::set_timeout(std::optional<double> seconds) {
  if (seconds) RunOptions().timeout(std::chrono::duration<double>(*seconds));  // fails here, and not in a run
  timeout_ = seconds;
}

void Cancellation::initialize() {
  main_thread =
      nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  pthread_atfork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });
  // signal.getsignal wraps this one, and takes longer than a small model does.
  const nb::module_ signals = nb::module_::import_("_signal");
  get_handler = nb::getattr(signals, "getsignal").release();
  default_handler = nb::getattr(signals, "default_int_handler").release();
}

Cancellation::Cancellation(Terminator* terminator) : terminator_(terminator) {
  if (terminator && terminator->terminated_) throw Error(KEEL_CANCELLED, "RunOptions.terminate is set");
  if (PyThread_get_thread_ident() == main_thread) {
    hook_interrupt();
    flag_ = &main_thread_flag;
    *flag_ = 0;
    raise_signals();
  }
  if (terminator) terminator->runs_.push_back(flag_);
}

Cancellation::~Cancellation() {
  if (terminator_) std::erase(terminator_->runs_, flag_);
}

void Cancellation::raise_signals() {
  if (PyErr_CheckSignals() < 0) throw nb::python_error();
}

}  // namespace keel::python

/* Replay: offered by a provider with streams that can record queued work once, and launch it many times, as
 * with CUDA graphs.
 *
 * The host records a span of steps when it meets the same plan, addresses and stream for a second time, and
 * launches that recording whenever it meets them again. It never records a span in which a kernel has a port
 * with KEEL_PORT_HOST, _HANDLE or _DYNAMIC.
 *
 * By offering the table, a provider promises that each of its kernels' `run` only queues work on the frame's
 * stream, and that this work depends only on the prepared state and the frame's addresses. A provider whose
 * kernels run on another's stream (keel_kernel.runs_on) makes that promise with a table of null functions. */
#ifndef KEEL_EXT_REPLAY_H_
#define KEEL_EXT_REPLAY_H_

#include <keel/plugin.h>

#define KEEL_EXT_REPLAY "keel.replay/1"

/* [any thread], except that one thread calls `begin`, runs the kernels, and calls `end`. */
typedef struct keel_replay {
  size_t size;
  void* self;
  /* Starts a recording for `stream`. Work that is queued on `recorder` is recorded, and does not run. */
  keel_code (*begin)(void* self, void* stream, void** recorder);
  /* Follows each `begin` that succeeded, even if a kernel has failed. After any failure the host runs the
   * steps one by one. */
  keel_code (*end)(void* self, void* recorder, void** recording);
  /* Queues the recorded work on the stream that it was recorded for. */
  keel_code (*launch)(void* self, void* recording, void* stream);
  /* Launches that are still queued must finish as usual. */
  void (*destroy)(void* self, void* recording);

  /* Optional, all three, for spans whose shapes or addresses keep changing. The host brackets such a span
   * with the first two, on one thread, if all of its kernels are this provider's own. The provider may hold
   * back what they queue on `stream`, and launch it as one, by amending what it kept of the span's earlier
   * runs. That is `*history`, which is null at first, and which one run uses at a time. */
  keel_code (*hold)(void* self, void* stream, void** history);
  /* Follows each `hold` that succeeded. Queues the held work, or drops it if a kernel has `failed`. */
  keel_code (*release)(void* self, void* history, int32_t failed);
  /* As `destroy`. */
  void (*forget)(void* self, void* history);
} keel_replay;

#endif /* KEEL_EXT_REPLAY_H_ */

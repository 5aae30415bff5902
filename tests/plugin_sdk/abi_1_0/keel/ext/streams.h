/* Streams: offered by a provider whose kernels and copies run later, in the order they were queued.
 *
 * Each run has one stream per space, which all providers in that space share. The host keeps memory
 * and prepared state alive until the stream has passed their last use, but the frame and its
 * keel_tensors only until `run` returns. */
#ifndef KEEL_EXT_STREAMS_H_
#define KEEL_EXT_STREAMS_H_

#include <keel/plugin.h>

#define KEEL_EXT_STREAMS "keel.streams/1"

/* A stream is the device's own handle (a cudaStream_t, say), so that callers can bring theirs.
 * [any thread] */
typedef struct keel_streams {
  size_t size;
  void* self;
  keel_code (*create)(void* self, void** stream);
  void (*destroy)(void* self, void* stream);
  /* Waits for all queued work, and reports the first failure in it. The stream stays usable. */
  keel_code (*synchronize)(void* self, void* stream);
} keel_streams;

#endif /* KEEL_EXT_STREAMS_H_ */

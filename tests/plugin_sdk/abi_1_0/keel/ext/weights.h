/* Weights in pieces: offered by the host, so that a provider can go from the model's file to packed
 * weights in one parallel pass, with no unpacked copy. A constant is "stored" if the model states it,
 * and nothing has to be computed. Any other comes whole, from host->constant. */
#ifndef KEEL_EXT_WEIGHTS_H_
#define KEEL_EXT_WEIGHTS_H_

#include <keel/plugin.h>

#define KEEL_EXT_WEIGHTS "keel.weights/1"

/* Independent tasks that fill one packed weight. */
typedef struct keel_packing {
  size_t size;
  void* self;
  int64_t task_count;
  uint64_t bytes;      /* about how many all its tasks write; it guides how they are shared out */
  size_t scratch_size; /* of the host memory that each task is lent, aligned to KEEL_ALIGNMENT */
  keel_code (*run)(void* self, int64_t task, void* scratch); /* [any thread] */
  void (*destroy)(void* self);
} keel_packing;

typedef struct keel_weights {
  size_t size;
  /* Zero unless the edge is a stored tensor of numbers. Edges with the same number, in any graph of
   * the process, have the same contents, so they can share what is packed from them. [load] */
  uint64_t (*identify)(const keel_graph* graph, const keel_edge* edge);
  /* Copies bytes of such an edge to host memory. [any thread, while the graph is valid] */
  keel_code (*read)(const keel_graph* graph, const keel_edge* edge, uint64_t offset, void* to, size_t bytes);
  /* Has the tasks run once create_kernels has succeeded, together with all others, and before any
   * kernel is prepared. The graph stays valid for them. The host owns `self` from here on, even if
   * this fails. [in create_kernels] */
  keel_code (*defer)(const keel_graph* graph, const keel_packing* packing);
} keel_weights;

#endif /* KEEL_EXT_WEIGHTS_H_ */

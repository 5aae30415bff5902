/* Regions: offered by a provider that compiles whole parts of a graph. It claims node by node, as any
 * provider does. The host then groups its nodes into regions, and calls `compile` for each, in place of
 * create_kernels.
 *
 * A region is connected, and no path leaves it and comes back, not even through other regions. So one
 * kernel can cover it. If, Loop and Scan stay with the host, and their bodies have regions of their own. */
#ifndef KEEL_EXT_REGIONS_H_
#define KEEL_EXT_REGIONS_H_

#include <keel/plugin.h>

#define KEEL_EXT_REGIONS "keel.regions/1"

/* Valid during `compile`. No list has an entry twice. */
typedef struct keel_region {
  size_t size;
  const keel_node* const* nodes; /* producers first */
  size_t node_count;
  const keel_edge* const* inputs; /* what the nodes read from outside, but for constants */
  size_t input_count;
  const keel_edge* const* constants;
  size_t constant_count;
  const keel_edge* const* outputs; /* what other nodes read, and outputs of the graph */
  size_t output_count;
  /* The region as an ONNX model, for a library that reads those. Its inputs and outputs are the region's,
   * in order, and the constants are its initializers. It is made on the first call, and is
   * KEEL_UNSUPPORTED beyond protobuf's 2 GiB, or if no one opset has all its nodes. */
  keel_code (*to_onnx)(const struct keel_region* region, keel_string* bytes);
} keel_region;

typedef struct keel_regions {
  size_t size;
  void* self;
  /* Covers the region's nodes with kernels, as create_kernels would.
   *
   * KEEL_UNSUPPORTED and KEEL_FAILED send these nodes on to the next provider, with the text as the
   * reason; the second also logs a warning. The host then drops all the model's kernels and partitions it
   * again, so the regions that did compile come once more. Any other code fails the load. [load] */
  keel_code (*compile)(void* self, const keel_graph* graph, const keel_region* region, keel_builder* builder);
} keel_regions;

#endif /* KEEL_EXT_REGIONS_H_ */

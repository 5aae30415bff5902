/* The plugin ABI. A plugin is a shared library that exports keel_plugin_entry, and imports nothing
 * from the host. It makes providers, each with three duties: kernels, memory and data transfer.
 *
 * A node becomes work in four stages:
 *   claim    may this provider run the node?             at load; opens no device
 *   create   turn the claimed nodes into kernels         at load; fuses, and packs weights
 *   prepare  output shapes, workspace and algorithm      once per set of input shapes
 *   run      compute                                     once per run, from any number of threads
 *
 * Rules that hold throughout:
 * - A table starts with its sizeof and only grows at the end. Null means "not offered".
 * - A function that fails returns host->fail(code, text). No exception or abort crosses.
 * - The creator of an object destroys it.
 * - [load] functions of one provider are called one at a time, except that native ops may be created
 *   from any thread. [any thread] functions may be called from several threads at once. [run]
 *   functions are called only by the thread that was given the frame, before its kernel returns. */
#ifndef KEEL_PLUGIN_H_
#define KEEL_PLUGIN_H_

#include <keel/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A plugin loads in any host of the same major version. */
#define KEEL_ABI_MAJOR 1
#define KEEL_ABI_MINOR 0
#define KEEL_ABI_VERSION ((KEEL_ABI_MAJOR << 16) | KEEL_ABI_MINOR)

/* Memory from an allocator, and every workspace, starts on a multiple of this. A tensor need not:
 * it may be a view, or the caller's own memory. */
#define KEEL_ALIGNMENT 64

typedef struct keel_host keel_host;

/* ---- The graph: read-only, and valid during the call that it is given to. The host may add fields
 * at the end of these three structs. */

typedef struct keel_node keel_node;

enum {
  /* Known at load, from host->constant. Nodes that compute constants from constants are visible,
   * so that a fusion can look behind a DequantizeLinear, but nobody claims or covers them. */
  KEEL_EDGE_CONSTANT = 1,
  KEEL_EDGE_GRAPH_OUTPUT = 2
};

/* A value in the graph. */
typedef struct keel_edge {
  const char* name;
  uint32_t id;
  uint32_t flags;
  const keel_type* type;
  int32_t rank; /* -1 if unknown */
  /* A negative entry names a size that is not known at load. Equal entries are equal sizes in every
   * run in which no tensor is empty; different ones may turn out equal too. */
  const int64_t* dims;
  const keel_node* producer;       /* null for a graph input or a weight */
  const keel_node* const* readers; /* one entry per use */
  size_t reader_count;
} keel_edge;

struct keel_node {
  const char* name;
  const char* domain; /* "" for ONNX's own */
  const char* op_type;
  int32_t version;                /* the opset that introduced this form of the operator */
  uint32_t id;                    /* its place in keel_graph.nodes */
  const keel_edge* const* inputs; /* null entries for optional ones that are left out */
  size_t input_count;
  const keel_edge* const* outputs; /* likewise */
  size_t output_count;
  const keel_attribute* attributes; /* with the schema's defaults filled in */
  size_t attribute_count;
  const keel_host* owner; /* the host table of the provider that has claimed it, or null */
};

typedef struct keel_graph {
  const keel_node* const* nodes; /* producers before readers */
  size_t node_count;
} keel_graph;

/* ---- Kernels */

#define KEEL_NO_EDGE UINT32_MAX

/* Without flags, a kernel's inputs and outputs are dense, and in its provider's space. */
enum {
  /* In host memory. The kernel has finished with it when `run` returns, even on a stream. */
  KEEL_PORT_HOST = 1,
  /* Input: in host memory, and `prepare` reads it. Each new content makes a new plan. */
  KEEL_PORT_VALUE = 2,
  /* Input: only its type and shape are needed, so it is never copied. For a constant that has been
   * packed, this lets the host drop the original. */
  KEEL_PORT_SHAPE_ONLY = 4,
  /* Input: arrives with `handle` set, in whatever space it is. Containers always do. */
  KEEL_PORT_HANDLE = 8,
  /* Input: may arrive with strides. */
  KEEL_PORT_STRIDED = 16,
  /* Output: `run` supplies it, with host->allocate_output or set_output. Containers always are. */
  KEEL_PORT_DYNAMIC = 32
};

typedef struct keel_port {
  uint32_t edge; /* a keel_edge's id, one from host->add_value, or KEEL_NO_EDGE */
  uint32_t flags;
} keel_port;

/* What `prepare` states about one output. It arrives with rank -1 and no aliasing. */
typedef struct keel_output_shape {
  int32_t rank;
  /* An input whose bytes from `view_offset` on already are this output, or -1. The host always
   * takes a view, so `run` does not write it. */
  int32_t view_of;
  uint64_t view_offset;
  /* Bit i: the output may take input i's memory, if the sizes match and nothing needs it later.
   * It does not if that memory is also another input, unless that input's bit is set too. */
  uint32_t may_overwrite;
  /* An input that this output starts with along `extend_axis`, or -1. If that input is KEEL_PORT_STRIDED,
   * the output may have strides too, and the same `data`: `run` then writes only the new part. */
  int32_t extends;
  int32_t extend_axis; /* the strides of either are those of a dense tensor that is longer along it */
  int32_t reserved[3]; /* leave zero */
  int64_t dims[KEEL_MAX_RANK];
} keel_output_shape;

typedef struct keel_shapes {
  const keel_tensor* const* inputs; /* `data` is set only under KEEL_PORT_VALUE; null if left out */
  keel_output_shape* outputs;
  uint32_t input_count;
  uint32_t output_count;
  uint64_t workspace_size;     /* out: scratch bytes that `run` needs, in the provider's space */
  void* prepared;              /* out: handed to `run`, which must not change it */
  void (*release)(void* data); /* out, optional: called on `prepared` when the plan is dropped */
  void* reserved[3];           /* leave zero */
} keel_shapes;

/* What one run owns on one provider. No two runs use the same lane at once. */
typedef struct keel_lane {
  const keel_space* space;
  void* stream;  /* see keel/ext/streams.h; null where the space has none */
  void* context; /* from keel_provider.create_context */
  void* reserved[5];
} keel_lane;

typedef struct keel_frame {
  const keel_tensor* const* inputs; /* null entries for ports without an edge */
  const keel_tensor* const* outputs;
  uint32_t input_count;
  uint32_t output_count;
  void* workspace;
  const keel_lane* lane;
  void* reserved[3];
} keel_frame;

/* One step. It may cover several nodes (a fusion, a compiled region) or none (a change of layout). */
typedef struct keel_kernel {
  size_t size;
  void* self;
  const char* name;
  const keel_node* const* nodes;
  size_t node_count;
  const keel_port* inputs;
  size_t input_count;
  const keel_port* outputs;
  size_t output_count;
  /* Checks the input shapes, and states every output that is not dynamic. [any thread] */
  keel_code (*prepare)(const void* self, keel_shapes* shapes);
  /* Computes, or queues the work on the lane's stream. It is not called when every output is a view
   * or empty. A string output is written as keel_string views of the inputs, of the kernel's own
   * memory or of host->scratch; the host copies the text. [any thread] */
  keel_code (*run)(const void* self, const void* prepared, const keel_frame* frame);
  void (*destroy)(void* self);
  /* Optional: another provider, on whose lane and in whose space this kernel runs. */
  const char* runs_on;
} keel_kernel;

/* ---- Memory and data transfer */

enum {
  /* The provider pools memory itself: the host keeps none back, and get_stats reports every key. */
  KEEL_ALLOCATOR_OWN_POOL = 1
};

/* Raw memory in the provider's space. The host puts its arena on top. [any thread] */
typedef struct keel_raw_allocator {
  size_t size;
  void* self;
  uint32_t flags;
  keel_code (*allocate)(void* self, size_t bytes, void** memory);
  void (*free)(void* self, void* memory, size_t bytes);
  /* Optional. Its keys are added to the host's counters, and replace those of the same name. */
  keel_code (*get_stats)(void* self, keel_stat_fn report, void* user);
  void (*trim)(void* self);       /* optional, for a provider with a pool */
  void (*reset_peak)(void* self); /* likewise */
} keel_raw_allocator;

typedef struct keel_copy {
  void* to;
  const void* from;
  size_t bytes;
  const keel_space* to_space;
  const keel_space* from_space;
} keel_copy;

/* [any thread] */
typedef struct keel_data_transfer {
  size_t size;
  void* self;
  int (*can_copy)(void* self, const keel_space* from, const keel_space* to);
  /* Queues a copy on `stream`, which is of this provider's space, or copies at once if that is null.
   * Both buffers stay valid until the stream has passed it. */
  keel_code (*copy)(void* self, const keel_copy* copy, void* stream);
} keel_data_transfer;

/* ---- Providers */

typedef struct keel_builder keel_builder;

typedef struct keel_provider {
  size_t size;
  void* self;
  keel_space space; /* providers may share one */
  /* Called after all its kernels, contexts and memory are gone. */
  void (*destroy)(void* self);
  /* Optional. Opens the device; called once, before anything but `claim` and the getters. [load] */
  keel_code (*start)(void* self);
  /* KEEL_OK takes the node; KEEL_UNSUPPORTED refuses it, and the text says why. [load] */
  keel_code (*claim)(void* self, const keel_graph* graph, const keel_node* node);
  /* Covers each of `nodes` (producers first) with exactly one host->add_kernel. [load] */
  keel_code (*create_kernels)(void* self, const keel_graph* graph, const keel_node* const* nodes,
                              size_t node_count, keel_builder* builder);
  /* Both tables live as long as the provider. One provider of each space must offer them. [load] */
  const keel_raw_allocator* (*get_allocator)(void* self);
  const keel_data_transfer* (*get_data_transfer)(void* self);
  /* Optional. Whatever kernels must change while they run, such as library handles. [any thread] */
  keel_code (*create_context)(void* self, void** context);
  void (*destroy_context)(void* self, void* context);
  /* Optional. The table of an extension in keel/ext, or null. [load] */
  const void* (*get_extension)(void* self, const char* name);
} keel_provider;

/* What a custom operator's rule states about one output. It arrives undefined, with rank -1. */
typedef struct keel_output_type {
  keel_dtype dtype;
  int32_t rank;
  int64_t dims[KEEL_MAX_RANK]; /* a size, an entry of an input's dims, or -1 for unknown */
} keel_output_type;

typedef struct keel_operator {
  size_t size;
  const char* domain;
  const char* op_type;
  int32_t since_version;
  /* The schema of an operator that ONNX does not define: checks the node and states its outputs.
   * Only the node's attributes and its inputs' types and dims are set. [any thread] */
  keel_code (*infer)(const keel_host* host, const struct keel_operator* self, const keel_node* node,
                     keel_output_type* outputs);
} keel_operator;

typedef void (*keel_device_fn)(void* user, const keel_space* space, const char* description);

typedef struct keel_plugin {
  size_t size;
  uint32_t abi_version; /* KEEL_ABI_VERSION */
  const char* name;
  const char* version;
  const char* description;
  /* Reads host->options, refusing those it does not know. Opens no device. `host` outlives the
   * provider. [any thread] */
  keel_code (*create_provider)(const keel_host* host, const keel_provider** provider);
  /* Optional. A static list that ends in null: what `keel plugins` shows, and custom schemas. */
  const keel_operator* const* (*get_operators)(void);
  /* Optional. [any thread] */
  keel_code (*list_devices)(const keel_host* host, keel_device_fn report, void* user);
} keel_plugin;

/* The one exported function. It has no side effects, and returns a static table. */
KEEL_EXPORT const keel_plugin* keel_plugin_entry(uint32_t host_abi_version);

/* ---- The host's services: one table per provider */

typedef struct keel_option {
  const char* key;
  const char* value;
} keel_option;

enum { KEEL_LOG_DEBUG = 0, KEEL_LOG_INFO = 1, KEEL_LOG_WARNING = 2 };

/* `worker` is below host->thread_count, and no two tasks of one call run with the same at once. */
typedef keel_code (*keel_task_fn)(void* user, int64_t task, int32_t worker);

struct keel_host {
  size_t size;
  uint32_t abi_version;
  int32_t thread_count;
  const char* plugin_path;
  const keel_option* options;
  size_t option_count;
  int32_t fuse; /* zero if the user wants one kernel per node */

  /* [any thread] */
  keel_code (*fail)(keel_code code, const char* text); /* keeps the text, and returns `code` */
  const char* (*last_error)(void);                     /* the text of this thread's last failure */
  void (*log)(const keel_host* host, int32_t level, const char* text);
  const void* (*get_extension)(const keel_host* host, const char* name);
  /* Runs tasks 0 to count - 1, and returns the first failure. Each worker starts on its own
   * contiguous share, and then helps the others. Calls may nest. */
  keel_code (*parallel_for)(const keel_host* host, int64_t count, keel_task_fn task, void* user);
  /* Memory for packed weights, in the provider's space, counted in its statistics. */
  keel_code (*reserve)(const keel_host* host, size_t bytes, void** memory);
  void (*unreserve)(const keel_host* host, void* memory);

  /* Values. A keel_value** receives a reference, which the caller releases. [any thread] */
  void (*retain)(keel_value* value);
  void (*release)(keel_value* value);
  const keel_tensor* (*view)(const keel_value* value);
  size_t (*item_count)(const keel_value* container);
  keel_value* (*item)(const keel_value* container, size_t index); /* borrowed */
  keel_code (*make_container)(keel_kind kind, keel_value* const* items, size_t count, keel_value** made);

  /* [load] Reads or computes a constant, into host memory. Release it once it is packed. */
  keel_code (*constant)(const keel_graph* graph, const keel_edge* edge, keel_value** value);
  /* [load] Declares a tensor that only this provider's kernels see, such as another layout. */
  keel_code (*add_value)(keel_builder* builder, const char* name, keel_dtype dtype, uint32_t* edge);
  /* [load] Copies the description. The host owns `self` from here on, even if this fails. */
  keel_code (*add_kernel)(keel_builder* builder, const keel_kernel* kernel);

  /* [in prepare] Host memory for `prepared`, aligned to 16, that lives as long as the plan; or null. */
  void* (*plan_memory)(keel_shapes* shapes, size_t bytes);

  /* [run] Gives a dynamic output its shape and memory, in frame->outputs[index]. */
  keel_code (*allocate_output)(const keel_frame* frame, uint32_t index, const int64_t* dims, int32_t rank);
  /* [run] Makes an existing value a dynamic output, without a copy. */
  keel_code (*set_output)(const keel_frame* frame, uint32_t index, keel_value* value);
  /* [run] A new tensor in the lane's space, for a container. Strings in it are copied when it
   * becomes part of an output. */
  keel_code (*make_tensor)(const keel_frame* frame, keel_dtype dtype, const int64_t* dims, int32_t rank,
                           keel_value** made);
  /* [run] The tensor `value` in `space`: itself, or a copy ordered before the lane's later work. */
  keel_code (*fetch)(const keel_frame* frame, keel_value* value, const keel_space* space, keel_value** there);
  /* [run] Host memory that lasts until the host has copied the string outputs; or null. */
  void* (*scratch)(const keel_frame* frame, size_t bytes);
  /* [any thread, during run] Nonzero once a long kernel should return KEEL_CANCELLED. */
  int (*cancelled)(const keel_frame* frame);
};

static_assert(sizeof(keel_port) == 8 && sizeof(keel_copy) == 40 && sizeof(keel_lane) == 64, "frozen");
static_assert(sizeof(keel_output_shape) == 168 && offsetof(keel_output_shape, dims) == 40, "frozen");
static_assert(sizeof(keel_shapes) == 72 && offsetof(keel_shapes, workspace_size) == 24, "frozen");
static_assert(sizeof(keel_frame) == 64 && offsetof(keel_frame, lane) == 32, "frozen");

#ifdef __cplusplus
}
#endif
#endif /* KEEL_PLUGIN_H_ */

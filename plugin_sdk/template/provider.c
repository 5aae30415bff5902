/* A complete provider in plain C: a device with its own memory, copies to and from it, statistics, and
 * two operators. The device is make-believe; each "DEVICE:" marks where calls to a real one go.
 * keel/plugin.h has the contract and the thread rule of every function here. */
#include <keel/plugin.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Both the plugin's name and its kind of memory, so that the provider is called "sample:0". */
#define NAME "sample"

/* One for each session. It is the `self` of all three tables, and of every kernel. */
typedef struct Device {
  const keel_host* host;
  keel_provider provider;
  keel_raw_allocator allocator;
  keel_data_transfer transfer;
  atomic_llong blocks, bytes; /* several threads may allocate at once */
} Device;

/* ---- Memory. The host pools blocks, enforces `memory_limit` and keeps the usual counters. */

static keel_code allocate(void* self, size_t bytes, void** memory) {
  Device* device = self;
  /* DEVICE: allocate. The host never reads or writes through these addresses. */
#ifdef _WIN32
  *memory = _aligned_malloc(bytes, KEEL_ALIGNMENT);
#else
  *memory = aligned_alloc(KEEL_ALIGNMENT, (bytes + KEEL_ALIGNMENT - 1) / KEEL_ALIGNMENT * KEEL_ALIGNMENT);
#endif
  if (!*memory) return device->host->fail(KEEL_OUT_OF_MEMORY, "the device is full");
  device->blocks += 1;
  device->bytes += (long long)bytes;
  return KEEL_OK;
}

static void deallocate(void* self, void* memory, size_t bytes) {
  Device* device = self;
  /* DEVICE: free. */
#ifdef _WIN32
  _aligned_free(memory);
#else
  free(memory);
#endif
  device->blocks -= 1;
  device->bytes -= (long long)bytes;
}

static keel_code get_stats(void* self, keel_stat_fn report, void* user) {
  Device* device = self;
  report(user, "DeviceBlocks", device->blocks);
  report(user, "DeviceBytes", device->bytes);
  return KEEL_OK;
}

/* ---- Data transfer. The host decides what to copy and when, and reaches other devices by way of "cpu". */

static int is_ours(const keel_space* space) { return strcmp(space->kind, NAME) == 0; }
static int is_host(const keel_space* space) { return strcmp(space->kind, "cpu") == 0; }

static int can_copy(void* self, const keel_space* from, const keel_space* to) {
  (void)self;
  return is_ours(from) ? is_ours(to) || is_host(to) : is_host(from) && is_ours(to);
}

/* `stream` is null unless the provider offers keel/ext/streams.h. */
static keel_code copy(void* self, const keel_copy* request, void* stream) {
  (void)self, (void)stream;
  /* DEVICE: upload, download or copy, as request->from_space and request->to_space say. */
  memmove(request->to, request->from, request->bytes);
  return KEEL_OK;
}

/* ---- Kernels. `prepare` sees each new set of shapes once; `run` may be in several threads at once. */

static int64_t count_of(const keel_tensor* tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor->rank; ++axis) count *= tensor->dims[axis];
  return count;
}

static keel_code prepare_unary(const void* self, keel_shapes* shapes) {
  (void)self;
  const keel_tensor* x = shapes->inputs[0];
  keel_output_shape* y = &shapes->outputs[0];
  y->rank = x->rank;
  for (int axis = 0; axis < x->rank; ++axis) y->dims[axis] = x->dims[axis];
  y->may_overwrite = 1; /* a bit for each input whose memory the output may take */
  return KEEL_OK;
}

static keel_code run_relu(const void* self, const void* prepared, const keel_frame* frame) {
  (void)self, (void)prepared;
  const float* x = frame->inputs[0]->data;
  float* y = frame->outputs[0]->data;
  const int64_t count = count_of(frame->outputs[0]);
  /* DEVICE: launch. Written this way round, a NaN stays one. */
  for (int64_t i = 0; i < count; ++i) y[i] = x[i] < 0 ? 0 : x[i];
  return KEEL_OK;
}

/* How far each input moves for a step along each axis of the output: not at all where it is broadcast. */
typedef struct Broadcast {
  int64_t strides[2][KEEL_MAX_RANK];
} Broadcast;

static keel_code prepare_binary(const void* self, keel_shapes* shapes) {
  const keel_host* host = ((const Device*)self)->host;
  Broadcast* broadcast = host->plan_memory(shapes, sizeof *broadcast);
  if (!broadcast) return host->fail(KEEL_OUT_OF_MEMORY, "out of memory");
  shapes->prepared = broadcast;

  const keel_tensor* const* inputs = shapes->inputs;
  keel_output_shape* y = &shapes->outputs[0];
  y->rank = inputs[0]->rank > inputs[1]->rank ? inputs[0]->rank : inputs[1]->rank;
  y->may_overwrite = 1 | 2;
  int64_t steps[2] = {1, 1};
  for (int axis = y->rank - 1; axis >= 0; --axis) {
    y->dims[axis] = 1;
    for (int i = 0; i < 2; ++i) {
      const int own_axis = axis - (y->rank - inputs[i]->rank);
      const int64_t size = own_axis < 0 ? 1 : inputs[i]->dims[own_axis];
      broadcast->strides[i][axis] = size == 1 ? 0 : steps[i];
      steps[i] *= size;
      if (size == 1 || size == y->dims[axis]) continue;
      /* The host adds the node and its inputs' shapes to the text. */
      if (y->dims[axis] != 1) return host->fail(KEEL_INVALID_ARGUMENT, "the shapes do not broadcast");
      y->dims[axis] = size;
    }
  }
  return KEEL_OK;
}

static keel_code run_add(const void* self, const void* prepared, const keel_frame* frame) {
  (void)self;
  const Broadcast* broadcast = prepared;
  const float *a = frame->inputs[0]->data, *b = frame->inputs[1]->data;
  const keel_tensor* y = frame->outputs[0];
  const int64_t count = count_of(y);
  /* DEVICE: launch. */
  for (int64_t i = 0; i < count; ++i) {
    int64_t in_a = 0, in_b = 0, rest = i;
    for (int axis = y->rank - 1; axis >= 0; rest /= y->dims[axis--]) {
      in_a += rest % y->dims[axis] * broadcast->strides[0][axis];
      in_b += rest % y->dims[axis] * broadcast->strides[1][axis];
    }
    ((float*)y->data)[i] = a[in_a] + b[in_b];
  }
  return KEEL_OK;
}

/* ---- From nodes to kernels */

typedef struct Operator {
  const char* op_type;
  int32_t since; /* the oldest version that the kernel is right for */
  keel_code (*prepare)(const void* self, keel_shapes* shapes);
  keel_code (*run)(const void* self, const void* prepared, const keel_frame* frame);
} Operator;

enum { kMostInputs = 2 }; /* of any operator below; each has one output */

static const Operator kOperators[] = {
    {"Add", 7, prepare_binary, run_add},
    {"Relu", 1, prepare_unary, run_relu},
};

static const Operator* find_operator(const keel_node* node) {
  for (size_t i = 0; i < sizeof kOperators / sizeof *kOperators; ++i) {
    if (!*node->domain && strcmp(node->op_type, kOperators[i].op_type) == 0) return &kOperators[i];
  }
  return NULL;
}

/* The host has checked the node against ONNX's schema. `keel inspect` shows the reason for a refusal. */
static keel_code claim(void* self, const keel_graph* graph, const keel_node* node) {
  (void)graph;
  const keel_host* host = ((Device*)self)->host;
  const Operator* op = find_operator(node);
  if (!op) return host->fail(KEEL_UNSUPPORTED, "unknown operator");
  if (node->version < op->since) return host->fail(KEEL_UNSUPPORTED, "this version of it is too old");
  if (node->inputs[0]->type->dtype != KEEL_FLOAT32) return host->fail(KEEL_UNSUPPORTED, "it is not float32");
  return KEEL_OK;
}

/* One kernel for each node; to fuse, give a kernel several. The host uploads the weights among its inputs. */
static keel_code create_kernels(void* self, const keel_graph* graph, const keel_node* const* nodes,
                                size_t node_count, keel_builder* builder) {
  (void)graph;
  for (size_t n = 0; n < node_count; ++n) {
    const keel_node* node = nodes[n];
    const Operator* op = find_operator(node);
    keel_port inputs[kMostInputs];
    for (size_t i = 0; i < node->input_count; ++i) inputs[i] = (keel_port){node->inputs[i]->id, 0};
    const keel_port output = {node->outputs[0]->id, 0};
    const keel_kernel kernel = {.size = sizeof kernel,
                                .self = self, /* or attributes of its own, with `destroy` to free them */
                                .name = op->op_type,
                                .nodes = &node,
                                .node_count = 1,
                                .inputs = inputs,
                                .input_count = node->input_count,
                                .outputs = &output,
                                .output_count = 1,
                                .prepare = op->prepare,
                                .run = op->run};
    const keel_code code = ((Device*)self)->host->add_kernel(builder, &kernel);
    if (code != KEEL_OK) return code;
  }
  return KEEL_OK;
}

/* ---- The provider and the plugin. Whatever a table leaves out is not offered. */

static const keel_raw_allocator* get_allocator(void* self) { return &((Device*)self)->allocator; }
static const keel_data_transfer* get_data_transfer(void* self) { return &((Device*)self)->transfer; }

/* Not create_provider, so that `keel inspect` can show what would be claimed on a machine with no device. */
static keel_code start(void* self) {
  (void)self;
  /* DEVICE: open it, or fail with KEEL_NOT_FOUND. */
  return KEEL_OK;
}

static void destroy(void* self) {
  /* DEVICE: close it, if it was opened. */
  free(self);
}

static keel_code create_provider(const keel_host* host, const keel_provider** provider) {
  if (host->option_count > 0) return host->fail(KEEL_INVALID_ARGUMENT, "it has no options");
  Device* device = calloc(1, sizeof *device);
  if (!device) return host->fail(KEEL_OUT_OF_MEMORY, "out of memory");
  device->host = host;
  device->allocator = (keel_raw_allocator){.size = sizeof(keel_raw_allocator),
                                           .self = device,
                                           .allocate = allocate,
                                           .free = deallocate,
                                           .get_stats = get_stats};
  device->transfer = (keel_data_transfer){
      .size = sizeof(keel_data_transfer), .self = device, .can_copy = can_copy, .copy = copy};
  device->provider = (keel_provider){.size = sizeof(keel_provider),
                                     .self = device,
                                     .space = {NAME, 0},
                                     .destroy = destroy,
                                     .start = start,
                                     .claim = claim,
                                     .create_kernels = create_kernels,
                                     .get_allocator = get_allocator,
                                     .get_data_transfer = get_data_transfer};
  *provider = &device->provider;
  return KEEL_OK;
}

const keel_plugin* keel_plugin_entry(uint32_t host_abi_version) {
  (void)host_abi_version; /* the host compares the versions */
  static const keel_plugin plugin = {.size = sizeof plugin,
                                     .abi_version = KEEL_ABI_VERSION,
                                     .name = NAME,
                                     .version = "1.0",
                                     .description = "A provider to copy",
                                     .create_provider = create_provider};
  return &plugin;
}

/* A provider with memory and streams of its own, and Relu, Add and com.example.Twice for float32.
 * It is right unless TOY_QUIRK names one of the quirks that test_check_plugin.py and test_compatibility.py
 * list. */
#include <keel/ext/regions.h>
#include <keel/ext/streams.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>

static int quirk(const char* name) {
  const char* chosen = getenv("TOY_QUIRK");
  return chosen && strcmp(chosen, name) == 0;
}

/* Every table has room behind it. That of an older plugin ends where `last` starts, and what follows is a
 * trap; that of a newer one has fields that this host must not read. */
#define SPARE 32
static void set_size(void* table, size_t size, size_t last) {
  const size_t known = quirk("shorter") ? last : size;
  memset((char*)table + known, 0x55, size + SPARE - known);
  *(size_t*)table = quirk("longer") ? size + SPARE : known;
}
#define TABLE(type)    \
  struct {             \
    type table;        \
    char spare[SPARE]; \
  }

typedef struct {
  const keel_host* host;
  atomic_llong bytes;
  TABLE(keel_provider) provider;
  TABLE(keel_raw_allocator) allocator;
  TABLE(keel_data_transfer) transfer;
  TABLE(keel_streams) streams;
  TABLE(keel_regions) regions;
} Toy;

/* ---- Work waits in its stream until somebody synchronises. */

typedef enum { kCopy, kRelu, kAdd, kTwice } Op;

typedef struct {
  Op op;
  void *to, *workspace;
  const void *a, *b;
  size_t count;
} Work;

enum { kWorkspace = 16, kMostQueued = 256 };

typedef struct {
  Work queued[kMostQueued];
  size_t count;
} Stream;

static void compute(const Work* work) {
  static float shared;
  float* y = work->to;
  const float *a = work->a, *b = work->b;
  if (quirk("aligned_only")) a = (const float*)((const char*)a - (uintptr_t)a % 16);
  if (quirk("two_passes")) a = memmove(y, a, work->count * sizeof *y);
  const int drops_nan = quirk("drops_nan"), accumulates = quirk("accumulates");
  const size_t count = quirk("no_tail") ? work->count / 4 * 4 : work->count;
  for (size_t i = 0; i < count; ++i) {
    const float x = drops_nan && isnan(a[i]) ? 0 : a[i];
    y[i] = (accumulates ? 0 * y[i] : 0) + (work->op == kAdd     ? x + b[i]
                                           : work->op == kTwice ? 2 * x
                                           : x < 0              ? 0
                                                                : x);
  }
  if (quirk("wrong_add") && work->op == kAdd) y[count / 2] += 0.25F;
  if (quirk("overruns")) y[count] = 0;
  if (quirk("underruns")) y[-1] = 0;
  if (quirk("overruns_workspace")) memset(work->workspace, 0, kWorkspace + 1);
  if (quirk("changes_input")) *(float*)work->a = 0;
  if (quirk("shares_scratch")) {
    shared = y[0];
    thrd_sleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    y[0] = shared;
  }
}

static void perform(const Work* work) {
  work->op == kCopy ? (void)memmove(work->to, work->a, work->count) : compute(work);
}

static keel_code synchronize(void* self, void* handle) {
  (void)self;
  Stream* stream = handle;
  for (size_t i = 0; i < stream->count; ++i) perform(&stream->queued[i]);
  stream->count = 0;
  return KEEL_OK;
}

static keel_code submit(Stream* stream, Work work) {
  if (stream && stream->count == kMostQueued) synchronize(NULL, stream);
  stream ? (void)(stream->queued[stream->count++] = work) : perform(&work);
  return KEEL_OK;
}

static keel_code create_stream(void* self, void** stream) {
  *stream = calloc(1, sizeof(Stream));
  return *stream ? KEEL_OK : ((Toy*)self)->host->fail(KEEL_OUT_OF_MEMORY, "no room for a stream");
}

static void destroy_owned(void* self, void* owned) {
  (void)self;
  free(owned);
}

/* ---- Memory */

static keel_code allocate(void* self, size_t bytes, void** memory) {
  Toy* toy = self;
  *memory = aligned_alloc(KEEL_ALIGNMENT, bytes);
  if (!*memory && !quirk("hides_failure")) return toy->host->fail(KEEL_OUT_OF_MEMORY, "the toy is full");
  toy->bytes += bytes;
  return KEEL_OK;
}

static void release(void* self, void* memory, size_t bytes) {
  if (!quirk("forgets_frees")) ((Toy*)self)->bytes -= bytes;
  free(memory);
}

static keel_code get_stats(void* self, keel_stat_fn report, void* user) {
  report(user, "TotalAllocated", ((Toy*)self)->bytes);
  if (quirk("forgets_frees")) report(user, "InUse", ((Toy*)self)->bytes);
  return KEEL_OK;
}

static int can_copy(void* self, const keel_space* from, const keel_space* to) {
  (void)self;
  return strcmp(from->kind, "toy") == 0 || strcmp(to->kind, "toy") == 0;
}

static keel_code copy(void* self, const keel_copy* copy, void* stream) {
  (void)self;
  const size_t bytes = quirk("copies_words") ? copy->bytes / 4 * 4 : copy->bytes;
  const int jumps_queue = quirk("uploads_at_once") && strcmp(copy->from_space->kind, "cpu") == 0;
  return submit(jumps_queue ? NULL : stream, (Work){kCopy, copy->to, NULL, copy->from, NULL, bytes});
}

/* ---- Kernels */

typedef struct {
  const keel_host* host;
  Op op;
  size_t stale_count;
  void* weights;
  char table[4096];
} Kernel;

static size_t count_of(const keel_tensor* tensor) {
  size_t count = 1;
  for (int32_t axis = 0; axis < tensor->rank; ++axis) count *= tensor->dims[axis];
  return count;
}

static keel_code prepare(const void* self, keel_shapes* shapes) {
  Kernel* kernel = (Kernel*)self;
  const keel_tensor* x = shapes->inputs[0];
  if (quirk("refuses_empty") && count_of(x) == 0) return kernel->host->fail(KEEL_UNSUPPORTED, "it is empty");
  if (quirk("keeps_shape")) kernel->stale_count = count_of(x);
  shapes->outputs[0].rank = x->rank;
  for (int32_t axis = 0; axis < x->rank; ++axis) shapes->outputs[0].dims[axis] = x->dims[axis];
  if (quirk("longer_output") && x->rank == 3) shapes->outputs[0].dims[2] += 1;
  shapes->outputs[0].may_overwrite = 3;
  shapes->workspace_size = kWorkspace;
  return KEEL_OK;
}

static keel_code run(const void* self, const void* prepared, const keel_frame* frame) {
  (void)prepared;
  const Kernel* kernel = self;
  if (quirk("crashes") && kernel->op == kAdd) abort();
  if (quirk("exits")) exit(0);
  if (quirk("hangs")) thrd_sleep(&(struct timespec){.tv_sec = 600}, NULL);
  void* leaked = NULL;
  if (quirk("leaks")) kernel->host->reserve(kernel->host, 1, &leaked);
  static void* volatile lost;
  if (quirk("leaks_heap")) lost = malloc(256);
  (void)lost;
  if (quirk("fails_silently")) return KEEL_DEVICE_ERROR;
  size_t count = count_of(quirk("longer_output") ? frame->inputs[0] : frame->outputs[0]);
  if (quirk("keeps_shape") && kernel->stale_count != count) count /= 2;
  void** first_stream = frame->lane->context;
  if (first_stream && !*first_stream) *first_stream = frame->lane->stream;
  return submit(first_stream && quirk("keeps_stream") ? *first_stream : frame->lane->stream,
                (Work){kernel->op, frame->outputs[0]->data, frame->workspace, frame->inputs[0]->data,
                       frame->inputs[frame->input_count - 1]->data, count});
}

static void destroy_kernel(void* self) {
  Kernel* kernel = self;
  kernel->host->unreserve(kernel->host, kernel->weights);
  if (!quirk("leaks_kernel")) free(kernel);
}

static keel_code create_context(void* self, void** context) {
  *context = calloc(1, sizeof(void*));
  return *context ? KEEL_OK : ((Toy*)self)->host->fail(KEEL_OUT_OF_MEMORY, "no room for a context");
}

static Op op_of(const keel_node* node) {
  if (strcmp(node->domain, "com.example") == 0 && strcmp(node->op_type, "Twice") == 0) return kTwice;
  if (*node->domain) return kCopy;
  return strcmp(node->op_type, "Relu") == 0 ? kRelu : strcmp(node->op_type, "Add") == 0 ? kAdd : kCopy;
}

static keel_code claim(void* self, const keel_graph* graph, const keel_node* node) {
  (void)graph;
  const keel_host* host = ((Toy*)self)->host;
  if (op_of(node) == kCopy || quirk("claims_nothing"))
    return host->fail(KEEL_UNSUPPORTED, "unknown operator");
  const keel_edge *a = node->inputs[0], *b = node->inputs[node->input_count - 1];
  if (a->type->dtype != KEEL_FLOAT32) return host->fail(KEEL_UNSUPPORTED, "it is not float32");
  int fits = a->rank >= 0 && a->rank == b->rank;
  for (int32_t axis = 0; fits && axis < a->rank; ++axis) fits = a->dims[axis] == b->dims[axis];
  return fits ? KEEL_OK : host->fail(KEEL_UNSUPPORTED, "the shapes may differ");
}

static keel_code add_kernel(const keel_host* host, const keel_node* const* node, keel_builder* builder) {
  void* weights = NULL;
  const keel_code code = host->reserve(host, 1, &weights);
  if (code != KEEL_OK) return quirk("mislabels_failure") ? host->fail(KEEL_FAILED, "oops") : code;
  Kernel* kernel = malloc(sizeof *kernel);
  if (!kernel) return host->fail(KEEL_OUT_OF_MEMORY, "no room for a kernel");
  *kernel = (Kernel){host, op_of(*node), 0, weights};
  const size_t count = (*node)->input_count;
  const keel_port inputs[] = {{(*node)->inputs[0]->id}, {(*node)->inputs[count - 1]->id}};
  const keel_port output = {(*node)->outputs[0]->id};
  TABLE(keel_kernel)
  made = {{0, kernel, (*node)->op_type, node, 1, inputs, count, &output, 1, prepare, run, destroy_kernel}};
  set_size(&made, sizeof made.table, offsetof(keel_kernel, runs_on));
  if (quirk("kernel_without_size")) made.table.size = 0;
  return host->add_kernel(builder, &made.table);
}

static keel_code create_kernels(void* self, const keel_graph* graph, const keel_node* const* nodes,
                                size_t count, keel_builder* builder) {
  (void)graph;
  keel_code code = KEEL_OK;
  for (size_t i = 0; i < count && code == KEEL_OK; ++i)
    code = add_kernel(((Toy*)self)->host, &nodes[i], builder);
  return code;
}

static keel_code compile(void* self, const keel_graph* graph, const keel_region* region,
                         keel_builder* builder) {
  return create_kernels(self, graph, region->nodes, region->node_count, builder);
}

/* ---- The provider and the plugin */

static keel_code start(void* self) {
  const keel_host* host = ((Toy*)self)->host;
  if (quirk("no_device")) return host->fail(KEEL_NOT_FOUND, "there is no toy");
  if (!host->get_extension(host, "keel.unheard_of/1") && !host->get_extension(host, "keel.native_ops/10"))
    return KEEL_OK;
  return host->fail(KEEL_FAILED, "the host offers an extension that does not exist");
}

static const keel_raw_allocator* get_allocator(void* self) { return &((Toy*)self)->allocator.table; }
static const keel_data_transfer* get_data_transfer(void* self) { return &((Toy*)self)->transfer.table; }

static const void* get_extension(void* self, const char* name) {
  if (quirk("only_compiles") && strcmp(name, KEEL_EXT_REGIONS) == 0) return &((Toy*)self)->regions.table;
  const size_t compared = sizeof KEEL_EXT_STREAMS - quirk("matches_prefix");
  return strncmp(name, KEEL_EXT_STREAMS, compared) == 0 ? &((Toy*)self)->streams.table : NULL;
}

static keel_code create_provider(const keel_host* host, const keel_provider** provider) {
  if (host->option_count > 0 && !quirk("ignores_options"))
    return host->fail(KEEL_INVALID_ARGUMENT, "it has no options");
  if (host->size != sizeof *host && quirk("exact_size")) return host->fail(KEEL_FAILED, "wrong size");
  Toy* toy = calloc(1, sizeof *toy);
  if (!toy) return host->fail(KEEL_OUT_OF_MEMORY, "no room for a provider");
  toy->host = host;
  toy->provider.table = (keel_provider){0,
                                        toy,
                                        {"toy"},
                                        free,
                                        start,
                                        claim,
                                        quirk("only_compiles") ? NULL : create_kernels,
                                        get_allocator,
                                        get_data_transfer,
                                        create_context,
                                        destroy_owned,
                                        get_extension};
  toy->allocator.table = (keel_raw_allocator){0, toy, 0, allocate, release, get_stats};
  toy->transfer.table = (keel_data_transfer){0, toy, can_copy, copy};
  toy->streams.table = (keel_streams){0, toy, create_stream, destroy_owned, synchronize};
  set_size(&toy->provider, sizeof(keel_provider), offsetof(keel_provider, create_context));
  set_size(&toy->allocator, sizeof(keel_raw_allocator), offsetof(keel_raw_allocator, get_stats));
  set_size(&toy->transfer, sizeof(keel_data_transfer), sizeof(keel_data_transfer));
  set_size(&toy->streams, sizeof(keel_streams), sizeof(keel_streams));
  toy->regions.table = (keel_regions){sizeof(keel_regions), toy, compile};
  if (quirk("provider_without_size")) toy->provider.table.size = 0;
  if (quirk("allocator_without_size")) toy->allocator.table.size = 0;
  if (quirk("transfer_without_size")) toy->transfer.table.size = 0;
  if (quirk("streams_without_size")) toy->streams.table.size = 0;
  if (!quirk("keeps_provider")) *provider = &toy->provider.table;
  return KEEL_OK;
}

static keel_code infer(const keel_host* host, const keel_operator* self, const keel_node* node,
                       keel_output_type* outputs) {
  (void)self;
  if (node->input_count != 1 || node->output_count != 1 || !node->inputs[0])
    return host->fail(KEEL_INVALID_ARGUMENT, "it has one input and one output");
  outputs->dtype = node->inputs[0]->type->dtype;
  outputs->rank = node->inputs[0]->rank;
  for (int32_t axis = 0; axis < outputs->rank; ++axis) outputs->dims[axis] = node->inputs[0]->dims[axis];
  return KEEL_OK;
}

static const keel_operator* const* get_operators(void) {
  static const keel_operator kTwiceSchema = {sizeof(keel_operator), "com.example", "Twice", 3, infer};
  static const keel_operator kAddEntry = {sizeof(keel_operator), "", "Add", 7};
  static const keel_operator kUnused = {sizeof(keel_operator), "com.example", "Unused", 1};
  static const keel_operator* const kAll[] = {&kTwiceSchema, &kAddEntry, &kUnused, NULL};
  return kAll;
}

const keel_plugin* keel_plugin_entry(uint32_t host_abi_version) {
  static TABLE(keel_plugin) plugin;
  if (quirk("no_table") || (quirk("exact_version") && host_abi_version > KEEL_ABI_VERSION + 50)) return NULL;
  const uint32_t version = quirk("next_major")       ? (KEEL_ABI_MAJOR + 1) << 16
                           : quirk("echoes_version") ? host_abi_version
                                                     : KEEL_ABI_VERSION + (quirk("longer") ? 7 : 0);
  plugin.table = (keel_plugin){0, version, "toy", "1", "A toy", create_provider, get_operators};
  set_size(&plugin, sizeof plugin.table, offsetof(keel_plugin, get_operators));
  if (quirk("no_size")) plugin.table.size = 0;
  return &plugin.table;
}

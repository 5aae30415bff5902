/* Keel's C API. keel/keel.hpp is the same for C++.
 *
 * - A function that returns keel_code leaves its text in keel_last_error() when it fails, and leaves
 *   every object usable.
 * - A `T**` argument receives an object that the caller releases. Objects keep what they need alive,
 *   so they may be released in any order. Releasing null does nothing.
 * - A returned pointer is borrowed, and lives as long as the object that it came from.
 * - Options and bindings are for one thread at a time; everything else may be shared. */
#ifndef KEEL_KEEL_H_
#define KEEL_KEEL_H_

#include <keel/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(_WIN32) && !defined(KEEL_BUILDING)
#define KEEL_API __declspec(dllimport)
#else
#define KEEL_API KEEL_EXPORT
#endif

typedef struct keel_options keel_options;
typedef struct keel_deployment keel_deployment;
typedef struct keel_runtime keel_runtime;
typedef struct keel_allocator keel_allocator;
typedef struct keel_session keel_session;
typedef struct keel_binding keel_binding;

/* Receives bytes that are valid during the call. */
typedef void (*keel_write_fn)(void* user, const char* data, size_t size);

KEEL_API const char* keel_version(void);
/* The text of this thread's last failure, valid until its next one. */
KEEL_API const char* keel_last_error(void);
/* "float32"; "undefined" and 0 for a number that is no type. */
KEEL_API const char* keel_dtype_name(keel_dtype dtype);
KEEL_API int32_t keel_dtype_bits(keel_dtype dtype);
/* Reads "cpu", "sim:1", or "sim" for device 0. */
KEEL_API keel_code keel_space_parse(const char* text, keel_space* space);

/* ---- Values */

/* A tensor of zeros, or of empty strings, in host memory. */
KEEL_API keel_code keel_value_create(keel_dtype dtype, const int64_t* dims, int32_t rank, keel_value** value);
/* A value over the caller's dense memory in any space, without a copy; only strings are copied.
 * On success `release`, if given, is called once Keel no longer needs the memory. */
KEEL_API keel_code keel_value_wrap(const keel_tensor* tensor, void (*release)(void* user), void* user,
                                   keel_value** value);
KEEL_API keel_code keel_value_create_container(keel_kind kind, keel_value* const* items, size_t count,
                                               keel_value** value);
/* Reads or writes ONNX's TensorProto, SequenceProto, MapProto or OptionalProto, in host memory. */
KEEL_API keel_code keel_value_from_proto(const void* bytes, size_t size, keel_kind kind, keel_value** value);
KEEL_API keel_code keel_value_to_proto(const keel_value* value, const char* name, keel_write_fn write,
                                       void* user);
KEEL_API void keel_value_retain(keel_value* value);
KEEL_API void keel_value_release(keel_value* value);
/* The view is dense, and its `space` is never null. For a cache that runs have been growing in place,
 * the first call makes a copy; if that fails, the result is null, and keel_last_error says why. */
KEEL_API const keel_tensor* keel_value_view(const keel_value* value);
/* The kind, type, shape and space, which never cost a copy. Do not use its `data` or `strides`. */
KEEL_API const keel_tensor* keel_value_outline(const keel_value* value);
KEEL_API size_t keel_value_item_count(const keel_value* container);
KEEL_API keel_value* keel_value_item(const keel_value* container, size_t index);

/* ---- Options. Wherever options are taken, null means the defaults. */

/* Starts from a copy of `base`. */
KEEL_API keel_code keel_options_create(const keel_options* base, keel_options** options);
KEEL_API void keel_options_release(keel_options* options);
/* Adds a provider after those already there: a name or a path, then any options, as in
 * "cuda:device=1,memory_limit=8GiB". The host itself reads `memory_limit`. */
KEEL_API keel_code keel_options_add_provider(keel_options* options, const char* provider);
/* Sets an option of the provider that was added last. */
KEEL_API keel_code keel_options_set_provider_option(keel_options* options, const char* key,
                                                    const char* value);
/* Adds the providers of `other`, with their options, but for those whose names are there already. */
KEEL_API keel_code keel_options_add_providers_of(keel_options* options, const keel_options* other);
KEEL_API keel_code keel_options_clear_providers(keel_options* options);
KEEL_API keel_code keel_options_add_plugin_path(keel_options* options, const char* folder);
/* 0, the default, means the processors that affinity and cgroup quotas allow. */
KEEL_API keel_code keel_options_set_threads(keel_options* options, int32_t threads);
/* With 0, a node that the named providers refuse is an error, and does not go to `cpu`. */
KEEL_API keel_code keel_options_set_fallback(keel_options* options, int enabled);
/* With 0, providers are asked for one kernel per node. */
KEEL_API keel_code keel_options_set_fusion(keel_options* options, int enabled);

/* ---- Deployments: models and their options, from a YAML file */

typedef struct keel_deployed_model {
  size_t size;
  const char* name;
  const char* path;
  const keel_options* options;
} keel_deployed_model;

KEEL_API keel_code keel_deployment_load(const char* path, keel_deployment** deployment);
KEEL_API void keel_deployment_release(keel_deployment* deployment);
/* The options that the file sets for all its models. */
KEEL_API const keel_options* keel_deployment_options(const keel_deployment* deployment);
KEEL_API size_t keel_deployment_model_count(const keel_deployment* deployment);
KEEL_API const keel_deployed_model* keel_deployment_model(const keel_deployment* deployment, size_t index);

/* ---- Runtimes: started providers, with their allocators and transfers. Each session has its own. */

KEEL_API keel_code keel_runtime_create(const keel_options* options, keel_runtime** runtime);
KEEL_API void keel_runtime_release(keel_runtime* runtime);
/* In priority order: "sim:0", "cpu". Null past the last. */
KEEL_API const char* keel_runtime_provider(const keel_runtime* runtime, size_t index);

/* A space's allocator has the space's name. A provider that shares another's space has one more,
 * under its own name. Null past the last. */
KEEL_API const char* keel_runtime_allocator_name(const keel_runtime* runtime, size_t index);
KEEL_API keel_code keel_runtime_allocator(keel_runtime* runtime, const char* name,
                                          keel_allocator** allocator);
KEEL_API void keel_allocator_release(keel_allocator* allocator);
KEEL_API const keel_space* keel_allocator_space(const keel_allocator* allocator);
KEEL_API keel_code keel_allocator_allocate(keel_allocator* allocator, size_t bytes, void** memory);
KEEL_API keel_code keel_allocator_free(keel_allocator* allocator, void* memory);
/* An uninitialised tensor, which keeps the allocator alive. */
KEEL_API keel_code keel_allocator_create_value(keel_allocator* allocator, keel_dtype dtype,
                                               const int64_t* dims, int32_t rank, keel_value** value);
/* Limit, InUse, TotalAllocated, MaxInUse, MaxAllocSize, NumAllocs, NumReserves, NumArenaExtensions,
 * NumArenaShrinkages, and then the provider's own keys. */
KEEL_API keel_code keel_allocator_get_stats(const keel_allocator* allocator, keel_stat_fn report, void* user);
/* Sets MaxInUse to InUse, and MaxAllocSize to zero. */
KEEL_API keel_code keel_allocator_reset_peak(keel_allocator* allocator);
/* Returns to the system all memory that only waits for reuse, the arenas of idle runs included. */
KEEL_API keel_code keel_allocator_trim(keel_allocator* allocator);

/* Copies between two tensors of one type and shape, in any two spaces. With a null `stream` the copy
 * has finished on return. Otherwise it is queued on that stream, which is of `to`'s space, or of
 * `from`'s if `to` is on the host; both values must then live until the stream has passed it. */
KEEL_API keel_code keel_runtime_copy(keel_runtime* runtime, const keel_value* from, keel_value* to,
                                     void* stream);
/* Reports what has been copied between different spaces so far, weights included, per direction. */
typedef void (*keel_transfer_fn)(void* user, const char* from, const char* to, int64_t count, int64_t bytes);
KEEL_API keel_code keel_runtime_get_transfers(const keel_runtime* runtime, keel_transfer_fn report,
                                              void* user);

/* A stream is the device's own handle, so one made elsewhere (a cudaStream_t) serves as well. */
KEEL_API keel_code keel_runtime_create_stream(keel_runtime* runtime, const keel_space* space, void** stream);
KEEL_API keel_code keel_runtime_synchronize(keel_runtime* runtime, const keel_space* space, void* stream);
KEEL_API keel_code keel_runtime_destroy_stream(keel_runtime* runtime, const keel_space* space, void* stream);

/* ---- Sessions */

KEEL_API keel_code keel_session_create(const char* path, const keel_options* options, keel_session** session);
/* The bytes are not needed after the call. Such a model cannot have external weights. */
KEEL_API keel_code keel_session_create_from_bytes(const void* bytes, size_t size, const keel_options* options,
                                                  keel_session** session);
/* Turns a model in ONNX's text syntax into the bytes of a file. */
KEEL_API keel_code keel_model_from_text(const char* text, keel_write_fn write, void* user);
KEEL_API void keel_session_release(keel_session* session);
KEEL_API keel_code keel_session_runtime(const keel_session* session, keel_runtime** runtime);

typedef int32_t keel_role;
enum {
  KEEL_INPUT = 0,
  KEEL_OUTPUT = 1,
  KEEL_OPTIONAL_INPUT = 2 /* an input with a default in the file, which a run may override */
};

/* An input or output, as the file declares it. */
typedef struct keel_io {
  size_t size;
  const char* name;
  const keel_type* type;
  const char* description;      /* "float32[batch,3,224,224]" */
  int32_t rank;                 /* -1 if undeclared */
  const int64_t* dims;          /* -1 where free */
  const char* const* dim_names; /* "" where fixed or unnamed */
} keel_io;

KEEL_API size_t keel_session_io_count(const keel_session* session, keel_role role);
KEEL_API const keel_io* keel_session_io(const keel_session* session, keel_role role, size_t index);

typedef struct keel_metadata {
  size_t size;
  const char* producer_name;
  const char* producer_version;
  const char* graph_name;
  const char* graph_description;
  const char* domain;
  const char* description;
  int64_t model_version;
  size_t custom_count;
  const char* const* custom_keys;
  const char* const* custom_values;
  size_t weight_file_count;
  const char* const* weight_files; /* of external weights, relative to the model's folder */
} keel_metadata;

KEEL_API const keel_metadata* keel_session_metadata(const keel_session* session);

/* A kernel or a copy that has finished. Tracing waits for the device after each. */
typedef struct keel_trace_event {
  size_t size;
  const char* name;     /* the kernel's, or "copy" */
  const char* detail;   /* its first node, or the size of the copy */
  const char* provider; /* or "FROM->TO" */
  int64_t start_ns;     /* on the steady clock */
  int64_t duration_ns;
} keel_trace_event;

/* An input or output of a step. */
typedef struct keel_step_port {
  const keel_tensor* tensor; /* null if left out; a dynamic output is set once the step has run */
  const char* name;          /* of an output that is a value of the model; otherwise "" */
  uint32_t may_overwrite;    /* of an output: bit i says that it may take input i's memory */
  /* Nonzero for dense numbers that the kernel reaches through `data` alone, and so may be anywhere. */
  int32_t movable;
} keel_step_port;

/* A kernel that is about to run, for tools that check kernels. */
typedef struct keel_step {
  size_t size;
  const char* name;
  const char* detail;          /* its first node */
  const char* provider;        /* the one that created it */
  const keel_step_port* ports; /* the inputs, and then the outputs */
  size_t input_count;
  size_t output_count;
  const keel_space* space; /* of the workspace */
  size_t workspace_size;
  /* Runs the kernel, and waits for the device. `addresses` is null, or has an entry for each port and one
   * more for the workspace; each that is not null is used in place of the plan's, for this call. */
  keel_code (*run)(const struct keel_step* step, void* const* addresses);
} keel_step;

typedef struct keel_run_options {
  size_t size;
  /* Optional. Once any thread stores a nonzero value there, the run soon fails with KEEL_CANCELLED. */
  const volatile int32_t* cancel;
  void (*trace)(void* user, const keel_trace_event* event); /* optional */
  void* trace_user;
  /* Optional. Called in place of each kernel, with every device idle, to run it once or more. It returns
   * KEEL_OK with the outputs in their places, or else what step->run returned. */
  keel_code (*intercept)(void* user, const keel_step* step);
  void* intercept_user;
  /* 0 for none. A run that has lasted this long fails with KEEL_CANCELLED, as if `cancel` were set then. */
  int64_t timeout_ns;
} keel_run_options;

/* Runs the model; any number of threads may at once. Null names mean the model's own order. Inputs
 * may be in any space. `outputs` receives new values in host memory. `options` may be null. */
KEEL_API keel_code keel_session_run(keel_session* session, const keel_run_options* options,
                                    const char* const* input_names, keel_value* const* inputs,
                                    size_t input_count, const char* const* output_names, keel_value** outputs,
                                    size_t output_count);

/* ---- IoBinding. Binding a name again replaces its value, and keeps its place in the order. */

KEEL_API keel_code keel_binding_create(keel_session* session, keel_binding** binding);
KEEL_API void keel_binding_release(keel_binding* binding);
/* Each run reads the value's memory anew, in whatever space it is. */
KEEL_API keel_code keel_binding_bind_input(keel_binding* binding, const char* name, keel_value* value);
/* Each run writes into the value's memory, which may also be bound as an input. */
KEEL_API keel_code keel_binding_bind_output(keel_binding* binding, const char* name, keel_value* value);
/* Each run leaves a new value in `space`, of whatever shape it produced. */
KEEL_API keel_code keel_binding_bind_output_to_space(keel_binding* binding, const char* name,
                                                     const keel_space* space);
/* `role` is KEEL_INPUT or KEEL_OUTPUT. Names and values are in binding order. */
KEEL_API keel_code keel_binding_clear(keel_binding* binding, keel_role role);
KEEL_API size_t keel_binding_count(const keel_binding* binding, keel_role role);
KEEL_API const char* keel_binding_name(const keel_binding* binding, keel_role role, size_t index);
/* Borrowed until the next run or bind: retain it to keep it. Null for an output that is bound to a
 * space, until a run has succeeded. */
KEEL_API keel_value* keel_binding_value(const keel_binding* binding, keel_role role, size_t index);
/* Runs queue their work in `space` on the caller's stream, and do not wait for it unless an output
 * goes to another space. Bound memory and the stream must stay valid until it has been synchronised.
 * keel_binding_clear_stream goes back to Keel's own, with runs that have finished on return. */
KEEL_API keel_code keel_binding_set_stream(keel_binding* binding, const keel_space* space, void* stream);
KEEL_API keel_code keel_binding_clear_stream(keel_binding* binding);
KEEL_API keel_code keel_binding_run(keel_binding* binding, const keel_run_options* options);
/* Waits for everything that this binding has queued, and reports a failure in it. */
KEEL_API keel_code keel_binding_synchronize(keel_binding* binding);

/* ---- Native ops: one operator, without a model */

KEEL_API keel_code keel_op_create(keel_runtime* runtime, const keel_op_desc* desc, keel_op** op);
KEEL_API void keel_op_release(keel_op* op);
KEEL_API const char* keel_op_provider(const keel_op* op);
/* Inputs may be in any space; one that is left out or constant may be null. Where outputs[i] is null,
 * it receives a new value in the op's space; otherwise it is checked and written to. The op has
 * finished on return. */
KEEL_API keel_code keel_op_invoke(keel_op* op, keel_value* const* inputs, size_t input_count,
                                  keel_value** outputs, size_t output_count);

/* ---- Reports, as JSON. docs/command.md describes them. */

typedef struct keel_input_shape {
  const char* name;
  const int64_t* dims;
  int32_t rank;
} keel_input_shape;

/* How a model would run: nodes, providers, kernels, copies and memory. Other inputs' free dimensions
 * take the size that `shapes` gives to their name, or 1. If a provider cannot start, it reports the claims
 * alone. */
KEEL_API keel_code keel_inspect(const char* path, const keel_options* options, const keel_input_shape* shapes,
                                size_t shape_count, keel_write_fn write, void* user);
/* The `providers` and the `graph` of that report, with the claims alone. It opens no device. */
KEEL_API keel_code keel_inspect_claims(const void* bytes, size_t size, const keel_options* options,
                                       keel_write_fn write, void* user);
/* Every plugin on the search path: its devices and operators, or why it does not load. */
KEEL_API keel_code keel_list_plugins(const keel_options* options, keel_write_fn write, void* user);

#ifdef __cplusplus
}
#endif
#endif /* KEEL_KEEL_H_ */

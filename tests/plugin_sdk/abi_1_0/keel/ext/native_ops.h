/* Native ops: offered by the host, so that a kernel can use any provider's operators.
 *
 * There are two ways to run one. Staged, it is prepared while the parent kernel is, its temporaries
 * join the parent's workspace, and running it allocates nothing. Eager, it is invoked in one call,
 * which also handles outputs whose size depends on data, and copies between spaces. */
#ifndef KEEL_EXT_NATIVE_OPS_H_
#define KEEL_EXT_NATIVE_OPS_H_

#include <keel/plugin.h>

#define KEEL_EXT_NATIVE_OPS "keel.native_ops/1"

typedef struct keel_op_info {
  size_t size;
  const char* provider;
  const keel_space* space;
  int32_t staged; /* zero if it can only be invoked */
  /* KEEL_PORT_HOST, _VALUE or _SHAPE_ONLY for each input: how `prepare` and `run` need it. */
  const uint32_t* input_flags;
  size_t input_count;
  const keel_dtype* output_dtypes;
  size_t output_count;
} keel_op_info;

typedef struct keel_op_plan {
  size_t size;
  const keel_tensor* const* outputs; /* types and shapes; null for omitted ones */
  uint64_t workspace_size;
} keel_op_plan;

/* [any thread], except that a call with a frame is [run]. */
typedef struct keel_native_ops {
  size_t size;
  /* The session's providers in priority order, and null past the last. */
  const char* (*provider_name)(const keel_host* host, size_t index);
  /* KEEL_OK if `create` would find a provider. Opens no device, so `claim` may ask. */
  keel_code (*supports)(const keel_host* host, const keel_op_desc* desc);
  keel_code (*create)(const keel_host* host, const keel_op_desc* desc, keel_op** op);
  /* Work that is already queued, and plans, keep what they need. */
  void (*destroy)(keel_op* op);
  const keel_op_info* (*info)(const keel_op* op);

  keel_code (*prepare)(const keel_op* op, const keel_tensor* const* inputs, const keel_op_plan** plan);
  void (*destroy_plan)(const keel_op_plan* plan);
  /* Runs on the frame's stream; without a frame, it has finished on return. Nothing is copied or
   * checked: `inputs`, `outputs` and `workspace` are addresses in the op's space (or the host's, as
   * input_flags say), of the prepared sizes. Outputs must not overlap inputs. */
  keel_code (*run)(const keel_op_plan* plan, const keel_frame* frame, const void* const* inputs,
                   void* const* outputs, void* workspace);

  /* Inputs may be in any space. Where `into` and into[i] are not null, output i is checked against
   * that tensor and written there. outputs[i] receives a reference either way (null if omitted). */
  keel_code (*invoke)(const keel_op* op, const keel_frame* frame, const keel_tensor* const* inputs,
                      const keel_tensor* const* into, keel_value** outputs);
} keel_native_ops;

#endif /* KEEL_EXT_NATIVE_OPS_H_ */

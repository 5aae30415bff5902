/* The vocabulary that the C API (keel/keel.h) and the plugin ABI (keel/plugin.h) share.
 *
 * A struct that starts with `size` holds its own sizeof there, and only ever grows at the end.
 * Every other struct is frozen. All text is UTF-8. */
#ifndef KEEL_TYPES_H_
#define KEEL_TYPES_H_

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef _WIN32
#define KEEL_EXPORT __declspec(dllexport)
#else
#define KEEL_EXPORT __attribute__((visibility("default")))
#endif

#define KEEL_MAX_RANK 16

/* Every code but KEEL_OK comes with a text, kept per thread. */
typedef int32_t keel_code;
enum {
  KEEL_OK = 0,
  KEEL_FAILED = 1,           /* a fault with no better code */
  KEEL_INVALID_ARGUMENT = 2, /* a wrong name, type, shape, option or run-time value */
  KEEL_INVALID_MODEL = 3,
  KEEL_UNSUPPORTED = 4, /* valid, but not offered */
  KEEL_NOT_FOUND = 5,   /* a file, plugin or device */
  KEEL_OUT_OF_MEMORY = 6,
  KEEL_DEVICE_ERROR = 7,
  KEEL_CANCELLED = 8
};

/* Element types, with ONNX's numbers and packing: types of fewer than 8 bits share bytes, the
 * first element in the lowest bits. A string element is a keel_string. */
typedef int32_t keel_dtype;
enum {
  KEEL_UNDEFINED = 0,
  KEEL_FLOAT32 = 1,
  KEEL_UINT8 = 2,
  KEEL_INT8 = 3,
  KEEL_UINT16 = 4,
  KEEL_INT16 = 5,
  KEEL_INT32 = 6,
  KEEL_INT64 = 7,
  KEEL_STRING = 8,
  KEEL_BOOL = 9,
  KEEL_FLOAT16 = 10,
  KEEL_FLOAT64 = 11,
  KEEL_UINT32 = 12,
  KEEL_UINT64 = 13,
  KEEL_COMPLEX64 = 14,
  KEEL_COMPLEX128 = 15,
  KEEL_BFLOAT16 = 16,
  KEEL_FLOAT8_E4M3FN = 17,
  KEEL_FLOAT8_E4M3FNUZ = 18,
  KEEL_FLOAT8_E5M2 = 19,
  KEEL_FLOAT8_E5M2FNUZ = 20,
  KEEL_UINT4 = 21,
  KEEL_INT4 = 22,
  KEEL_FLOAT4_E2M1 = 23,
  KEEL_FLOAT8_E8M0 = 24,
  KEEL_UINT2 = 25,
  KEEL_INT2 = 26
};

/* A value is a tensor or a container. A sequence holds any number of items, an optional none or
 * one, and a map two tensors of equal length: its keys and its values. */
typedef int32_t keel_kind;
enum { KEEL_TENSOR = 0, KEEL_SEQUENCE = 1, KEEL_MAP = 2, KEEL_OPTIONAL = 3 };

/* The type of a value. `dtype` is that of a tensor's elements or a map's keys; `item` is what a
 * container holds, and null for a tensor. */
typedef struct keel_type {
  keel_kind kind;
  keel_dtype dtype;
  const struct keel_type* item;
} keel_type;

/* Bytes that need not end in a zero. */
typedef struct keel_string {
  const char* data;
  size_t size;
} keel_string;

/* Where memory is. `kind` is padded with zeros, and ends in one. Host memory is {"cpu", 0}.
 * As text, a space reads "cpu" or "KIND:DEVICE". */
typedef struct keel_space {
  char kind[20];
  int32_t device;
} keel_space;

/* A value that the host owns, with a reference count. */
typedef struct keel_value keel_value;

/* A view of a value. For a container only `kind` and `handle` are set. */
typedef struct keel_tensor {
  void* data;
  const int64_t* dims;
  const int64_t* strides; /* in elements; null means dense and row-major */
  int32_t rank;
  keel_dtype dtype;
  const keel_space* space; /* null means host memory */
  keel_value* handle;      /* the value behind the view, where there is one */
  keel_kind kind;
  int32_t reserved[3]; /* zero */
} keel_tensor;

/* Attribute types, with ONNX's numbers, and what keel_attribute.data points to for each. */
enum {
  KEEL_ATTRIBUTE_FLOAT = 1,   /* float */
  KEEL_ATTRIBUTE_INT = 2,     /* int64_t */
  KEEL_ATTRIBUTE_STRING = 3,  /* keel_string */
  KEEL_ATTRIBUTE_TENSOR = 4,  /* keel_tensor, in host memory */
  KEEL_ATTRIBUTE_FLOATS = 6,  /* `count` floats */
  KEEL_ATTRIBUTE_INTS = 7,    /* `count` int64_t */
  KEEL_ATTRIBUTE_STRINGS = 8, /* `count` keel_string */
  KEEL_ATTRIBUTE_TYPE = 13    /* keel_type */
};

typedef struct keel_attribute {
  const char* name;
  const void* data;
  size_t count; /* 1 for the types that are not lists */
  int32_t type;
} keel_attribute;

/* Receives an allocator's statistics, one key at a time. The key is valid during the call. */
typedef void (*keel_stat_fn)(void* user, const char* key, int64_t value);

/* One operator, ready to run outside a graph: a native op. */
typedef struct keel_op keel_op;

typedef struct keel_op_input {
  keel_dtype dtype;    /* KEEL_UNDEFINED for an optional input that is left out */
  int32_t rank;        /* -1 if it is not known yet */
  const int64_t* dims; /* null, or negative entries, where they are not known yet */
  /* Optional: the input's contents for every call, in host memory, which lets a provider pack
   * them once. They are copied. The input is then ignored when the op runs, and may be null. */
  const keel_tensor* constant;
} keel_op_input;

/* Describes a native op. Nothing in it need outlive the call that it is given to. */
typedef struct keel_op_desc {
  size_t size;
  const char* domain; /* null or "" for ONNX's own */
  const char* op_type;
  int32_t opset;                    /* resolves as in a model; 0 for the newest */
  const keel_attribute* attributes; /* defaults are filled in */
  size_t attribute_count;
  const keel_op_input* inputs;
  size_t input_count;
  size_t output_count;
  uint64_t omitted_outputs; /* bit i leaves out optional output i */
  /* The op runs on the first provider that has it, among those with this name ("sim", "sim:1")
   * and in this space. Null allows any. */
  const char* provider;
  const keel_space* space;
} keel_op_desc;

static_assert(sizeof(void*) == 8, "Keel needs a 64-bit target");
static_assert(sizeof(keel_space) == 24 && sizeof(keel_type) == 16, "frozen");
static_assert(sizeof(keel_attribute) == 32 && sizeof(keel_op_input) == 24, "frozen");
static_assert(sizeof(keel_tensor) == 64 && offsetof(keel_tensor, rank) == 24, "frozen");
static_assert(offsetof(keel_tensor, space) == 32 && offsetof(keel_tensor, kind) == 48, "frozen");

#ifdef __cplusplus
}
#endif
#endif /* KEEL_TYPES_H_ */

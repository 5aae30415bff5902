// Values, and their direct path to and from NumPy.
#include "native.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

namespace keel::python {
namespace {

static_assert(std::is_same_v<npy_intp, int64_t>, "shapes are shared without conversion");

struct SharedType {
  keel_dtype keel;
  int numpy;
};

constexpr SharedType kSharedTypes[] = {{KEEL_FLOAT32, NPY_FLOAT32},     {KEEL_INT64, NPY_INT64},
                                       {KEEL_INT32, NPY_INT32},         {KEEL_BOOL, NPY_BOOL},
                                       {KEEL_FLOAT16, NPY_FLOAT16},     {KEEL_FLOAT64, NPY_FLOAT64},
                                       {KEEL_UINT8, NPY_UINT8},         {KEEL_INT8, NPY_INT8},
                                       {KEEL_UINT16, NPY_UINT16},       {KEEL_INT16, NPY_INT16},
                                       {KEEL_UINT32, NPY_UINT32},       {KEEL_UINT64, NPY_UINT64},
                                       {KEEL_COMPLEX64, NPY_COMPLEX64}, {KEEL_COMPLEX128, NPY_COMPLEX128}};

// Keel may let go of a value on any thread, with or without the GIL.
void release_owner(void* owner) {
  if (!Py_IsInitialized()) return;
  const nb::gil_scoped_acquire gil;
  Py_DECREF(static_cast<PyObject*>(owner));
}

void release_capsule(PyObject* capsule) {
  keel_value_release(static_cast<keel_value*>(PyCapsule_GetPointer(capsule, nullptr)));
}

Value wrap_address(uintptr_t address, keel_dtype dtype, const Shape& shape, const std::string& space,
                   nb::handle owner) {
  return wrap(pointer_from(address), dtype, shape, Space(space).raw(), owner);
}

nb::list texts_of(const Value& value) {
  nb::list texts;
  for (const keel_string& text : value.span<keel_string>()) texts.append(nb::bytes(text.data, text.size));
  return texts;
}

Value from_texts(const std::vector<nb::bytes>& texts, const Shape& shape) {
  std::vector<std::string> elements;
  elements.reserve(texts.size());
  for (const nb::bytes& text : texts) elements.emplace_back(text.c_str(), text.size());
  return Value::strings(elements, shape);
}

}  // namespace

Value wrap(void* data, keel_dtype dtype, std::span<const int64_t> dims, const keel_space* space,
           nb::handle owner) {
  if (dtype == KEEL_STRING) throw Error(KEEL_INVALID_ARGUMENT, "strings cannot be given by their address");
  const keel_tensor tensor{.data = data,
                           .dims = dims.data(),
                           .rank = static_cast<int32_t>(dims.size()),
                           .dtype = dtype,
                           .space = space};
  Value value = Value::adopt(detail::make<keel_value>(keel_value_wrap, &tensor, release_owner, owner.ptr()));
  owner.inc_ref();
  return value;
}

Value from_array(nb::handle object) {
  if (!PyArray_Check(object.ptr())) return {};
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  const auto* type = std::ranges::find(kSharedTypes, PyArray_TYPE(array), &SharedType::numpy);
  // That is: dense, row-major, aligned, and in the machine's byte order.
  if (type == std::end(kSharedTypes) || !PyArray_ISCARRAY_RO(array)) return {};
  const std::span<const int64_t> dims(PyArray_DIMS(array), PyArray_NDIM(array));
  return wrap(PyArray_DATA(array), type->keel, dims, nullptr, object);
}

nb::object to_array(const Value& value) {
  const keel_tensor& tensor = value.view();
  const auto* type = std::ranges::find(kSharedTypes, tensor.dtype, &SharedType::keel);
  if (tensor.kind != KEEL_TENSOR || type == std::end(kSharedTypes) || !value.space().is_host()) return {};
  nb::object array = nb::steal(PyArray_SimpleNewFromData(tensor.rank, tensor.dims, type->numpy, tensor.data));
  PyObject* owner = array.is_valid() ? PyCapsule_New(value.raw(), nullptr, release_capsule) : nullptr;
  if (!owner) throw nb::python_error();
  keel_value_retain(value.raw());
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner) < 0) {
    throw nb::python_error();
  }
  return array;
}

void bind_values(nb::module_& module) {
  if (_import_array() < 0) throw nb::python_error();
  module.def("dtype_bits", keel_dtype_bits);
  module.def("space_name", [](const std::string& text) { return Space(text).name(); });

  nb::class_<Value>(module, "Value")
      .def_static("wrap", wrap_address, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def_static("from_texts", from_texts)
      .def_static("container", Value::container)
      .def_prop_ro("kind", &Value::kind)
      .def_prop_ro("dtype", [](const Value& value) { return static_cast<keel_dtype>(value.dtype()); })
      .def_prop_ro("shape", &Value::shape)
      .def_prop_ro("space", [](const Value& value) { return value.space().name(); })
      .def_prop_ro("address", [](const Value& value) { return reinterpret_cast<uintptr_t>(value.data()); })
      .def_prop_ro("nbytes", &Value::bytes)
      .def("items", &Value::items)
      .def("texts", texts_of);
}

}  // namespace keel::python

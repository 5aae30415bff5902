// The Open Inference Protocol's element types.
#pragma once

#include <keel/sdk/dtype.hpp>
#include <utility>

namespace keel::server {

using sdk::DType;

inline constexpr std::pair<DType, std::string_view> kDatatypes[] = {
    {DType::kBool, "BOOL"},     {DType::kUint8, "UINT8"},   {DType::kUint16, "UINT16"},
    {DType::kUint32, "UINT32"}, {DType::kUint64, "UINT64"}, {DType::kInt8, "INT8"},
    {DType::kInt16, "INT16"},   {DType::kInt32, "INT32"},   {DType::kInt64, "INT64"},
    {DType::kFloat16, "FP16"},  {DType::kBFloat16, "BF16"}, {DType::kFloat32, "FP32"},
    {DType::kFloat64, "FP64"},  {DType::kString, "BYTES"}};

// Empty for a type that the protocol lacks.
constexpr std::string_view datatype_of(DType dtype) {
  for (const auto& [type, name] : kDatatypes) {
    if (type == dtype) return name;
  }
  return {};
}

}  // namespace keel::server

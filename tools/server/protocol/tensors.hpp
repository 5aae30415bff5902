// A request's tensors, from JSON or from binary data. Both throw Refusal.
#pragma once

#include <boost/json/fwd.hpp>
#include <keel/keel.hpp>

namespace keel::server {

// `data` is flat, or nested as `shape` is.
Value tensor_from_json(const boost::json::value& data, DType dtype, const Shape& shape);

Value tensor_from_bytes(std::string_view bytes, DType dtype, const Shape& shape);

}  // namespace keel::server

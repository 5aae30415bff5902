// A request's tensors, from JSON or from binary data. Both throw Refusal.
#pragma once

#include <boost/json/fwd.hpp>
#include <keel/keel.hpp>

namespace keel::server {

// Fills a tensor while its `data` is parsed, which is flat, or nested as the shape is.
class JsonTensor {
 public:
  using Store = bool (*)(const boost::json::value& element, void* elements, int64_t index);

  // Exactly `count` elements will follow.
  JsonTensor(DType dtype, Shape shape, int64_t count);

  void open_list();
  void close_list();
  void add(const boost::json::value& element);
  void add_string(std::string_view element);
  Value finish();

 private:
  struct List {
    int64_t size = 0;
    bool nests = false;
  };

  void add_item(bool is_list);
  [[noreturn]] void refuse_element() const;

  DType dtype_;
  Shape shape_;
  Store store_;
  std::vector<List> lists_;  // that are open
  int64_t next_ = 0;
  Value tensor_;
  void* elements_ = nullptr;
  std::vector<keel_string> strings_;  // only their sizes, until finish()
  std::string text_;
};

Value tensor_from_bytes(std::string_view bytes, DType dtype, const Shape& shape);

}  // namespace keel::server

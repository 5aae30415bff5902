#include "server/protocol/document.hpp"

#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/value_stack.hpp>

#include "server/refusal.hpp"

namespace keel::server {
namespace {

namespace json = boost::json;
using Code = boost::system::error_code;

// The request, its list of inputs, and an input.
constexpr int kInputDepth = 3;
// Enough for thousands of inputs, in a tree of a few megabytes.
constexpr size_t kMostValues = 100'000;

// Takes a parser's events. The first pass has a tree to build, and the second has targets to fill.
class Pass {
 public:
  // Boost.JSON asks for these, but the size of the body bounds them all.
  static constexpr size_t max_array_size = SIZE_MAX, max_object_size = SIZE_MAX;
  static constexpr size_t max_string_size = json::string::max_size(), max_key_size = max_string_size;

  Pass(json::value_stack* tree, Document::Targets* targets) : tree_(tree), targets_(targets) {}

  // Whose list is being read, if anybody's.
  const Document::Target* target() const { return target_; }

  bool on_array_begin(Code&) {
    if (std::exchange(follows_data_key_, false)) begin_data();
    ++depth_;
    if (target_) target_->tensor.open_list();
    return true;
  }

  bool on_array_end(size_t size, Code&) {
    --depth_;
    if (target_) target_->tensor.close_list();
    if (in_data_ && depth_ == kInputDepth) {
      end_data();
    } else if (grows_tree()) {
      tree_->push_array(size);
    }
    return true;
  }

  bool on_object_begin(Code&) {
    // Among elements it is a wrong one, which a null stands for as well.
    if (in_data_) take(nullptr);
    follows_data_key_ = false;
    ++depth_;
    return true;
  }

  bool on_object_end(size_t size, Code&) {
    --depth_;
    if (grows_tree()) tree_->push_object(size);
    return true;
  }

  bool on_key(std::string_view last, size_t, Code&) {
    text_ += last;
    follows_data_key_ = depth_ == kInputDepth && text_ == "data";
    if (grows_tree()) tree_->push_key(text_);
    text_.clear();
    return true;
  }

  bool on_string(std::string_view last, size_t, Code&) {
    text_ += last;
    count_element();
    if (target_) target_->tensor.add_string(text_);
    if (grows_tree()) tree_->push_string(text_);
    text_.clear();
    return true;
  }

  bool on_key_part(std::string_view part, size_t, Code&) { return keep(part); }
  bool on_string_part(std::string_view part, size_t, Code&) { return keep(part); }
  bool on_int64(int64_t number, std::string_view, Code&) {
    return take(number, &json::value_stack::push_int64);
  }
  bool on_uint64(uint64_t number, std::string_view, Code&) {
    return take(number, &json::value_stack::push_uint64);
  }
  bool on_double(double number, std::string_view, Code&) {
    return take(number, &json::value_stack::push_double);
  }
  bool on_bool(bool truth, Code&) { return take(truth, &json::value_stack::push_bool); }

  bool on_null(Code&) {
    take(nullptr);
    if (grows_tree()) tree_->push_null();
    return true;
  }

  static bool on_document_begin(Code&) { return true; }
  static bool on_document_end(Code&) { return true; }
  static bool on_number_part(std::string_view, Code&) { return true; }
  static bool on_comment_part(std::string_view, Code&) { return true; }
  static bool on_comment(std::string_view, Code&) { return true; }

 private:
  void begin_data() {
    in_data_ = true;
    count_ = 0;
    if (!targets_) return;
    const auto found = targets_->find(id_);
    if (found != targets_->end()) target_ = &found->second;
  }

  void end_data() {
    in_data_ = false;
    target_ = nullptr;
    if (grows_tree()) {
      tree_->push_int64(id_);
      tree_->push_int64(count_);
      tree_->push_array(2);
    }
    ++id_;
  }

  // Whether what has just been read belongs in the tree.
  bool grows_tree() {
    if (!tree_ || in_data_) return false;
    if (++values_ > kMostValues)
      bad_request("the JSON has more than {} values besides its inputs' 'data'", kMostValues);
    return true;
  }

  bool keep(std::string_view part) {
    text_ += part;
    return true;
  }

  void count_element() {
    follows_data_key_ = false;
    ++count_;
  }

  template <class T>
  void take(T element) {
    count_element();
    if (target_) target_->tensor.add(element);
  }

  template <class T>
  bool take(T element, void (json::value_stack::*push)(T)) {
    take(element);
    if (grows_tree()) (tree_->*push)(element);
    return true;
  }

  json::value_stack* tree_;
  Document::Targets* targets_;
  Document::Target* target_ = nullptr;
  std::string text_;
  int depth_ = 0;
  bool follows_data_key_ = false, in_data_ = false;
  int64_t id_ = 0, count_ = 0;
  size_t values_ = 0;
};

void parse(std::string_view text, size_t max_depth, json::value_stack* tree, Document::Targets* targets) {
  json::parse_options options;
  options.max_depth = max_depth;
  options.numbers = json::number_precision::precise;
  options.allow_infinity_and_nan = true;
  json::basic_parser<Pass> parser(options, tree, targets);
  Code error;
  size_t parsed = 0;
  try {
    parsed = parser.write_some(false, text.data(), text.size(), error);
  } catch (const Refusal& refusal) {
    const Document::Target* target = parser.handler().target();
    if (!target) throw;
    bad_request("input '{}': {}", target->name, refusal.what());
  }
  if (!error && parsed < text.size()) error = json::error::extra_data;
  if (error == json::error::too_deep)
    bad_request("the JSON nests more than {} deep (max_json_depth)", max_depth);
  if (error) bad_request("the request is not valid JSON: {} after {} bytes", error.message(), parsed);
}

}  // namespace

Document::Document(std::string_view text, size_t max_depth)
    : text_(text), max_depth_(max_depth), root_(json::storage_ptr(&memory_)) {
  alignas(json::value) unsigned char stack[1024];
  json::value_stack tree({}, stack, sizeof stack);
  tree.reset(&memory_);
  parse(text, max_depth, &tree, nullptr);
  root_ = tree.release();
}

void Document::fill(Targets& targets) const {
  if (!targets.empty()) parse(text_, max_depth_, nullptr, &targets);
}

}  // namespace keel::server

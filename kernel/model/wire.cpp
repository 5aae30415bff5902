// Walks protobuf's wire format down to the tensors, to leave their data in the file.
#include <onnx/onnx_pb.h>

#include "model/files.hpp"
#include "model/limits.hpp"

namespace keel::host {
namespace {

// Smaller fields are copied without a look inside.
constexpr uint64_t kLarge = 4096;

enum class Message { kOther, kModel, kFunction, kGraph, kNode, kAttribute, kTensor };
enum WireType { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

Message message_in(Message parent, uint64_t field) {
  constexpr struct {
    Message parent;
    uint64_t field;
    Message child;
  } kPaths[] = {{Message::kModel, onnx::ModelProto::kGraphFieldNumber, Message::kGraph},
                {Message::kModel, onnx::ModelProto::kFunctionsFieldNumber, Message::kFunction},
                {Message::kFunction, onnx::FunctionProto::kNodeFieldNumber, Message::kNode},
                {Message::kGraph, onnx::GraphProto::kNodeFieldNumber, Message::kNode},
                {Message::kGraph, onnx::GraphProto::kInitializerFieldNumber, Message::kTensor},
                {Message::kNode, onnx::NodeProto::kAttributeFieldNumber, Message::kAttribute},
                {Message::kAttribute, onnx::AttributeProto::kGFieldNumber, Message::kGraph},
                {Message::kAttribute, onnx::AttributeProto::kTFieldNumber, Message::kTensor}};
  for (const auto& path : kPaths) {
    if (path.parent == parent && path.field == field) return path.child;
  }
  return Message::kOther;
}

class Walker {
 public:
  Walker(const Source& source, std::string& out) : source_(source), out_(out) {}

  void copy(Message message, uint64_t end, int depth) {
    if (depth > kMessagesPerGraph * (kDeepestNesting + 2)) nested_too_deeply();
    std::string reference;
    // Fields that stay as they are, from here to the position, are copied together.
    uint64_t unchanged = position_;
    while (position_ < end) {
      const uint64_t start = position_;
      if (start + kLongestHeader > window_end_) {
        append(std::exchange(unchanged, start), start);
        move_window();
      }
      const uint64_t tag = varint(end);
      const uint64_t after_tag = position_;
      const uint64_t type = tag & 7;
      if (type != kVarint && type != kFixed64 && type != kBytes && type != kFixed32)
        invalid_model("it is not an ONNX model");
      const uint64_t value = type == kFixed64 ? 8 : type == kFixed32 ? 4 : varint(end);
      const uint64_t length = type == kVarint ? 0 : value;
      if (length > end - position_) truncated();
      const bool large = type == kBytes && length >= kLarge;
      const bool is_data =
          large && message == Message::kTensor && tag >> 3 == onnx::TensorProto::kRawDataFieldNumber;
      const Message child = large ? message_in(message, tag >> 3) : Message::kOther;
      if (!is_data && child == Message::kOther) {
        position_ += length;
        continue;
      }
      append(unchanged, is_data ? start : after_tag);
      if (is_data) {
        reference = refer_to(length);
      } else {
        copy_with_length(child, position_ + length, depth + 1);
      }
      unchanged = position_;
    }
    append(unchanged, position_);
    // Last, since later fields of a message override earlier ones.
    out_ += reference;
  }

 private:
  // A tag and a length.
  static constexpr uint64_t kLongestHeader = 20;

  [[noreturn]] static void truncated() { invalid_model("it is truncated, or not an ONNX model"); }

  // The length is known only afterwards, so it is written in five bytes whatever its size.
  void copy_with_length(Message message, uint64_t end, int depth) {
    constexpr int kBytesOfLength = 5;
    const size_t start = out_.append(kBytesOfLength, '\0').size() - kBytesOfLength;
    copy(message, end, depth);
    uint64_t length = out_.size() - start - kBytesOfLength;
    for (int i = 0; i < kBytesOfLength; ++i, length >>= 7)
      out_[start + i] = static_cast<char>((length & 0x7F) | (i + 1 < kBytesOfLength ? 0x80 : 0));
  }

  // Small after a jump, where the next weight may be near, and growing while the walk reads on.
  void move_window() {
    const size_t wanted =
        position_ > window_end_ + kLarge ? 1024 : std::clamp<size_t>(2 * window_.size(), 1024, 65536);
    window_.resize(std::min<uint64_t>(wanted, source_.size() - position_));
    source_.read(position_, window_.data(), window_.size());
    window_start_ = position_;
    window_end_ = position_ + window_.size();
  }

  void append(uint64_t begin, uint64_t end) {
    if (begin == end) return;
    const uint64_t seen = std::clamp(window_end_, begin, end);
    if (seen > begin) out_.append(window_, begin - window_start_, seen - begin);
    out_.resize(out_.size() + end - seen);
    source_.read(seen, out_.data() + out_.size() - (end - seen), end - seen);
  }

  uint64_t varint(uint64_t end) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && position_ < end; shift += 7) {
      const auto byte = static_cast<uint8_t>(window_[position_++ - window_start_]);
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    truncated();
  }

  // Steps over `length` bytes, and returns the fields of a TensorProto that point to them.
  std::string refer_to(uint64_t length) {
    onnx::TensorProto tensor;
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    const std::pair<const char*, std::string> entries[] = {{"location", std::string(kOwnFile)},
                                                           {"offset", std::to_string(position_)},
                                                           {"length", std::to_string(length)}};
    for (const auto& [key, value] : entries) {
      auto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    position_ += length;
    return tensor.SerializeAsString();
  }

  const Source& source_;
  std::string& out_;
  uint64_t position_ = 0;
  std::string window_;
  uint64_t window_start_ = 0, window_end_ = 0;
};

}  // namespace

std::string read_without_weights(const Source& source) {
  std::string out;
  // Room that is never written costs nothing, and growing would touch twice as many pages.
  out.reserve(std::min<uint64_t>(source.size() + kLarge, 16 << 20));
  Walker(source, out).copy(Message::kModel, source.size(), 0);
  return out;
}

}  // namespace keel::host

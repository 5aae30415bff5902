#include "model/other_formats.hpp"

namespace keel::host {
namespace {

struct Signature {
  size_t offset;
  std::string_view bytes;
  const char* what;
};

constexpr const char* kPickle =
    "a pickle, as from scikit-learn or an older PyTorch; export the model to ONNX";
constexpr const char* kText = "in ONNX's text syntax; convert it with onnx.parser";
constexpr const char* kPointer = "a Git LFS pointer; fetch the file with `git lfs pull`";
constexpr const char* kPage = "a web page; download the raw file";

constexpr Signature kSignatures[] = {
    {0, "version https://git-lfs", kPointer},
    {0, "PK\x03\x04", "a zip archive; unpack it, or if it is a PyTorch checkpoint, export the model to ONNX"},
    {0, "\x1f\x8b", "compressed with gzip; unpack it"},
    {257, "ustar", "a tar archive; unpack it"},
    {8, "{\"", "a safetensors file, which holds only weights; export the model to ONNX"},
    {0, "\x80\x02", kPickle},
    {0, "\x80\x03", kPickle},
    {0, "\x80\x04", kPickle},
    {0, "\x80\x05", kPickle},
    {0, "GGUF", "a GGUF file; look for the model's ONNX export"},
    {0, "\x89HDF", "an HDF5 file, as from Keras; export the model to ONNX"},
    {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
    {4, "ORTM", "in ONNX Runtime's own .ort format; use the .onnx file that it was made from"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "<!DOCTYPE", kPage},
    {0, "<!doctype", kPage},
    {0, "<html", kPage},
    {0, "<\n   ir_version", kText},
    {0, "<ir_version", kText}};

}  // namespace

const char* recognise_other_format(const Source& source) {
  std::string start(std::min<uint64_t>(source.size(), 512), '\0');
  source.read(0, start.data(), start.size());
  for (const auto& [offset, bytes, what] : kSignatures) {
    // GitHub's pages begin with blank lines.
    const size_t at = what == kPage ? start.find_first_not_of(" \t\r\n") : offset;
    if (at < start.size() && std::string_view(start).substr(at).starts_with(bytes)) return what;
  }
  return nullptr;
}

bool is_lfs_pointer(const Source& source) {
  constexpr uint64_t kLongestPointer = 1024;
  return source.size() <= kLongestPointer && recognise_other_format(source) == kPointer;
}

}  // namespace keel::host

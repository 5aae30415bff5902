#include "plugins/cpu/conv/naive.hpp"

#include <cmath>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <numeric>
#include <sstream>

namespace keel::test {
namespace {

int64_t size_of(const Shape& dims) {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies());
}
Shape spatial(const Value& tensor) { return {tensor.dims().begin() + 2, tensor.dims().end()}; }

int64_t extent(const Sliding& sliding, size_t axis) {
  return (sliding.kernel[axis] - 1) * sliding.dilations[axis] + 1;
}
int64_t padding(const Sliding& sliding, size_t axis) {
  return sliding.pads_begin[axis] + sliding.pads_end[axis];
}

Shape slid(Shape dims, const Sliding& sliding) {
  for (size_t i = 0; i < dims.size(); ++i) {
    dims[i] = (dims[i] + padding(sliding, i) - extent(sliding, i)) / sliding.strides[i] + 1;
  }
  return dims;
}

// The window at `position` has tap `tap` on `pixel`. All three are row-major indices.
struct Contact {
  int64_t position, tap, pixel;
};

std::vector<Contact> contacts(const Shape& positions, const Shape& pixels, const Sliding& sliding) {
  std::vector<Contact> all{{0, 0, 0}};
  for (size_t i = 0; i < pixels.size(); ++i) {
    std::vector<Contact> longer;
    for (const Contact& before : all) {
      for (int64_t position = 0; position < positions[i]; ++position) {
        for (int64_t tap = 0; tap < sliding.kernel[i]; ++tap) {
          const int64_t pixel =
              position * sliding.strides[i] - sliding.pads_begin[i] + tap * sliding.dilations[i];
          if (pixel < 0 || pixel >= pixels[i]) continue;
          longer.push_back({before.position * positions[i] + position, before.tap * sliding.kernel[i] + tap,
                            before.pixel * pixels[i] + pixel});
        }
      }
    }
    all = std::move(longer);
  }
  return all;
}

// Calls fill(image, channel, sums) for each plane of a new tensor.
template <class Fill>
Value by_planes(int64_t batch, int64_t channels, Shape dims, const Fill& fill) {
  std::vector<float> all;
  for (int64_t plane = 0; plane < batch * channels; ++plane) {
    std::vector<double> sums(size_of(dims));
    fill(plane / channels, plane % channels, sums);
    all.insert(all.end(), sums.begin(), sums.end());
  }
  dims.insert(dims.begin(), {batch, channels});
  return floats(all, dims);
}

const float* plane(const Value& tensor, int64_t first, int64_t second) {
  return static_cast<const float*>(tensor.data()) +
         (first * tensor.dims()[1] + second) * size_of(spatial(tensor));
}

}  // namespace

Sliding Sliding::uniform(size_t rank, int64_t kernel, int64_t stride, int64_t pad, int64_t dilation) {
  return {Shape(rank, kernel), Shape(rank, stride), Shape(rank, dilation), Shape(rank, pad),
          Shape(rank, pad)};
}

std::string Sliding::attributes() const {
  Shape pads = pads_begin;
  pads.insert(pads.end(), pads_end.begin(), pads_end.end());
  return "kernel_shape=" + list_text(kernel) + ", strides=" + list_text(strides) +
         ", dilations=" + list_text(dilations) + ", pads=" + list_text(pads);
}

Value naive_conv(const Value& x, const Value& weights, const Value& bias, const Sliding& sliding) {
  const Shape output = slid(spatial(x), sliding);
  const std::vector<Contact> all = contacts(output, spatial(x), sliding);
  const int64_t outputs = weights.dims()[0];
  const int64_t inputs = weights.dims()[1];
  return by_planes(x.dims()[0], outputs, output, [&](int64_t image, int64_t o, std::vector<double>& sums) {
    std::ranges::fill(sums, bias.span<float>()[o]);
    for (int64_t c = 0; c < inputs; ++c) {
      const float* pixels = plane(x, image, o / (outputs / sliding.groups) * inputs + c);
      const float* taps = plane(weights, o, c);
      for (const Contact& at : all) sums[at.position] += double{pixels[at.pixel]} * taps[at.tap];
    }
  });
}

Value naive_conv_transpose(const Value& x, const Value& weights, const Value& bias, const Sliding& sliding) {
  Shape output = spatial(x);
  for (size_t i = 0; i < output.size(); ++i) {
    output[i] = (output[i] - 1) * sliding.strides[i] + extent(sliding, i) - padding(sliding, i);
  }
  const std::vector<Contact> all = contacts(spatial(x), output, sliding);
  const int64_t inputs = weights.dims()[0] / sliding.groups;
  const int64_t outputs = weights.dims()[1];
  const auto fill = [&](int64_t image, int64_t o, std::vector<double>& sums) {
    std::ranges::fill(sums, bias.span<float>()[o]);
    for (int64_t c = o / outputs * inputs; c < (o / outputs + 1) * inputs; ++c) {
      const float* pixels = plane(x, image, c);
      const float* taps = plane(weights, c, o % outputs);
      for (const Contact& at : all) sums[at.pixel] += double{pixels[at.position]} * taps[at.tap];
    }
  };
  return by_planes(x.dims()[0], outputs * sliding.groups, output, fill);
}

Value naive_pool(const Value& x, Pool kind, const Sliding& sliding) {
  const Shape output = slid(spatial(x), sliding);
  const std::vector<Contact> all = contacts(output, spatial(x), sliding);
  std::vector<double> divisors(size_of(output), kind == Pool::kAverage ? 0 : size_of(sliding.kernel));
  for (const Contact& at : all) divisors[at.position] += kind == Pool::kAverage ? 1 : 0;
  return by_planes(x.dims()[0], x.dims()[1], output,
                   [&](int64_t image, int64_t c, std::vector<double>& results) {
                     if (kind == Pool::kMax) std::ranges::fill(results, -INFINITY);
                     const float* pixels = plane(x, image, c);
                     for (const Contact& at : all) {
                       double& result = results[at.position];
                       result = kind == Pool::kMax ? std::max<double>(result, pixels[at.pixel])
                                                   : result + pixels[at.pixel] / divisors[at.position];
                     }
                   });
}

std::string list_text(const Shape& values) {
  std::string text;
  for (const int64_t value : values) text += (text.empty() ? "" : ",") + std::to_string(value);
  return '[' + text + ']';
}

std::string initializer(const std::string& name, const Value& value) {
  std::ostringstream text;
  text << "float" << list_text(value.shape()) << ' ' << name << " = {" << std::fixed << std::setprecision(9);
  const char* separator = "";
  for (const float element : value.span<float>()) text << std::exchange(separator, ",") << element;
  return text.str() + '}';
}

std::string inspect_graph(const std::string& graph, const Options& options) {
  const std::filesystem::path path = std::filesystem::temp_directory_path() /
                                     ("keel-conv-" + std::to_string(std::random_device()()) + ".onnx");
  std::ofstream(path, std::ios::binary) << model_bytes(graph);
  std::string report = inspect(path.string(), options);
  std::filesystem::remove(path);
  return report;
}

}  // namespace keel::test

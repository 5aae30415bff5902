// What a region does for one set of input shapes: oneDNN's primitives, and where their tensors lie.
#pragma once

#include <keel/sdk/stages.hpp>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

namespace onednn {

namespace sdk = keel::sdk;
using Desc = dnnl::memory::desc;
using Dims = dnnl::memory::dims;

// float32 in ONNX's layout, and in the one that oneDNN's convolutions are fast in.
Desc plain(const Dims& dims);
Desc channels_last(const Dims& dims);

// Primitives share out their work when they are described. This holds for those that this thread describes
// next.
void describe_for(sdk::Threads threads);

// A tensor of a plan. Several may share a buffer.
struct Array {
  Desc desc;
  size_t buffer = 0;
};

class Plan {
 public:
  Plan(dnnl::engine engine, sdk::Threads threads) : engine_(std::move(engine)), threads_(threads) {}

  const dnnl::engine& engine() const { return engine_; }
  // Every primitive needs these: with scratch memory of its own, it could not serve two runs at once.
  static dnnl::primitive_attr attributes(const dnnl::post_ops& tail = {});

  Array input(size_t port, const Dims& dims) { return add(plain(dims), {Buffer::kInput, port}); }
  Array output(size_t port, const Dims& dims) { return add(plain(dims), {Buffer::kOutput, port}); }
  Array temporary(const Desc& desc) { return add(desc, {Buffer::kWorkspace}); }
  // Memory that outlives the plan.
  Array fixed(const Desc& desc, const void* data) { return add(desc, {Buffer::kFixed, 0, data}); }

  // Appends a step, which writes a new temporary. `arguments` are by DNNL_ARG_*.
  Array append(const dnnl::primitive_desc_base& primitive, std::map<int, Array> arguments);
  void copy(const Array& from, const Array& to);
  // The array itself, if it has that layout already.
  Array convert(const Array& array, const Desc& desc);

  // Ends the recording. Returns the bytes of workspace that a run needs.
  size_t place_temporaries();
  // A plan without ports needs no frame.
  void run(const sdk::Frame* frame, char* workspace) const;

 private:
  struct Buffer {
    enum { kInput, kOutput, kWorkspace, kFixed } kind;
    size_t place = 0;  // a port, or an offset in the workspace
    const void* data = nullptr;
    size_t bytes = 0;
    size_t first_step = 0, last_step = 0;
  };
  struct Step {
    dnnl::primitive primitive;
    std::map<int, Array> arguments;
  };

  Array add(const Desc& desc, Buffer buffer);
  void add_step(const dnnl::primitive_desc_base& primitive, std::map<int, Array> arguments);

  dnnl::engine engine_;
  sdk::Threads threads_;
  std::vector<Buffer> buffers_;
  std::vector<Step> steps_;
};

}  // namespace onednn

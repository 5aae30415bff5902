// A provider that compiles whole regions of a graph. See keel/ext/regions.h.
#pragma once

#include <keel/ext/regions.h>

#include <keel/sdk/provider.hpp>

namespace keel::sdk {

// A Builder whose open nodes are one region's, so the recognisers of patterns/ stay within it.
class Region : public Builder {
 public:
  Region(const Graph& graph, const keel_region* region, keel_builder* builder)
      : Builder(graph, {region->nodes, region->node_count}, builder), region_(region) {}

  std::span<const keel_edge* const> inputs() const { return {region_->inputs, region_->input_count}; }
  std::span<const keel_edge* const> outputs() const { return {region_->outputs, region_->output_count}; }
  std::span<const keel_edge* const> constants() const {
    return {region_->constants, region_->constant_count};
  }
  // The bytes of an ONNX model with the same inputs and outputs. They live as long as the region.
  std::string_view to_onnx() const;

  // One kernel for all the nodes, whose ports are inputs() and outputs(). Constants are not among them.
  Setup kernel(std::string name);

 private:
  const keel_region* region_;
};

// `Base` is Provider, or a class derived from it such as HostProvider.
template <class Base = Provider>
class Compiler : public Base {
 public:
  using Base::Base;

  // Usually ends in region.kernel(name).create<SomeKernel>(...). refuse() sends the region on to the next
  // provider, and so does, with a warning, a library's own exception.
  virtual void compile(Region& region) = 0;

  const void* get_extension(std::string_view name) noexcept override {
    return name == KEEL_EXT_REGIONS ? &table_ : Base::get_extension(name);
  }

 private:
  static keel_code compile_raw(void* self, const keel_graph* graph, const keel_region* raw,
                               keel_builder* builder) {
    auto& compiler = *static_cast<Compiler*>(self);
    return guard(compiler.host(), [&] {
      Region region(Graph(compiler.host(), graph), raw, builder);
      compiler.compile(region);
    });
  }

  const keel_regions table_{sizeof(keel_regions), this, compile_raw};
};

}  // namespace keel::sdk

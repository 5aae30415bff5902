// Convolution and pooling keep channels as the last axis, in values private to their provider.
#pragma once

#include <keel/sdk/patterns/activation.hpp>
#include <keel/sdk/patterns/convolution.hpp>
#include <keel/sdk/rules/formula.hpp>
#include <map>
#include <set>

namespace keel::sdk {

class ChannelsLast;

// Moves the channels of a tensor to the last axis, or back.
class ReorderRule {
 public:
  // Each image is a matrix to transpose.
  struct Matrices {
    int64_t count, rows, columns;
  };

  // A positive `rank` first extends the input's shape as broadcasting would.
  ReorderRule(bool to_last, int rank) : to_last_(to_last), rank_(rank) {}
  Matrices prepare(Shapes& shapes) const;
  bool to_last() const { return to_last_; }

 private:
  bool to_last_;
  int rank_;
};

// A provider's channels-last kernels. Those that take a Setup find its ports in place.
struct ChannelsLastKernels {
  DTypes dtypes;
  void (*reorder)(Setup& setup, const ReorderRule& rule);
  void (*evaluate)(Setup& setup, Formula formula);
  void (*pool)(Setup& setup);
  void (*normalize)(Setup& setup, const Activation& activation);
  void (*add_convolution)(ChannelsLast& layout, const ConvPattern& pattern);
  // Optional. May extend and join the patterns. `taken` marks, by node id, what any of them covers.
  void (*merge)(const Builder& builder, ConvPatterns& patterns, std::vector<bool>& taken) = nullptr;
  // Optional. InstanceNormalization or GroupNormalization; or with `epsilon`, the first spelled out, which
  // has one port.
  void (*standardize)(Setup& setup, const double* epsilon) = nullptr;
  // Whether the usual kernels of Resize, Pad and Slice heed an `axes` attribute at every version.
  bool resizes_by_axes = false;
  // Optional. May cover a convolution that has no channels-last neighbour, and says whether it did. A
  // provider that has this also pools such tensors with the kernel that it registers.
  bool (*add_planar_convolution)(ChannelsLast& layout, const ConvPattern& pattern) = nullptr;
};

// Covers the open convolutions and poolings, and the nodes between them that can run channels-last too:
// element-wise operators, normalisation, Concat, Split, Slice, Resize, Pad, and a Transpose to or from that
// very layout.
void cover_channels_last(Builder& builder, const ChannelsLastKernels& kernels);

// Knows which edges have a channels-last form, and adds the kernels that change layout where it must.
class ChannelsLast {
 public:
  ChannelsLast(Builder& builder, const ChannelsLastKernels& kernels) : builder_(builder), kernels_(kernels) {}

  Builder& builder() const { return builder_; }

  // The rank of `edge` if a kernel has produced it channels-last (-1 if that is unknown), and otherwise zero.
  int produced_rank(Edge edge) const;

  // The port for reading `edge` channels-last. A positive `rank` first extends its shape as broadcasting
  // would.
  uint32_t read(Edge edge, int rank = 0);
  // The port for reading `edge` as ONNX lays it out.
  uint32_t read_planar(Edge edge);
  // The port for producing `edge` channels-last, in a kernel that covers `nodes`. That kernel must read all
  // of its inputs through this class.
  uint32_t write(Edge edge, int rank, std::span<const Node> nodes);
  // Says that the kernel which covers `nodes` reads all of its inputs through this class.
  void serves(std::span<const Node> nodes);

  // Adds a convolution's last ports: the residual, and the output.
  void finish_ports(Setup& setup, const ConvPattern& pattern);
  // Covers a node for which PoolRule::suits_channels_last holds.
  void add_pooling(Node node);

  // Gives every edge that was written the planar form too, if anything needs it.
  void finish();

 private:
  struct Written {
    Edge edge;
    uint32_t port;
    int rank;
  };

  uint32_t declare(Edge edge);
  void add_reorder(uint32_t from, uint32_t to, const ReorderRule& rule);

  Builder& builder_;
  const ChannelsLastKernels& kernels_;
  std::map<uint32_t, Written> written_;
  std::map<std::pair<uint32_t, int>, uint32_t> reordered_;
  std::set<uint32_t> read_planar_;
  std::set<uint32_t> served_nodes_;
};

// The dimensions between the batch and the channels. Fails if a tensor has not even those two.
Ints spatial_dims(Tensor channels_last);

// [batch, spatial..., channels].
Dims channels_last_dims(int64_t batch, Ints spatial, int64_t channels);

// For a Registration: these cover one node, with a change of layout on either side.
void create_lone_convolution(Setup& node, const ChannelsLastKernels& kernels);
void create_lone_pooling(Setup& node, const ChannelsLastKernels& kernels);

}  // namespace keel::sdk

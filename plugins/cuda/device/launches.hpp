// Launches of the provider's own kernels, and CUDA graphs that follow them as their shapes change.
#pragma once

#include "device/device.hpp"

namespace keel::cuda {

struct Grid {
  unsigned blocks;
  unsigned width, height = 1;  // of a block, in threads
  unsigned shared_bytes = 0;
  unsigned cluster = 1;  // blocks that share their memory; more than one needs compute capability 9.0

  bool operator==(const Grid&) const = default;
};

struct Launch {
  CUfunction function;
  Grid grid;
  size_t parameter_bytes;

  bool operator==(const Launch&) const = default;
};

// Launches a kernel, or adds it to those that this thread is holding back.
void queue(Gpu& gpu, const Launch& launch, const void* parameters, CUstream stream);

// Starts to capture a CUDA graph, on a stream that no other thread uses.
CUstream begin_capture(Gpu& gpu);
// Follows each `begin_capture`, even after a failure.
CUresult end_capture(Gpu& gpu, CUstream recorder, CUgraph& graph);

// The graphs of one segment whose shapes or addresses keep changing. Each run's launches are held back, and
// compared with those of a graph. Only the nodes that differ are set anew.
class LaunchHistory {
 public:
  enum class Outcome { kKernels, kNewGraph, kAmendedGraph };

  explicit LaunchHistory(Gpu& gpu) : gpu_(gpu) {}

  void hold(CUstream stream);
  // Queues the held launches, and says how.
  Outcome release();
  static void drop();
  // Queues what this thread is holding back, if anything, kernel by kernel. So goes the rest of its run.
  static void interrupt();

 private:
  friend void queue(Gpu& gpu, const Launch& launch, const void* parameters, CUstream stream);

  struct Node {
    Launch launch;
    std::vector<char> parameters;
    CUgraphNode handle = nullptr;
  };
  struct Destroy {
    void operator()(CUgraph graph) const { driver().cuGraphDestroy(graph); }
    void operator()(CUgraphExec graph) const { driver().cuGraphExecDestroy(graph); }
  };
  struct Graph {
    std::vector<Node> nodes;
    std::unique_ptr<CUgraph_st, Destroy> source;  // which the handles belong to
    std::unique_ptr<CUgraphExec_st, Destroy> executable;
  };

  std::span<Node> held() { return std::span(room_).first(held_); }
  void launch_each();
  bool build();
  bool amend(Graph& graph);

  Gpu& gpu_;
  CUstream stream_ = nullptr;
  std::vector<Node> room_;  // kept between runs, so that holding allocates nothing
  size_t held_ = 0;
  std::vector<Graph> graphs_;
  int attempts_ = 0;  // to build one
};

}  // namespace keel::cuda

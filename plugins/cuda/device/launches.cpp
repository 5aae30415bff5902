#include "device/launches.hpp"

#include <algorithm>
#include <utility>

namespace keel::cuda {
namespace {

// A prompt and its tokens, or short and long texts, may take different numbers of kernels.
constexpr int kMostGraphs = 8;

thread_local LaunchHistory* holder = nullptr;

CUresult launch_now(const Gpu& gpu, const Launch& launch, const void* parameters, CUstream stream) {
  const Grid& grid = launch.grid;
  CUlaunchAttribute attributes[2];
  unsigned count = 0;
  if (gpu.capability() >= 90)
    attributes[count++] = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                           .value = {.programmaticStreamSerializationAllowed = 1}};
  if (grid.cluster > 1)
    attributes[count++] = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                           .value = {.clusterDim = {grid.cluster, 1, 1}}};
  const CUlaunchConfig config{grid.blocks,       1,      1,          grid.width, grid.height, 1,
                              grid.shared_bytes, stream, attributes, count};
  void* arguments[] = {const_cast<void*>(parameters)};
  return driver().cuLaunchKernelEx(&config, launch.function, arguments, nullptr);
}

}  // namespace

void queue(Gpu& gpu, const Launch& launch, const void* parameters, CUstream stream) {
  if (!holder) {
    const Gpu::Current current(gpu);
    return check_cuda(launch_now(gpu, launch, parameters, stream), "launch a kernel");
  }
  if (holder->held_ == holder->room_.size()) holder->room_.emplace_back();
  LaunchHistory::Node& node = holder->room_[holder->held_++];
  const auto* bytes = static_cast<const char*>(parameters);
  node.launch = launch;
  node.parameters.assign(bytes, bytes + launch.parameter_bytes);
}

// The caller's stream may be the default one, which cannot be captured, or be in use on other threads.
CUstream begin_capture(Gpu& gpu) {
  CUstream recorder = gpu.recorders.take();
  if (!recorder) check_cuda(driver().cuStreamCreate(&recorder, CU_STREAM_NON_BLOCKING), "create a stream");
  // The stricter modes would fail a library's first-time allocation, and those of other threads.
  const CUresult result = driver().cuStreamBeginCapture(recorder, CU_STREAM_CAPTURE_MODE_RELAXED);
  if (result != CUDA_SUCCESS) driver().cuStreamDestroy(recorder);
  check_cuda(result, "begin a CUDA graph");
  return recorder;
}

CUresult end_capture(Gpu& gpu, CUstream recorder, CUgraph& graph) {
  const CUresult result = driver().cuStreamEndCapture(recorder, &graph);
  gpu.recorders.put(recorder);
  return result;
}

void LaunchHistory::hold(CUstream stream) {
  stream_ = stream;
  held_ = 0;
  holder = this;
}

void LaunchHistory::drop() { holder = nullptr; }

void LaunchHistory::interrupt() {
  if (holder) std::exchange(holder, nullptr)->launch_each();
}

LaunchHistory::Outcome LaunchHistory::release() {
  if (!std::exchange(holder, nullptr) || held_ == 0) return Outcome::kKernels;
  const Gpu::Current current(gpu_);
  // A node can take another function, grid and parameters, but not another size of cluster.
  const auto cluster = [](const Node& node) { return node.launch.grid.cluster; };
  auto graph = std::ranges::find_if(graphs_, [&](const Graph& known) {
    return std::ranges::equal(known.nodes, held(), {}, cluster, cluster);
  });
  const bool is_new = graph == graphs_.end();
  if (is_new ? !build() : !amend(*graph)) {
    launch_each();
    return Outcome::kKernels;
  }
  check_cuda(driver().cuGraphLaunch((is_new ? graphs_.back() : *graph).executable.get(), stream_),
             "launch a CUDA graph");
  return is_new ? Outcome::kNewGraph : Outcome::kAmendedGraph;
}

void LaunchHistory::launch_each() {
  for (const Node& node : held()) queue(gpu_, node.launch, node.parameters.data(), stream_);
}

// Returns false, after a failure or too many attempts, to leave the kernels to run one by one.
bool LaunchHistory::build() {
  if (attempts_ == kMostGraphs) return false;
  ++attempts_;
  Graph graph{{held().begin(), held().end()}};
  CUstream recorder = begin_capture(gpu_);
  const bool captured = std::ranges::all_of(graph.nodes, [&](Node& node) {
    CUstreamCaptureStatus status{};
    const CUgraphNode* last = nullptr;
    const CUgraphEdgeData* edges = nullptr;
    size_t count = 0;
    if (launch_now(gpu_, node.launch, node.parameters.data(), recorder) != CUDA_SUCCESS ||
        driver().cuStreamGetCaptureInfo(recorder, &status, nullptr, nullptr, &last, &edges, &count) !=
            CUDA_SUCCESS ||
        count != 1)
      return false;
    node.handle = *last;
    return true;
  });
  CUgraph source = nullptr;
  CUgraphExec executable = nullptr;
  const CUresult ended = end_capture(gpu_, recorder, source);
  graph.source.reset(source);
  if (!captured || ended != CUDA_SUCCESS ||
      driver().cuGraphInstantiate(&executable, source, 0) != CUDA_SUCCESS)
    return false;
  graph.executable.reset(executable);
  graphs_.push_back(std::move(graph));
  return true;
}

// Launches of the graph that are still queued keep their own parameters.
bool LaunchHistory::amend(Graph& graph) {
  for (size_t i = 0; i < held_; ++i) {
    Node &node = graph.nodes[i], &wanted = room_[i];
    if (node.launch == wanted.launch && node.parameters == wanted.parameters) continue;
    const Grid& grid = wanted.launch.grid;
    void* arguments[] = {wanted.parameters.data()};
    const CUDA_KERNEL_NODE_PARAMS set{wanted.launch.function, grid.blocks, 1, 1, grid.width, grid.height, 1,
                                      grid.shared_bytes,      arguments};
    if (driver().cuGraphExecKernelNodeSetParams(graph.executable.get(), node.handle, &set) != CUDA_SUCCESS)
      return false;
    node.launch = wanted.launch;
    node.parameters = wanted.parameters;
  }
  return true;
}

}  // namespace keel::cuda

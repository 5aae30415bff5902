// What every operator of the CUDA provider starts from: its own kernels, and their index spaces.
#pragma once

#include <cmath>
#include <keel/sdk/activation.hpp>
#include <keel/sdk/operator.hpp>

#include "device/launches.hpp"

namespace keel::cuda {

using namespace sdk;

inline constexpr DTypes kReals = kFloats | kHalves;
inline constexpr DTypes kDeviceTypes = kReals | kIntegers | DTypes{DType::kBool};

// The passes that cover several nodes with one kernel.
void fuse_attention(Builder& builder);
void fuse_lookups(Builder& builder);
void fuse_layer_norms(Builder& builder);
void fuse_convolutions(Builder& builder);
void fuse_products(Builder& builder);
void fuse_chains(Builder& builder);

// As device code spells them.
std::string type_name(DType dtype);
const char* functor_name(const Activation& activation);
inline ActivationParameters members_of(const Activation& activation) {
  // A bound that is NaN clips nothing.
  if (activation.kind == Activation::kClip)
    return {std::fmax(activation.alpha, -INFINITY), std::fmin(activation.beta, INFINITY)};
  return {activation.alpha, activation.beta};
}

inline bool is_relu(const Activation& activation) {
  constexpr Activation kRelu = Activation::relu();
  return activation.kind == kRelu.kind && activation.alpha == kRelu.alpha && activation.beta == kRelu.beta;
}

// For work other than a Program's, which must queue behind the launches that are being held back.
inline CUstream stream_of(const Frame& frame) {
  LaunchHistory::interrupt();
  return static_cast<CUstream>(frame.stream());
}

// What a kernel needs of a multiprocessor.
struct Resources {
  int threads = kBlock;       // the most in a block
  int resident_blocks = 0;    // that must fit at once, which bounds the registers; 0 leaves them free
  int shared_bytes = 0;       // the most dynamic shared memory that a launch asks for
  bool waits_itself = false;  // it calls follow_earlier_kernels(), after work that reads only weights
  bool on_demand = false;     // one of several variants, so it is compiled when it is first launched
};

// One of the provider's own kernels.
class Program {
 public:
  // `function`, such as "softmax<float, false>", is in kernels/FILE.cuh, and takes the struct `parameters`,
  // which the host makes `bytes` long. `further` is its second argument, if it has one.
  Program(const char* file, const std::string& function, const std::string& parameters, size_t bytes,
          const std::string& further = "", const Resources& resources = {})
      : Program(*Device::current().gpu, file, function, parameters, bytes, further, resources) {}
  // On any thread.
  Program(Gpu& gpu, const char* file, const std::string& function, const std::string& parameters,
          size_t bytes, const std::string& further, const Resources& resources);

  Gpu& gpu() const { return *gpu_; }

  // For a kernel in which a thread takes each of `p.count` elements.
  void each(const auto& p, const Frame& frame) const {
    launch(&p, ceil_div(p.count, kBlock), kBlock, 1, frame);
  }
  // For one in which a team takes each of `count` tasks, and shares its `length` elements. See team.cuh.
  void teams(const void* parameters, int64_t count, int64_t length, bool contiguous,
             const Frame& frame) const;
  // Every kernel loops until its work is done, so it may get fewer blocks than it asks for.
  void launch(const void* parameters, int64_t blocks, unsigned width, unsigned height,
              const Frame& frame) const;
  // With exactly this grid.
  void launch(const void* parameters, const Grid& grid, const Frame& frame) const;

 private:
  CUfunction compiled() const;

  Gpu* gpu_;
  std::string name_, source_;
  size_t parameter_bytes_;
  int shared_bytes_;
  mutable CUfunction function_ = nullptr;
};

// The last two arguments of a Program's constructor, for a struct in kernels/parameters.hpp.
#define KEEL_TAKES(Parameters) #Parameters, sizeof(Parameters)

// One tensor's strides over some axes, and where they go once those are merged.
struct Track {
  Ints strides;
  Strides* merged;
};

// Drops axes of one, and merges neighbours wherever every track allows.
Box merge_axes(Ints dims, std::span<const Track> tracks);
inline Box merge_axes(Ints dims, std::initializer_list<Track> tracks) {
  return merge_axes(dims, std::span(tracks));
}

// The greatest power of two, up to 16, that divides all the addresses and byte counts in `bits`.
inline uint32_t alignment_of(uint64_t bits) { return static_cast<uint32_t>((bits | 16) & -(bits | 16)); }

// Copies elements between any two strided layouts.
class Copier {
 public:
  void run(const Frame& frame, size_t element_bytes, Ints dims, const void* from, Ints from_strides, void* to,
           Ints to_strides) const;

 private:
  bool transpose(const CopyParameters& copy, const Frame& frame) const;

  Program program_{"movement", "copy", KEEL_TAKES(CopyParameters)};
  Program transposer_{"movement", "transpose", KEEL_TAKES(TransposeParameters)};
};

// Adds and activates, after a library call that could not.
class Finisher {
 public:
  // Left out if `data` is null.
  struct Term {
    const void* data;
    Ints dims;
    float factor = 1;
  };

  Finisher(DType dtype, const Activation& activation);
  // The terms broadcast to the output, which may be one of them.
  void run(const Frame& frame, std::initializer_list<Term> terms, Tensor output) const;

 private:
  Program program_;
  ActivationParameters activation_;
};

// A library's workspace, which must start on a multiple of 256 bytes.
class LibraryWorkspace {
 public:
  LibraryWorkspace() = default;
  LibraryWorkspace(Shapes& shapes, size_t bytes) : offset_(shapes.add_workspace(bytes + kAlignment)) {}
  void* in(const Frame& frame) const {
    char* start = frame.workspace<char>(offset_);
    return start + (-address_of(start) & (kAlignment - 1));
  }

 private:
  static constexpr size_t kAlignment = 256;
  size_t offset_ = 0;
};

}  // namespace keel::cuda

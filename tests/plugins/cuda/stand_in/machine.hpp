// What a kernel that was compiled for the host shares with the stand-in that runs it.
#pragma once

struct StandInIndex {
  unsigned x, y;
};

struct StandInSlot {
  unsigned words[6];
};

struct StandInMachine {
  StandInIndex thread, block, block_size, grid_size;
  // Waits for the other threads of the block, or only of the warp.
  void (*barrier)(bool warp_only);
  // Gives some bytes to the warp, and returns those of all its lanes.
  const StandInSlot* (*exchange)(const StandInSlot& own);
  void* shared;  // the block's dynamic shared memory
  // Lets the block's other threads run.
  void (*pause)();
  char* const* cluster;  // the shared memory of its blocks
};

// What the stand-in keeps in a CUtensorMap. Axes are innermost first.
struct StandInTensorMap {
  const char* data;
  long long strides[3];
  int dims[4];
  int box[3];  // in rows of 128 bytes
  int near[2], far[2], steps[2];
  int unit;
  bool rounds;  // to TF32
};

struct StandInKernel {
  unsigned long parameter_bytes;
  void (*run)(const StandInMachine* machine, const void* parameters);
};

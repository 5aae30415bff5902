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
};

struct StandInKernel {
  unsigned long parameter_bytes;
  void (*run)(const StandInMachine* machine, const void* parameters);
};

// A program: a graph's kernels in order, as segments with If, Loop and Scan between them. It is immutable,
// and does not depend on the graph or its file.
#pragma once

#include <exception>

#include "partition/partition.hpp"
#include "planner/segment.hpp"

namespace keel::host {

struct Program;

struct Control {
  enum class Kind { kIf, kLoop, kScan };
  struct Body {
    std::unique_ptr<Program> program;
    std::vector<Register> captures;  // the outer registers of its last inputs
    std::vector<Dims> empty_shapes;  // of its outputs, with 0 where unknown: for a loop of no trips
    std::vector<DType> dtypes;
    // A constant that cannot be computed is an error only once the body runs.
    std::exception_ptr failure;
  };

  Kind kind;
  const Kernel* kernel;
  int opset;
  Attributes attributes;
  std::vector<Register> inputs, outputs;  // without the captures
  std::vector<Body> bodies;
  Dims counter_dims, condition_dims;  // as a Loop's body takes them
};

struct Program {
  struct Part {
    std::unique_ptr<Segment> segment;  // or else
    std::unique_ptr<Control> control;
    std::vector<Register> last_uses;  // to clear afterwards; never inputs, outputs or constants
  };

  Kernels kernels;
  std::vector<Part> parts;
  // The inputs come first.
  size_t register_count = 0;
  size_t input_count = 0;
  std::vector<Register> outputs;
  std::vector<std::pair<Register, ValueRef>> constants;
};

// Partitions the graph, creates the kernels of it and its subgraphs, and puts the constants that they still
// read where they read them. It starts again if a region does not compile. Leaves the result in `graph`.
std::unique_ptr<Program> build_program(Graph& graph, Runtime& runtime, Operators& operators,
                                       const Candidates& candidates);

}  // namespace keel::host

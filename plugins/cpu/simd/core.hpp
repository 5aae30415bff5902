#pragma once

namespace keel::cpu {

// The cores on which some kernels take another form, if dispatch chooses AVX-512. kZen5 stands for its
// successors too.
enum class Core { kOther, kZen4, kZen5 };

Core core();

}  // namespace keel::cpu

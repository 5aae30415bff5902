// Memory that a chain of tensors share, each of which extends the one before along an axis: a KV cache.
//
// Such a tensor has strides, and is a prefix of the room. What it holds never changes, because only the
// longest may be extended, and because programs never see the room: they get a dense copy
// (session/growth.hpp).
#pragma once

#include "values/value.hpp"

namespace keel::host {

class Runtime;

struct Room {
  // Takes the positions from `length` up to `longer`, unless a living tensor reaches beyond `length`.
  bool claim(int64_t length, int64_t longer) {
    return longer <= capacity && claimed.compare_exchange_strong(length, longer);
  }
  // Undoes the last claim, if this was it, so that a step that is thrown away can be taken again.
  void give_back(int64_t length, int64_t longer) { claimed.compare_exchange_strong(longer, length); }

  std::shared_ptr<Runtime> runtime;  // which can copy within the memory's space
  ValueRef memory;
  int axis = 0;
  int64_t capacity = 0;
  Dims strides;
  std::atomic<int64_t> claimed = 0;
};

// The value whose memory `value` shows.
inline keel_value& owner_of(keel_value& value) { return value.base ? *value.base : value; }

}  // namespace keel::host

// Outputs that extend an input in place, and how programs see them. See values/room.hpp.
#pragma once

#include "providers/context.hpp"

namespace keel::host {

// Memory for an output of shape `dims` that starts with `past` along `axis`: the same as the past's, or a new
// room. Null if the output should be dense. Room is made only for a past that an extension made, and whose
// elements no program has asked for, since asking costs a copy of a tensor in a room.
ValueRef extend(Context& context, keel_value& past, int axis, Ints dims);

// For a program that reads or writes the elements: the value itself, or else a dense copy, which stands for
// it from now on. Any thread may call.
keel_value& expose(const keel_value& value);

// What a run reads of a program's value.
inline keel_value& current(keel_value& value) {
  keel_value* exposed = value.exposed.load(std::memory_order_acquire);
  return exposed ? *exposed : value;
}

}  // namespace keel::host

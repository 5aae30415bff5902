// The checks that need no model.
#pragma once

#include "check/log.hpp"
#include "check/subject.hpp"

namespace keel::command {

// In tables.cpp. The first also reports the plugin's operators.
void check_loading(Subject& subject, const Log& log);
void check_versions(Subject& subject, const Log& log);

// In memory.cpp.
void check_transfers(Subject& subject, const Log& log);
void check_streams(Subject& subject, const Log& log);
void check_allocator(Subject& subject, const Log& log);

}  // namespace keel::command

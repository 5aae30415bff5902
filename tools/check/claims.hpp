// Finds the cases that a provider claims a part of, and has each tried.
#pragma once

#include "check/case.hpp"
#include "check/log.hpp"
#include "check/subject.hpp"

namespace keel::command {

void check_row(const Row& row, std::optional<double> tolerance, Subject& subject, const Log& log);
void check_folder(const std::filesystem::path& folder, std::optional<double> tolerance, Subject& subject,
                  const Log& log);

}  // namespace keel::command

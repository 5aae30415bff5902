// Folders in ONNX's test-data layout, each with a model and its test_data_set_N folders.
#pragma once

#include <filesystem>

#include "values/compare.hpp"

namespace keel::command {

// Those at any depth in `folder`. Finding none is an error.
std::vector<std::filesystem::path> find_tests(const std::filesystem::path& folder);

std::filesystem::path model_in(const std::filesystem::path& folder);
std::vector<std::filesystem::path> data_sets(const std::filesystem::path& folder);
// That of its data.json, or ONNX's default.
Tolerance stated_tolerance(const std::filesystem::path& folder);

// The files input_0.pb, input_1.pb... go with the declared values in order. `role` is "input" or "output".
NamedValues read_numbered(const std::filesystem::path& set, const std::string& role,
                          const std::vector<IoInfo>& declared);

}  // namespace keel::command

// From the command line and a YAML file to a model and its options.
#pragma once

#include <keel/keel.hpp>

#include "commands.hpp"

namespace keel::command {

// With what the command line says.
Options overridden(Options options, const Target& target);

Deployment::Model model_of(const Target& target);

// Fails unless the file is named as a deployment is.
void require_deployment(const Target& target);

// For the commands that take no model; the file, if there is one, is a deployment.
Options options_of(const Target& target);

}  // namespace keel::command

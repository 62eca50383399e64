// Tells the PyTorch variables that a user has set from those that an outer job of ours has.

#ifndef WIREUP_PMI2_LAUNCH_TORCH_H_
#define WIREUP_PMI2_LAUNCH_TORCH_H_

#include <optional>
#include <string>

#include "pmi2/launch/job_settings.h"
#include "wireup/node_agent.h"

namespace wireup::pmi {

// Nothing if the variable is unset, empty or ours.
std::optional<std::string> UsersTorchValue(const VariableLookup& variable, const char* name);

// Makes `setup` keep the user's values, and drop an outer job's.
void KeepUsersTorchValues(const VariableLookup& variable, TaskSetup& setup);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_LAUNCH_TORCH_H_

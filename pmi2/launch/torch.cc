#include "pmi2/launch/torch.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace wireup::pmi {
namespace {

// Lists what we have set, as ",RANK=0,WORLD_SIZE=4,".
constexpr char kOursVariable[] = "WIREUP_TORCH_VALUES";

constexpr const char* kNames[] = {"MASTER_ADDR", "MASTER_PORT",     "RANK",
                                  "WORLD_SIZE",  "LOCAL_RANK",      "LOCAL_WORLD_SIZE",
                                  "NODE_RANK",   "PET_MASTER_ADDR", "PET_MASTER_PORT",
                                  "PET_NNODES",  "PET_NODE_RANK"};

bool IsOurs(const VariableLookup& variable, const char* name) {
  return variable(name) != nullptr &&
         absl::StrContains(absl::NullSafeStringView(variable(kOursVariable)),
                           absl::StrCat(",", name, "=", variable(name), ","));
}

}  // namespace

std::optional<std::string> UsersTorchValue(const VariableLookup& variable, const char* name) {
  const char* value = variable(name);
  if (value == nullptr || *value == '\0' || IsOurs(variable, name)) return std::nullopt;
  return value;
}

void KeepUsersTorchValues(const VariableLookup& variable, TaskSetup& setup) {
  std::string ours;
  for (const char* name : kNames) {
    if (IsOurs(variable, name)) setup.removed_variables.emplace_back(name);
    const auto entry = std::ranges::find_if(
        setup.environment, [name](const auto& pair) { return pair.first == name; });
    if (entry == setup.environment.end()) continue;
    if (UsersTorchValue(variable, name)) {
      setup.environment.erase(entry);
      continue;
    }
    // torchrun must meet where the user's MASTER_ADDR and MASTER_PORT say.
    if (absl::StartsWith(name, "PET_MASTER_")) {
      entry->second = UsersTorchValue(variable, name + std::strlen("PET_")).value_or(entry->second);
    }
    absl::StrAppend(&ours, ",", name, "=", entry->second);
  }
  setup.removed_variables.emplace_back(kOursVariable);
  if (!ours.empty()) setup.environment.emplace_back(kOursVariable, ours + ",");
}

}  // namespace wireup::pmi

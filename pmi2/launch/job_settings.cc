#include "pmi2/launch/job_settings.h"

#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "common/key_value.h"
#include "common/status.h"
#include "pmi2/launch/torch.h"

namespace wireup::pmi {
namespace {

constexpr int kYear = 365 * 24 * 3600;

struct Number {
  const char* key;  // Null if only users set it.
  const char* variable;
  int JobPolicy::* field;
  int min;
  int max;
};

struct Switch {
  const char* key;
  const char* variable;
  bool JobPolicy::* field;
};

constexpr Number kNumbers[] = {
    {"PmiTreeWidth", "WIREUP_TREE_WIDTH", &JobPolicy::tree_width, 2, 1024},
    {"PmiFenceWarning", "WIREUP_FENCE_WARNING", &JobPolicy::fence_warning_seconds, 0, kYear},
    {"PmiFenceTimeout", "WIREUP_FENCE_TIMEOUT", &JobPolicy::fence_timeout_seconds, 0, kYear},
    {"PmiSpawnTimeout", "WIREUP_SPAWN_TIMEOUT", &JobPolicy::spawn_timeout_seconds, 1, kYear},
};

constexpr Switch kSwitches[] = {
    {"PmiEndOnEarlyExit", "WIREUP_END_ON_EARLY_EXIT", &JobPolicy::end_on_early_exit},
    {"PmiOversubscribe", "WIREUP_OVERSUBSCRIBE", &JobPolicy::oversubscribe},
    {"PmiGroupBarriers", "WIREUP_GROUP_BARRIERS", &JobPolicy::group_barriers},
    {nullptr, "WIREUP_TRACE", &JobPolicy::trace},
};

std::optional<KeyValue> Find(const VariableLookup& variable, const char* name) {
  const char* text = variable(name);
  const absl::string_view value = absl::StripAsciiWhitespace(text == nullptr ? "" : text);
  if (value.empty()) return std::nullopt;
  return KeyValue{name, std::string(value), "the environment"};
}

// Slurm's own plugin passes over bad values of its variables, and so do we.
int StockNumber(const VariableLookup& variable, const char* name) {
  const std::optional<KeyValue> pair = Find(variable, name);
  return pair ? static_cast<int>(pair->AsUnsigned(0, INT32_MAX).value_or(0)) : 0;
}

}  // namespace

absl::StatusOr<bool> ReadSwitch(const VariableLookup& variable, const char* name, bool fallback) {
  const std::optional<KeyValue> pair = Find(variable, name);
  return pair ? pair->AsBool() : fallback;
}

void ReadPolicy(SettingsReader& reader, JobPolicy& policy) {
  for (const Number& number : kNumbers) {
    int& field = policy.*number.field;
    field = static_cast<int>(reader.Unsigned(number.key, field, number.min, number.max));
  }
  for (const auto& [key, variable, field] : kSwitches) {
    if (key != nullptr) policy.*field = reader.Bool(key, policy.*field);
  }
}

absl::Status ReadPolicy(const VariableLookup& variable, JobPolicy& policy) {
  if (StockNumber(variable, "PMI_DEBUG") != 0) policy.verbose = true;
  // Rings and fences share one tree.
  for (const char* name : {"SLURM_PMIX_RING_WIDTH", "SLURM_PMI2_TREE_WIDTH"}) {
    if (const int width = StockNumber(variable, name); width >= 2) policy.tree_width = width;
  }
  for (const Number& number : kNumbers) {
    if (const std::optional<KeyValue> pair = Find(variable, number.variable)) {
      ASSIGN_OR_RETURN(const uint64_t value, pair->AsUnsigned(number.min, number.max));
      policy.*number.field = static_cast<int>(value);
    }
  }
  for (const Switch& option : kSwitches) {
    ASSIGN_OR_RETURN(policy.*option.field,
                     ReadSwitch(variable, option.variable, policy.*option.field));
  }
  return absl::OkStatus();
}

// Open MPI judges a value that is neither yes nor no.
bool AsksForFaultTolerance(const VariableLookup& variable) {
  return ReadSwitch(variable, "OMPI_MCA_mpi_ft_enable", false).value_or(false);
}

absl::Status ReadExtras(const VariableLookup& variable, LeaderExtras& extras) {
  ASSIGN_OR_RETURN(extras.timing, ReadSwitch(variable, kTimingVariable, extras.timing));
  ASSIGN_OR_RETURN(extras.torch, ReadSwitch(variable, "WIREUP_TORCH", extras.torch));
  extras.fault_tolerant = AsksForFaultTolerance(variable);
  // PyTorch judges a value that is no port.
  uint32_t port = 0;
  if (absl::SimpleAtoi(UsersTorchValue(variable, "MASTER_PORT").value_or(""), &port) &&
      port <= UINT16_MAX) {
    extras.meeting_port = port;
  }
  return absl::OkStatus();
}

}  // namespace wireup::pmi

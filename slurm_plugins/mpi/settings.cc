#include "slurm_plugins/mpi/settings.h"

#include "common/status.h"
#include "pmi2/launch/job_settings.h"
#include "wireup/node_agent.h"

namespace wireup::pmi {

absl::StatusOr<PmiSettings> ReadPmiSettings(const Settings& settings) {
  const NodeOptions defaults;
  SettingsReader reader(settings, "Pmi");
  PmiSettings result;
  ReadPolicy(reader, result.policy);
  if (const std::optional<NumberRange> ports = reader.Range("PmiPortRange", 1024, UINT16_MAX)) {
    result.node_ports = {static_cast<uint16_t>(ports->first), static_cast<uint16_t>(ports->last)};
  }
  result.link_timeout_seconds =
      static_cast<int>(reader.Unsigned("PmiLinkTimeout", defaults.link_timeout_seconds, 2, 3600));
  result.store_bytes = reader.Unsigned("PmiStoreMiB", defaults.store_bytes >> 20, 1, 3072) << 20;
  result.serve_pmix = reader.Bool("PmiServePmix", true);
  result.torch = reader.Bool("PmiTorch", false);
  RETURN_IF_ERROR(reader.Finish());
  return result;
}

absl::StatusOr<PmiSettings> LoadPmiSettings(const std::string& path, LogLevel level) {
  const auto log = [level](const absl::Status& problem) {
    Log(level, absl::StrCat("ignoring a bad setting: ", problem.message()));
  };
  return ReadPmiSettings(Settings::LoadTolerantly(path, {.on_problem = log}));
}

}  // namespace wireup::pmi

#ifndef WIREUP_SLURM_PLUGINS_WIREUPCTL_JSON_H_
#define WIREUP_SLURM_PLUGINS_WIREUPCTL_JSON_H_

#include <string>

#include "common/report.h"

namespace wireup::wireupctl {

// One object: "format", the fields, and for each table an array of objects. A byte that is not
// UTF-8 becomes U+FFFD. Thread-safe.
std::string ReportAsJson(const Report& report);

}  // namespace wireup::wireupctl

#endif  // WIREUP_SLURM_PLUGINS_WIREUPCTL_JSON_H_

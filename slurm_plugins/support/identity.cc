// What Slurm reads to identify a plugin. The slurm_plugin macro compiles this once for each.

#include <cstdint>

#include "slurm_plugins/support/plugin.h"
#include "slurm_plugins/support/slurm_api.h"

extern "C" {
extern const char plugin_name[] = WIREUP_PLUGIN_NAME;
extern const char plugin_type[] = WIREUP_PLUGIN_TYPE;
extern const uint32_t plugin_id = WIREUP_PLUGIN_ID;
extern const uint32_t plugin_version = SLURM_VERSION_NUMBER;
}

// Not read from plugin_type: that symbol could bind to another plugin's.
const char* wireup::slurm::PluginType() { return WIREUP_PLUGIN_TYPE; }

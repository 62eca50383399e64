# The layers. Dependencies run one way: slurm_plugins -> drivers, pmi2 -> common.
# Each group names who may depend on the layer of its name.

package_group(
    name = "common_users",
    packages = ["//..."],
)

package_group(
    name = "drivers_users",
    packages = [
        "//docs/...",
        "//drivers/...",
        "//slurm_plugins/...",
        "//testing/...",
    ],
)

package_group(
    name = "pmi2_users",
    packages = [
        "//docs/...",
        "//pmi2/...",
        "//slurm_plugins/...",
        "//testing/...",
    ],
)

package_group(
    name = "slurm_plugins_users",
    packages = [
        "//docs/...",
        "//slurm_plugins/...",
        "//testing/...",
        "//tools/...",
    ],
)

exports_files([
    ".clang-tidy",
    "CHANGELOG.md",
    "debian/changelog",
])

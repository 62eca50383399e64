load("//tools/bazel:defs.bzl", "wireup_library")
load("//tools/bazel:plugin.bzl", "slurm_plugin")

package(default_visibility = ["//testing:__subpackages__"])

wireup_library(
    name = "tickets",
    srcs = ["tickets.cc"],
    deps = [
        "//common:status",
        "//drivers:registry",
        "//drivers:switch_driver",
    ],
    alwayslink = True,  # Nothing names the registrar, so the linker would drop it.
)

slurm_plugin(
    description = "Wireup example: tickets",
    id = 900,
    type = "switch/tickets",
    deps = [
        ":tickets",
        "//slurm_plugins/switch",
    ],
)

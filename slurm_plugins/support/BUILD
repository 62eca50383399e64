load("//tools/bazel:defs.bzl", "wireup_library")

package(default_visibility = ["//:slurm_plugins_users"])

exports_files(["identity.cc"])

wireup_library(
    name = "slurm_api",
    hdrs = ["slurm_api.h"],
    deps = ["@slurm//:headers"],
)

wireup_library(
    name = "compat",
    hdrs = ["compat.h"],
    deps = [":slurm_api"],
)

wireup_library(
    name = "plugin",
    srcs = ["plugin.cc"],
    hdrs = ["plugin.h"],
    deps = [
        ":slurm_api",
        "//common:log",
        "//common:status",
    ],
)

load("//tools/bazel:defs.bzl", "wireup_library")

package(default_visibility = ["//:slurm_plugins_users"])

exports_files(["shim.cc"])

wireup_library(
    name = "slurm_api",
    hdrs = ["slurm_api.h"],
    deps = ["@slurm//:headers"],
)

wireup_library(
    name = "shim_headers",
    hdrs = ["hook_table.h"],
    deps = [":slurm_api"],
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
        ":shim_headers",
        "//common:file",
        "//common:log",
        "//common:status",
    ],
)

wireup_library(
    name = "node_contact",
    srcs = ["node_contact.cc"],
    hdrs = ["node_contact.h"],
    deps = [
        ":compat",
        "//common:status",
    ],
)

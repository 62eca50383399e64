load("@slurm//:release.bzl", "SLURM_RELEASE")
load("//tools/bazel:defs.bzl", "wireup_library")

# The part that needs none of Slurm's headers.
wireup_library(
    name = "core",
    srcs = [
        "controller_side.cc",
        "job_info.cc",
        "task_processes.cc",
    ],
    hdrs = [
        "controller_side.h",
        "job_info.h",
        "task_processes.h",
    ],
    deps = [
        "//common:log",
        "//common:pack",
        "//common:status",
        "//drivers:switch_driver",
    ],
)

# With a driver's registration, all that a switch plugin is made of.
wireup_library(
    name = "switch",
    srcs = [
        "adapter.cc",
        "adapter.h",
        "records.cc",
        "records.h",
        "slurm_%s.cc" % SLURM_RELEASE.replace(".", "_"),
        "slurm_daemons.h",
    ],
    linkopts = ["-ldl"],
    visibility = ["//:slurm_plugins_users"],
    deps = [
        ":core",
        "//common:file",
        "//common:hostlist",
        "//drivers:registry",
        "//slurm_plugins/support:plugin",
        "//slurm_plugins/support:slurm_api",
    ],
    alwayslink = True,
)

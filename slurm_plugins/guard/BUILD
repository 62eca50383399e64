load("//tools/bazel:defs.bzl", "wireup_binary", "wireup_library")

package(default_visibility = ["//:slurm_plugins_users"])

exports_files(["wireup-guard.service"])

wireup_library(
    name = "slurm_cluster",
    srcs = ["slurm_cluster.cc"],
    hdrs = ["slurm_cluster.h"],
    deps = [
        "//common:hostlist",
        "//common:settings",
        "//drivers/guard:messages",
        "//slurm_plugins/support:compat",
        "//slurm_plugins/wireupctl:slurm_library",
    ],
)

wireup_binary(
    name = "wireup-guard",
    srcs = [
        "duty.cc",
        "duty.h",
        "main.cc",
    ],
    deps = [
        ":slurm_cluster",
        "//common:version",
        "//drivers/federation/vendor",
        "//drivers/guard:service",
        "//drivers/job_firewall:old_records",
        "@system//:run_path",
    ],
)

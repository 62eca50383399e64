load("//tools/bazel:defs.bzl", "wireup_library")

package(default_visibility = ["//:pmi2_users"])

# What our two launchers, srun's plugin and pmi2run, do alike.
wireup_library(
    name = "launch",
    srcs = [
        "job_settings.cc",
        "open_mpi.cc",
    ],
    hdrs = [
        "job_settings.h",
        "open_mpi.h",
    ],
    deps = [
        "//common:key_value",
        "//common:settings",
        "//common:status",
        "//pmi2:headers",
    ],
)

load("//tools/bazel:defs.bzl", "wireup_library")

package(default_visibility = ["//:pmi2_users"])

# What our two launchers, srun's plugin and pmi2run, do alike.
wireup_library(
    name = "launch",
    srcs = [
        "allocation.cc",
        "job_settings.cc",
        "mpi_libraries.cc",
        "torch.cc",
    ],
    hdrs = [
        "allocation.h",
        "job_settings.h",
        "mpi_libraries.h",
        "torch.h",
    ],
    deps = [
        "//common:hostlist",
        "//common:key_value",
        "//common:settings",
        "//common:status",
        "//pmi2:headers",
    ],
)

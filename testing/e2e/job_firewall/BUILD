load("//testing/cluster:defs.bzl", "wireup_e2e_test")
load("//tools/bazel:defs.bzl", "wireup_binary", "wireup_library")

package(default_visibility = ["//testing:__subpackages__"])

wireup_binary(
    name = "reach",
    srcs = ["reach.cc"],
    linkopts = ["-pthread"],
)

wireup_library(
    name = "shell",
    hdrs = ["shell.h"],
    deps = ["//testing/cluster"],
)

wireup_e2e_test(
    name = "job_firewall_test",
    srcs = [
        "access_test.cc",
        "failures_test.cc",
        "fixture.h",
        "hosts_test.cc",
        "programs_test.cc",
        "udp_test.cc",
    ],
    data = [
        ":reach",
        "//slurm_plugins:mpi_pmi2.so",
        "//slurm_plugins:switch_federation.so",
        "//slurm_plugins:switch_job_firewall.so",
        "//slurm_plugins/wireupctl",
        "//testing/programs:exchange_pmi1",
        "//testing/programs:mpi_hello",
        "//testing/programs:openmpi_hello",
    ],
    shard_count = 4,
    deps = [":shell"],
)

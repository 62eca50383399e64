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
        "fixture.h",
        "job_firewall_test.cc",
        "multicast_test.cc",
        "slurm_listeners_test.cc",
    ],
    data = [
        ":reach",
        "//slurm_plugins:mpi_pmi2.so",
        "//slurm_plugins:switch_job_firewall.so",
        "//slurm_plugins/wireupctl",
        "//testing/programs:exchange_pmi1",
        "//testing/programs:mpi_hello",
        "//testing/programs:openmpi_hello",
        "//testing/e2e/pmi:pmi_client.sh",
    ],
    shard_count = 4,
    deps = [":shell"],
)

load("//testing/cluster:defs.bzl", "wireup_e2e_test")
load("//tools/bazel:defs.bzl", "wireup_library")

wireup_library(
    name = "sites",
    srcs = ["sites.cc"],
    hdrs = ["sites.h"],
    data = [
        "//slurm_plugins:job_container_cncu.so",
        "//slurm_plugins:mpi_pmi2.so",
        "//slurm_plugins:switch_cray_aries.so",
        "//slurm_plugins:switch_federation.so",
        "//slurm_plugins:switch_job_firewall.so",
    ],
    visibility = ["//testing:__subpackages__"],
    deps = ["//testing/cluster"],
)

wireup_e2e_test(
    name = "differential_test",
    srcs = ["differential_test.cc"],
    data = [
        "observe.sh",
        "uses.txt",
        "//testing/programs:exchange_pmi1",
        "//testing/programs:mpi_hello",
        "//testing/programs:old_libstdcxx",
    ],
    deps = [
        ":sites",
        "//common:file",
    ],
)

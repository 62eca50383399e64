load("//tools/bazel:defs.bzl", "wireup_binary")

wireup_binary(
    name = "floor",
    srcs = ["floor.cc"],
)

wireup_binary(
    name = "pmi_bench",
    srcs = [
        "experiment.h",
        "main.cc",
        "plan.cc",
        "plan.h",
        "testbed.cc",
        "testbed.h",
    ],
    # It only waits for other processes, which time themselves.
    copts = ["-O0", "-U_FORTIFY_SOURCE"],
    data = [
        ":floor",
        "//pmi2/client:libpmi2.so.0",
        "//pmi2/run:pmi2run",
        "//slurm_plugins:mpi_pmi2.so",
        "//slurm_plugins/pmix",
        "//testing/programs:exchange_pmi2",
        "//testing/programs:exchange_pmix",
        "//testing/programs:mpi_hello",
        "//testing/programs:openmpi_hello",
    ],
    tags = ["bench"],
    deps = [
        "//common:status",
        "//testing/cluster",
        "@system//:absl",
    ],
)

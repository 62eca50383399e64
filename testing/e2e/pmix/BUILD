load("@slurm//:release.bzl", "SLURM_VERSION")
load("//testing/cluster:defs.bzl", "wireup_e2e_test")
load("//tools/bazel:defs.bzl", "wireup_binary")

MAJOR, MINOR, MICRO = [int(part, 10) for part in SLURM_VERSION.split("-")[0].split(".")]

wireup_binary(
    name = "task_witness.so",
    testonly = True,
    srcs = ["task_witness.cc"],
    linkshared = True,
    local_defines = ["WITNESS_VERSION=%d" % (MAJOR * 65536 + MINOR * 256 + MICRO)],
)

wireup_e2e_test(
    name = "pmix_test",
    srcs = [
        "client_test.cc",
        "fixture.cc",
        "fixture.h",
        "loss_test.cc",
        "mpi_test.cc",
    ],
    data = [
        ":task_witness.so",
        "//pmi2/client:libpmi.so.0",
        "//pmi2/client:libpmi2.so.0",
        "//pmi2/pmix:enroot_hook",
        "//pmi2/run:pmi2run",
        "//slurm_plugins:mpi_pmi2.so",
        "//slurm_plugins/pmix",
        "//slurm_plugins/wireupctl",
        "//testing/programs:mpi_scenario",
        "//testing/programs:openmpi_hello",
        "//testing/programs:openmpi_scenario",
        "//testing/programs:pmix_scenario",
        "//testing/programs:two_agents",
    ],
)

wireup_e2e_test(
    name = "differential_test",
    srcs = ["differential_test.cc"],
    data = [
        "//slurm_plugins:mpi_pmi2.so",
        "//slurm_plugins/pmix",
        "//testing/programs:pmix_walk",
    ],
)

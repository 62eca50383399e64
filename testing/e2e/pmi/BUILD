load("//testing/cluster:defs.bzl", "wireup_e2e_test")
load("//tools/bazel:defs.bzl", "wireup_test_library")

wireup_test_library(
    name = "fixture",
    srcs = ["fixture.cc"],
    hdrs = ["fixture.h"],
    data = [
        "pmi_client.sh",
        "torch_standin.py",
        "//pmi2/client:libpmi.so.0",
        "//pmi2/run:pmi2run",
        "//slurm_plugins:mpi_pmi2.so",
        "//slurm_plugins/pmix",
        "//slurm_plugins/wireupctl",
        "//testing/programs:exchange_pmi2",
        "//testing/programs:exchange_pmix",
        "//testing/programs:mpi_hello",
        "//testing/programs:mpi_peer",
        "//testing/programs:mpi_scenario",
        "//testing/programs:openmpi_peer",
        "//testing/programs:openmpi_scenario",
        "//testing/programs:own_leader",
    ],
    deps = [
        "//common:version",
        "//testing/cluster:shared_cluster",
    ],
)

[wireup_e2e_test(
    name = source[:-len(".cc")],
    srcs = [source],
    deps = [":fixture"],
) for source in glob(["*_test.cc"])]

exports_files(["pmi_client.sh"])

load("//testing/cluster:defs.bzl", "wireup_e2e_test")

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

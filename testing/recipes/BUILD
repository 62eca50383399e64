load("//testing/cluster:defs.bzl", "wireup_e2e_test")

wireup_e2e_test(
    name = "recipes_test",
    srcs = ["recipes_test.cc"],
    data = [
        "//docs:recipes.md",
        "//slurm_plugins/wireupctl",
        "//testing/programs:exchange_pmi2",
        "//testing/programs:mpi_hello",
        "//testing/programs:openmpi_hello",
    ],
    deps = [
        "//common:file",
        "//common:version",
        "//testing/e2e/differential:sites",
    ],
)

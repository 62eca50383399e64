load("//testing/cluster:defs.bzl", "wireup_e2e_test")
load("//tools/bazel:defs.bzl", "wireup_binary")

[wireup_binary(
    name = name,
    testonly = True,
    srcs = [
        "probe.h",
        name + ".cc",
    ],
    copts = ["-O0", "-U_FORTIFY_SOURCE"],
    linkopts = [slurm_library],
) for name, slurm_library in [
    ("probe_pmi1", "-lpmi"),
    ("probe_pmi2", "-lpmi2"),
]]

wireup_e2e_test(
    name = "clients_test",
    srcs = ["clients_test.cc"],
    data = [
        ":probe_pmi1",
        ":probe_pmi2",
        "//pmi2/client:libpmi.so.0",
        "//pmi2/client:libpmi2.so.0",
        "//pmi2/run:pmi2run",
        "//slurm_plugins:mpi_pmi2.so",
        "//testing/programs:exchange_pmi1",
        "//testing/programs:exchange_pmi2",
        "//testing/programs:openmpi_hello",
    ],
)

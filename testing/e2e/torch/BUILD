load("//testing/cluster:defs.bzl", "wireup_e2e_test")

wireup_e2e_test(
    name = "pytorch_test",
    srcs = ["pytorch_test.cc"],
    data = [
        "all_reduce.py",
        "//pmi2/run:pmi2run",
        "//slurm_plugins:mpi_pmi2.so",
        "//slurm_plugins:switch_job_firewall.so",
    ],
    tags = ["manual"],  # ./dev torch fetches PyTorch and runs it.
)

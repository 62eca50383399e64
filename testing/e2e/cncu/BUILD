load("//testing/cluster:defs.bzl", "wireup_e2e_test")
load("//tools/bazel:defs.bzl", "wireup_binary")

wireup_binary(
    name = "litter",
    srcs = ["litter.cc"],
    visibility = ["//testing:__subpackages__"],
)

wireup_binary(
    name = "pam_login",
    srcs = ["pam_login.cc"],
    linkopts = ["-lpam"],
)

wireup_e2e_test(
    name = "cncu_test",
    srcs = ["cncu_test.cc"],
    data = [
        ":litter",
        ":pam_login",
        "//slurm_plugins:job_container_cncu.so",
        "//slurm_plugins/container:pam_wireup.so",
    ],
)

wireup_e2e_test(
    name = "results_test",
    srcs = ["results_test.cc"],
    data = [
        "//slurm_plugins:job_container_cncu.so",
        "//slurm_plugins:mpi_pmi2.so",
        "//testing/programs:mpi_hello",
    ],
)

wireup_e2e_test(
    name = "crossing_test",
    srcs = ["crossing_test.cc"],
    data = ["//slurm_plugins:job_container_cncu.so"],
    deps = ["//common:file"],
)

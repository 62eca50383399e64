load("//tools/bazel:defs.bzl", "wireup_binary")

wireup_binary(
    name = "cncu_bench",
    srcs = ["cncu_bench.cc"],
    data = [
        "//slurm_plugins:job_container_cncu.so",
        "//slurm_plugins:switch_cray_aries.so",
        "//testing/e2e/cncu:litter",
    ],
    tags = ["bench"],
    deps = [
        "//common:clock",
        "//common:file",
        "//testing/cluster",
    ],
)

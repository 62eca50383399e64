load("//tools/bazel:defs.bzl", "wireup_test")

wireup_test(
    name = "libslurm_test",
    srcs = ["libslurm_test.cc"],
    # Without a configuration, libslurm would look for a controller in DNS.
    data = ["slurm.conf"],
    env = {"SLURM_CONF": "$(rootpath slurm.conf)"},
    linkopts = ["-lslurm"],
    deps = [
        "//common:hostlist",
        "//common:pack",
    ],
)

load("//testing/cluster:defs.bzl", "wireup_e2e_test")
load("//tools/bazel:defs.bzl", "wireup_binary")

wireup_binary(
    name = "window",
    srcs = ["window.cc"],
    visibility = ["//testing:__subpackages__"],
)

wireup_e2e_test(
    name = "federation_test",
    srcs = [
        "controller_test.cc",
        "fixture.h",
        "linux_test.cc",
        "vendor_test.cc",
    ],
    data = [
        ":window",
        "//slurm_plugins:job_container_cncu.so",
        "//slurm_plugins:switch_federation.so",
        "//slurm_plugins/wireupctl",
        "//testing/standins/ntbl:switch_federation.so",
    ],
    deps = ["//testing/standins/ntbl:hardware"],
)

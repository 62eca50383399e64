load("//tools/bazel:defs.bzl", "wireup_binary", "wireup_test")

package(default_visibility = ["//:slurm_plugins_users"])

wireup_binary(
    name = "wireupctl",
    srcs = [
        "discover.cc",
        "discover.h",
        "main.cc",
        "show.cc",
        "show.h",
    ],
    deps = [
        "//common:file",
        "//common:hostlist",
        "//common:key_value",
        "//common:log",
        "//common:report",
        "//common:state_file",
        "//common:version",
        "//drivers/aries:describe",
        "//drivers/cncu:describe",
        "//drivers/federation",
        "//drivers/federation:describe",
        "//drivers/federation:vendor_library",
        "//slurm_plugins/doctor",
    ],
)

wireup_test(
    name = "wireupctl_test",
    srcs = ["wireupctl_test.cc"],
    data = [":wireupctl"],
    deps = [
        "//common:state_file",
        "//common:version",
        "//drivers/federation:examples",
        "//testing:temp_directory",
    ],
)

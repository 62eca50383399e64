# The agent's side of PMIx. Nothing here links libpmix: that is in host/.

load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:defs.bzl", "wireup_fuzzer", "wireup_library", "wireup_test")

package(default_visibility = ["//pmi2:__subpackages__"])

filegroup(
    name = "enroot_hook",
    srcs = ["60-wireup.sh"],
    visibility = ["//visibility:public"],
)

wireup_library(
    name = "names",
    srcs = [
        "names.cc",
        "programs.cc",
    ],
    hdrs = [
        "names.h",
        "programs.h",
    ],
    deps = [
        "//pmi2/core:messages",
        "@system//:absl",
    ],
)

cc_binary(
    name = "print_version",
    srcs = ["print_version.cc"],
    deps = ["@system//:pmix"],
)

genrule(
    name = "version",
    srcs = [":print_version"],
    outs = ["version.h"],
    cmd = "$(location :print_version) >$@",
)

wireup_library(
    name = "peer",
    srcs = ["peer.cc"],
    hdrs = ["peer.h"],
    visibility = ["//:pmi2_users"],
    deps = ["//common/net:socket_table"],
)

wireup_library(
    name = "pmix",
    srcs = [
        "environment.cc",
        "gate.cc",
        "host_process.cc",
        "service.cc",
        "step_files.cc",
        "task_cpus.cc",
        "version.h",
    ],
    hdrs = [
        "environment.h",
        "gate.h",
        "host_process.h",
        "service.h",
        "step_files.h",
        "task_cpus.h",
    ],
    deps = [
        ":names",
        ":peer",
        "//common:ranges",
        "//common:remove_tree",
        "//pmi2/core:agent",
        "//pmi2/io",
    ],
)

wireup_library(
    name = "fake_job",
    testonly = True,
    hdrs = ["fake_job.h"],
    deps = [
        "//pmi2/core:agent",
        "//pmi2/core:leader",
    ],
)

wireup_fuzzer(
    name = "host_messages_fuzzer",
    srcs = ["host_messages_fuzzer.cc"],
    deps = [":fake_job"],
)

wireup_test(
    name = "pmix_test",
    srcs = ["pmix_test.cc"],
    deps = [
        ":fake_job",
        ":names",
        "//pmi2/pmix/host:wire",
    ],
)

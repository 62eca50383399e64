load("//tools/bazel:defs.bzl", "wireup_fuzzer", "wireup_library", "wireup_test")

package(default_visibility = ["//pmi2:__subpackages__"])

wireup_library(
    name = "io",
    srcs = [
        "event_loop.cc",
        "greeting.cc",
        "launchers.cc",
        "links.cc",
        "process_facts.cc",
        "sockets.cc",
        "task_channels.cc",
    ],
    hdrs = [
        "event_loop.h",
        "greeting.h",
        "launchers.h",
        "links.h",
        "process_facts.h",
        "sockets.h",
        "task_channels.h",
        "ticker.h",
    ],
    linkopts = ["-pthread"],
    visibility = ["//:pmi2_users"],
    deps = [
        "//common:file",
        "//common:mutex",
        "//common:periodic_thread",
        "//common:process",
        "//common:status",
        "//common:unique_fd",
        "//common/net:address",
        "//pmi2:headers",
        "//pmi2/core:agent",
    ],
)

wireup_library(
    name = "invitation",
    srcs = ["invitation.cc"],
    hdrs = ["invitation.h"],
    deps = ["//pmi2/core:agent"],
)

wireup_library(
    name = "inquiry",
    srcs = ["inquiry.cc"],
    hdrs = ["inquiry.h"],
    visibility = ["//:pmi2_users"],
    deps = [":io"],
)

wireup_fuzzer(
    name = "invitation_fuzzer",
    srcs = ["invitation_fuzzer.cc"],
    deps = [":invitation"],
)

wireup_test(
    name = "links_test",
    srcs = ["links_test.cc"],
    tags = ["threaded"],
    deps = [
        ":invitation",
        ":io",
    ],
)

load("//tools/bazel:defs.bzl", "wireup_fuzzer", "wireup_library", "wireup_proto", "wireup_test")

package(default_visibility = ["//pmi2:__subpackages__"])

wireup_proto(
    name = "messages",
    src = "messages.proto",
)

wireup_proto(
    name = "pmix_messages",
    src = "pmix.proto",
)

# What agents and leaders share.
wireup_library(
    name = "network",
    srcs = [
        "layout.cc",
        "network.cc",
        "spawn_request.cc",
    ],
    hdrs = [
        "chunk_list.h",
        "departures.h",
        "layout.h",
        "limits.h",
        "network.h",
        "spawn_request.h",
    ],
    deps = [
        ":messages",
        ":pmix_messages",
        "//common:hostlist",
        "//common:status",
        "//pmi2:headers",
        "//pmi2/wire",
        "@system//:absl",
    ],
)

wireup_library(
    name = "agent",
    srcs = glob(["agent/*.cc"]),
    hdrs = glob(["agent/*.h"]),
    deps = [
        ":network",
        "//pmi2/store:key_store",
        "@system//:zstd",
    ],
)

wireup_test(
    name = "chunk_frames_test",
    srcs = ["chunk_frames_test.cc"],
    deps = [":agent"],
)

wireup_fuzzer(
    name = "chunk_frames_fuzzer",
    srcs = ["chunk_frames_fuzzer.cc"],
    deps = [":agent"],
)

wireup_library(
    name = "leader",
    srcs = glob(["leader/*.cc"]),
    hdrs = glob(["leader/*.h"]),
    deps = [
        ":network",
        "//common:ranges",
        "//pmi2/pmix:names",
        "//pmi2/wire:process_mapping",
    ],
)

wireup_fuzzer(
    name = "messages_fuzzer",
    srcs = ["messages_fuzzer.cc"],
    deps = [
        ":agent",
        ":leader",
    ],
)

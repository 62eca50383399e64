load("//tools/bazel:defs.bzl", "wireup_fuzzer", "wireup_library", "wireup_proto")

package(default_visibility = ["//pmi2:__subpackages__"])

wireup_proto(
    name = "messages",
    src = "messages.proto",
)

wireup_library(
    name = "network",
    srcs = ["network.cc"],
    hdrs = [
        "departures.h",
        "network.h",
    ],
    deps = [
        ":messages",
        "@system//:absl",
    ],
)

wireup_library(
    name = "agent",
    srcs = [
        "agent.cc",
        "commands.cc",
        "exchange.cc",
        "pair_log.cc",
        "ring.h",
        "spawn_request.cc",
        "task_server.cc",
    ],
    hdrs = [
        "agent.h",
        "exchange.h",
        "pair_log.h",
        "spawn_request.h",
        "task_server.h",
    ],
    deps = [
        ":network",
        "//common:status",
        "//pmi2:headers",
        "//pmi2/store:key_store",
        "//pmi2/wire",
    ],
)

wireup_library(
    name = "leader",
    srcs = [
        "family.cc",
        "group_barriers.cc",
        "leader.cc",
        "roster.cc",
        "slot_map.cc",
    ],
    hdrs = [
        "family.h",
        "group_barriers.h",
        "leader.h",
        "leader_host.h",
        "roster.h",
        "slot_map.h",
    ],
    deps = [
        ":agent",
        ":network",
        "//common:hostlist",
        "//pmi2/wire:process_mapping",
    ],
)

wireup_fuzzer(
    name = "messages_fuzzer",
    srcs = ["messages_fuzzer.cc"],
    deps = [":leader"],
)

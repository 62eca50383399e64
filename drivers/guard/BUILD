load("//tools/bazel:defs.bzl", "wireup_fuzzer", "wireup_library", "wireup_proto", "wireup_test")

package(default_visibility = ["//:drivers_users"])

wireup_proto(
    name = "guard_proto",
    src = "guard.proto",
)

wireup_library(
    name = "options",
    srcs = ["options.cc"],
    hdrs = ["options.h"],
    deps = [
        "//common:settings",
        "//drivers:openings",
    ],
)

wireup_library(
    name = "flow",
    srcs = ["flow.cc"],
    hdrs = ["flow.h"],
    deps = [
        ":guard_proto",
        "//common:pack",
        "//common/net:address",
    ],
)

# All of the guard that is in a plugin.
wireup_library(
    name = "client",
    srcs = [
        "claims.cc",
        "client.cc",
    ],
    hdrs = [
        "claims.h",
        "client.h",
    ],
    linkopts = ["-ldl"],
    deps = [
        ":flow",
        ":options",
        "//common:file",
        "//common:log",
        "//common:periodic_thread",
        "//common:process",
        "//common:state_file",
    ],
)

# What hosts say to each other.
wireup_library(
    name = "messages",
    srcs = [
        "asker.cc",
        "link.cc",
        "refusal_query.cc",
    ],
    hdrs = [
        "asker.h",
        "cluster.h",
        "link.h",
        "refusal_query.h",
    ],
    deps = [
        ":flow",
        "//common:status",
        "//common:unique_fd",
    ],
)

wireup_library(
    name = "table",
    srcs = [
        "queue.cc",
        "rules.cc",
        "table.cc",
    ],
    hdrs = [
        "queue.h",
        "rules.h",
        "table.h",
    ],
    deps = [
        ":flow",
        ":options",
        "//common:log",
        "//drivers/net:nftables",
    ],
)

wireup_library(
    name = "service",
    srcs = [
        "admitted_flows.cc",
        "callers.cc",
        "commands.cc",
        "handovers.cc",
        "holders.cc",
        "job_book.cc",
        "judge.cc",
        "own_addresses.cc",
        "policy.cc",
        "processes.cc",
        "refusal_log.cc",
        "responder.cc",
        "service.cc",
        "worker.cc",
    ],
    hdrs = [
        "admitted_flows.h",
        "callers.h",
        "commands.h",
        "context.h",
        "handovers.h",
        "holders.h",
        "job_book.h",
        "judge.h",
        "own_addresses.h",
        "policy.h",
        "processes.h",
        "refusal_log.h",
        "responder.h",
        "service.h",
        "worker.h",
    ],
    deps = [
        ":client",
        ":messages",
        ":table",
        "//common:hostlist",
        "//common:mutex",
        "//drivers/net:sockets",
        "//drivers/net:table_keeper",
    ],
)

wireup_library(
    name = "diagnose",
    srcs = ["diagnose.cc"],
    hdrs = ["diagnose.h"],
    deps = [
        ":table",
        "//drivers:registry",
        "//drivers/net:sockets",
    ],
)

wireup_test(
    name = "guard_test",
    srcs = [
        "asker_test.cc",
        "flow_test.cc",
        "openings_test.cc",
        "policy_test.cc",
        "refusal_log_test.cc",
    ],
    deps = [
        ":service",
        "//testing:temp_directory",
    ],
)

wireup_fuzzer(
    name = "input_fuzzer",
    srcs = ["input_fuzzer.cc"],
    deps = [
        ":messages",
        ":options",
    ],
)

load("//tools/bazel:defs.bzl", "wireup_library", "wireup_proto", "wireup_test")

package(default_visibility = ["//:drivers_users"])

wireup_proto(
    name = "state_proto",
    src = "state.proto",
)

# A job's guard, and the rules and greetings that follow from it.
wireup_library(
    name = "guard",
    srcs = [
        "cgroup.cc",
        "greetings.cc",
        "guard.cc",
        "new_guard.cc",
        "options.cc",
        "rules.cc",
        "syn.cc",
    ],
    hdrs = [
        "cgroup.h",
        "greetings.h",
        "guard.h",
        "new_guard.h",
        "options.h",
        "rules.h",
        "syn.h",
    ],
    deps = [
        ":state_proto",
        "//common:file",
        "//common:log",
        "//common:ranges",
        "//common:settings",
        "//drivers:record_store",
        "//drivers:switch_driver",
        "//drivers/net:address",
        "//drivers/net:interfaces",
        "//drivers/net:sockets",
    ],
)

wireup_library(
    name = "driver",
    srcs = [
        "driver.cc",
        "early_move.cc",
        "early_move.h",
        "firewall.cc",
        "firewall.h",
        "greeting_socket.cc",
        "greeting_socket.h",
        "held_syns.cc",
        "held_syns.h",
        "join.cc",
        "join.h",
        "node.cc",
        "node.h",
        "slurm_listener.cc",
        "slurm_listener.h",
        "syn_socket.cc",
        "syn_socket.h",
    ],
    hdrs = ["driver.h"],
    deps = [
        ":guard",
        "//common:hostlist",
        "//common:mutex",
        "//common:pack",
        "//common:periodic_thread",
        "//drivers/net:nftables",
        "//drivers/net:table_watch",
        "@system//:mnl",
    ],
)

wireup_library(
    name = "describe",
    srcs = ["describe.cc"],
    hdrs = ["describe.h"],
    deps = [
        ":guard",
        "//common:hostlist",
        "//common:report",
        "//drivers/net:nftables",
    ],
)

wireup_library(
    name = "register",
    srcs = [
        "diagnose.cc",
        "diagnose.h",
        "register.cc",
    ],
    deps = [
        ":describe",
        ":driver",
        "//drivers:registry",
    ],
    alwayslink = True,
)

wireup_test(
    name = "guard_test",
    srcs = ["guard_test.cc"],
    data = ["testdata/version_1.guard"],
    deps = [
        ":describe",
        ":guard",
    ],
)

wireup_test(
    name = "syn_test",
    srcs = ["syn_test.cc"],
    deps = [":guard"],
)

wireup_test(
    name = "rules_test",
    srcs = ["rules_test.cc"],
    main = "//testing/cluster:root_main",
    tags = [
        "no-sandbox",
        "root",
        "threaded",
    ],
    deps = [
        ":guard",
        "//drivers/net:nftables",
    ],
)

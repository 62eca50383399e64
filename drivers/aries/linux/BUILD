load("//tools/bazel:defs.bzl", "wireup_library", "wireup_proto")

package(default_visibility = ["//drivers/aries:__subpackages__"])

wireup_proto(
    name = "state_proto",
    src = "state.proto",
)

wireup_library(
    name = "state",
    hdrs = ["state.h"],
    deps = [
        ":state_proto",
        "//common:state_file",
    ],
)

# What slurmctld needs.
wireup_library(
    name = "network_ids",
    srcs = [
        "cookie.cc",
        "network_ids.cc",
    ],
    hdrs = [
        "cookie.h",
        "network_ids.h",
    ],
    visibility = [
        "//drivers/aries:__subpackages__",
        "//testing/bench/aries:__pkg__",
    ],
    deps = [
        ":state",
        "//common:hostlist",
        "//drivers/aries:core",
    ],
)

wireup_library(
    name = "linux",
    srcs = [
        "diagnose.cc",
        "diagnose.h",
        "gateway.cc",
        "gateway.h",
        "job_network.cc",
        "job_network.h",
        "linux_backend.cc",
        "loopback_services.cc",
        "loopback_services.h",
        "node_networks.cc",
        "node_networks.h",
        "topology.cc",
        "topology.h",
    ],
    hdrs = ["linux_backend.h"],
    deps = [
        ":network_ids",
        ":state",
        "//common:file",
        "//common:hostlist",
        "//drivers/aries:core",
        "//drivers/net:detached",
        "//drivers/net:interfaces",
        "//drivers/net:nftables",
        "//drivers/net:rtnetlink",
    ],
)

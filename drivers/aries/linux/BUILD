load("//tools/bazel:defs.bzl", "wireup_library")

package(default_visibility = ["//:drivers_users"])

wireup_library(
    name = "linux",
    srcs = [
        "backend.cc",
        "diagnose.cc",
        "gateway.cc",
        "job_network.cc",
        "launchers.cc",
        "network_ids.cc",
        "node_networks.cc",
        "port_relay.cc",
        "topology.cc",
    ],
    hdrs = [
        "backend.h",
        "diagnose.h",
        "gateway.h",
        "job_network.h",
        "launchers.h",
        "network_ids.h",
        "node_networks.h",
        "port_relay.h",
        "topology.h",
    ],
    deps = [
        "//common:hostlist",
        "//drivers:openings",
        "//drivers/aries:core",
        "//drivers/net:nftables",
        "//drivers/net:rtnetlink",
        "//drivers/net:table_keeper",
    ],
)

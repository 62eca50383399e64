load("//tools/bazel:defs.bzl", "wireup_library")

package(default_visibility = ["//:drivers_users"])

wireup_library(
    name = "linux",
    srcs = [
        "backend.cc",
        "diagnose.cc",
        "interfaces.cc",
        "rules.cc",
    ],
    hdrs = [
        "backend.h",
        "diagnose.h",
        "interfaces.h",
        "rules.h",
    ],
    deps = [
        "//drivers/federation:core",
        "//drivers/guard:client",
        "//drivers/guard:diagnose",
        "//drivers/net:nftables",
        "//drivers/net:rtnetlink",
        "//drivers/net:sockets",
    ],
)

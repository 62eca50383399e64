load("//tools/bazel:defs.bzl", "wireup_library", "wireup_proto", "wireup_test")

package(default_visibility = ["//:drivers_users"])

wireup_proto(
    name = "old_record_proto",
    src = "old_record.proto",
)

wireup_library(
    name = "old_records",
    srcs = ["old_records.cc"],
    hdrs = ["old_records.h"],
    deps = [
        ":old_record_proto",
        "//common:report",
        "//drivers/guard:client",
        "//drivers/net:nftables",
    ],
)

wireup_library(
    name = "register",
    srcs = ["driver.cc"],
    deps = [
        "//drivers:registry",
        "//drivers:switch_driver",
        "//drivers/guard:client",
    ],
    alwayslink = True,
)

wireup_library(
    name = "wireupctl",
    srcs = ["wireupctl.cc"],
    deps = [
        ":old_records",
        "//drivers:switch_driver",
        "//drivers/guard:diagnose",
    ],
    alwayslink = True,
)

wireup_test(
    name = "old_records_test",
    srcs = ["old_records_test.cc"],
    data = ["testdata/version_1.guard"],
    deps = [":old_records"],
)

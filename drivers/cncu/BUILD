load("//tools/bazel:defs.bzl", "wireup_library", "wireup_proto", "wireup_test")

package(default_visibility = ["//:drivers_users"])

wireup_proto(
    name = "state_proto",
    src = "state.proto",
)

wireup_library(
    name = "state",
    srcs = ["state.cc"],
    hdrs = ["state.h"],
    deps = [
        ":state_proto",
        "//common:state_file",
    ],
)

wireup_library(
    name = "options",
    srcs = ["options.cc"],
    hdrs = ["options.h"],
    deps = [
        "//common:settings",
        "//common:status",
        "//drivers:backend_choice",
        "//drivers/cncu/linux:layout",
    ],
)

wireup_library(
    name = "describe",
    srcs = ["describe.cc"],
    hdrs = ["describe.h"],
    deps = [
        ":state",
        "//common:report",
    ],
)

wireup_library(
    name = "backend",
    hdrs = ["backend.h"],
    deps = [
        ":state_proto",
        "//drivers:container_driver",
    ],
)

# Its user also links //drivers/cncu/vendor, or the stand-in's build of that.
wireup_library(
    name = "driver",
    srcs = [
        "driver.cc",
        "records.cc",
        "recovery.cc",
    ],
    hdrs = [
        "driver.h",
        "records.h",
    ],
    deps = [
        ":backend",
        ":options",
        ":state",
        "//common:clock",
        "//common:log",
        "//common:mutex",
        "//drivers:record_store",
        "//drivers/cncu/linux",
    ],
)

wireup_library(
    name = "register",
    srcs = ["register.cc"],
    deps = [
        ":driver",
        "//drivers:registry",
        "//drivers/cncu/vendor",
    ],
    alwayslink = True,
)

wireup_library(
    name = "wireupctl",
    srcs = ["wireupctl.cc"],
    deps = [
        ":describe",
        ":driver",
        "//drivers:registry",
        "//drivers/cncu/linux:diagnose",
        "//drivers/cncu/vendor",
    ],
    alwayslink = True,
)

wireup_test(
    name = "driver_test",
    srcs = ["driver_test.cc"],
    data = glob(["testdata/*"]),
    tags = ["threaded"],
    deps = [
        ":describe",
        ":driver",
        "//testing:captured_log",
        "//testing:fake_clock",
        "//testing:temp_directory",
        "//testing/standins/job:cncu_backend",
    ],
)

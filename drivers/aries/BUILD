load("//tools/bazel:defs.bzl", "wireup_library", "wireup_proto", "wireup_test")

package(default_visibility = ["//:drivers_users"])

wireup_proto(
    name = "state",
    src = "state.proto",
)

# What both backends build on.
wireup_library(
    name = "core",
    srcs = [
        "job_info.cc",
        "node.cc",
        "options.cc",
    ],
    hdrs = [
        "backend.h",
        "job_info.h",
        "node.h",
        "options.h",
    ],
    deps = [
        ":state",
        "//common:file",
        "//common:log",
        "//drivers:backend_choice",
        "//drivers:record_store",
        "//drivers:registry",
        "//drivers:switch_driver",
    ],
)

wireup_library(
    name = "controller",
    srcs = ["controller.cc"],
    hdrs = ["controller.h"],
    deps = [
        ":core",
        "//common:clock",
        "//common:periodic_thread",
    ],
)

wireup_library(
    name = "driver",
    srcs = ["driver.cc"],
    hdrs = ["driver.h"],
    deps = [
        ":controller",
        "//drivers/aries/linux",
    ],
)

wireup_library(
    name = "describe",
    srcs = ["describe.cc"],
    hdrs = ["describe.h"],
    deps = ["//drivers/aries/linux"],
)

# Its user also links a vendor backend: the site's, or one on a stand-in.
wireup_library(
    name = "registrar",
    srcs = ["register.cc"],
    deps = [":driver"],
    alwayslink = True,
)

wireup_library(
    name = "wireupctl",
    srcs = ["wireupctl.cc"],
    deps = [
        ":describe",
        ":driver",
        "//drivers/aries/vendor",
    ],
    alwayslink = True,
)

# The driver as it ships.
wireup_library(
    name = "register",
    deps = [
        ":registrar",
        "//drivers/aries/vendor",
    ],
)

wireup_test(
    name = "aries_test",
    srcs = [
        "controller_test.cc",
        "formats_test.cc",
        "vendor_test.cc",
    ],
    deps = [
        ":describe",
        ":driver",
        "//testing:captured_log",
        "//testing:hex",
        "//testing:temp_directory",
        "//testing/standins/alpscomm:backend",
    ],
    data = glob(["testdata/*"]),
    tags = ["threaded"],
)

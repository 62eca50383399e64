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
        "adapter_config.cc",
        "job_info.cc",
        "options.cc",
        "records.cc",
    ],
    hdrs = [
        "adapter_config.h",
        "backend.h",
        "job_info.h",
        "options.h",
        "records.h",
    ],
    deps = [
        ":state",
        "//common:clock",
        "//common:hostlist",
        "//common:log",
        "//common/net:address",
        "//drivers:backend_choice",
        "//drivers:record_store",
        "//drivers:registry",
        "//drivers:switch_driver",
    ],
)

wireup_library(
    name = "controller",
    srcs = [
        "address_cache.cc",
        "allocation_files.cc",
        "controller.cc",
        "network_option.cc",
        "step_outline.cc",
        "window_allocator.cc",
    ],
    hdrs = [
        "address_cache.h",
        "allocation_files.h",
        "controller.h",
        "network_option.h",
        "step_outline.h",
        "window_allocator.h",
    ],
    deps = [
        ":core",
        "//common:periodic_thread",
    ],
)

wireup_library(
    name = "driver",
    srcs = [
        "driver.cc",
        "node.cc",
        "unloading.cc",
    ],
    hdrs = [
        "driver.h",
        "node.h",
        "unloading.h",
    ],
    deps = [
        ":controller",
        "//drivers/federation/linux",
    ],
)

wireup_library(
    name = "diagnose",
    srcs = ["diagnose.cc"],
    hdrs = ["diagnose.h"],
    deps = [":driver"],
)

wireup_library(
    name = "describe",
    srcs = ["describe.cc"],
    hdrs = ["describe.h"],
    deps = [":driver"],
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
        ":diagnose",
        ":driver",
        "//drivers/federation/vendor",
    ],
    alwayslink = True,
)

# The driver as it ships.
wireup_library(
    name = "register",
    deps = [
        ":registrar",
        "//drivers/federation/vendor",
    ],
)

wireup_test(
    name = "federation_test",
    srcs = [
        "controller_test.cc",
        "formats_test.cc",
        "node_test.cc",
    ],
    deps = [
        ":describe",
        ":diagnose",
        ":driver",
        "//testing:captured_log",
        "//testing:fake_clock",
        "//testing:federation_examples",
        "//testing:temp_directory",
        "//testing/standins/ntbl:backend",
    ],
    size = "medium",
    data = glob(["testdata/*"]),
    tags = ["threaded"],
)

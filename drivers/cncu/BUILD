load("//tools/bazel:defs.bzl", "wireup_fuzzer", "wireup_library", "wireup_proto", "wireup_test")

package(default_visibility = ["//drivers/cncu:__subpackages__"])

wireup_proto(
    name = "job_record",
    src = "job_record.proto",
)

wireup_library(
    name = "options",
    srcs = ["options.cc"],
    hdrs = ["options.h"],
    deps = [
        "//common:settings",
        "//common:status",
        "//drivers/cncu/linux:layout",
    ],
)

wireup_library(
    name = "state",
    srcs = [
        "job_store.cc",
        "legacy_state.cc",
    ],
    hdrs = [
        "job_store.h",
        "legacy_state.h",
    ],
    deps = [
        ":job_record",
        "//common:file",
        "//common:state_file",
    ],
)

wireup_library(
    name = "describe",
    srcs = ["describe.cc"],
    hdrs = ["describe.h"],
    visibility = ["//:drivers_users"],
    deps = [
        ":state",
        "//common:report",
    ],
)

wireup_library(
    name = "backend",
    hdrs = [
        "backend.h",
        "vendor_backend.h",
    ],
    deps = [
        ":job_record",
        "//drivers/container:container_driver",
    ],
)

# Its user also links one of the definitions of NewVendorBackend below.
wireup_library(
    name = "cncu",
    srcs = ["cncu_driver.cc"],
    hdrs = ["cncu_driver.h"],
    visibility = ["//:drivers_users"],
    deps = [
        ":backend",
        ":options",
        ":state",
        "//common:clock",
        "//common:log",
        "//drivers/cncu/linux",
    ],
)

wireup_library(
    name = "no_vendor_backend",
    srcs = ["no_vendor_backend.cc"],
    deps = [":backend"],
    alwayslink = True,
)

# For a site that has Cray's job.h and libjob: bazel build --define=cncu_vendor=true.
config_setting(
    name = "with_vendor",
    define_values = {"cncu_vendor": "true"},
)

wireup_library(
    name = "vendor_backend",
    srcs = ["vendor_backend.cc"],
    linkopts = ["-ljob"],
    tags = ["manual"],
    deps = [
        ":backend",
        "//common:file",
    ],
    alwayslink = True,
)

wireup_library(
    name = "standin_vendor_backend",
    testonly = True,
    srcs = ["vendor_backend.cc"],
    visibility = ["//:drivers_users"],
    deps = [
        ":backend",
        "//common:file",
        "//testing/standins/job",
    ],
    alwayslink = True,
)

wireup_library(
    name = "register",
    srcs = ["register.cc"],
    visibility = ["//slurm_plugins:__subpackages__"],
    deps = [
        ":cncu",
        "//drivers:registry",
        "//drivers/cncu/linux:diagnose",
    ] + select({
        ":with_vendor": [":vendor_backend"],
        "//conditions:default": [":no_vendor_backend"],
    }),
    alwayslink = True,
)

wireup_fuzzer(
    name = "input_fuzzer",
    srcs = ["input_fuzzer.cc"],
    deps = [
        ":describe",
        ":options",
    ],
)

wireup_test(
    name = "cncu_driver_test",
    srcs = ["cncu_driver_test.cc"],
    tags = ["threaded"],
    deps = [
        ":cncu",
        ":describe",
        ":standin_vendor_backend",
        "//testing:captured_log",
        "//testing:fake_clock",
        "//testing:temp_directory",
    ],
)

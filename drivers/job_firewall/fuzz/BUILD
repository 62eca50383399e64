load("//tools/bazel:defs.bzl", "wireup_fuzzer")

wireup_fuzzer(
    name = "old_record_fuzzer",
    srcs = ["old_record_fuzzer.cc"],
    deps = ["//drivers/job_firewall:old_records"],
)

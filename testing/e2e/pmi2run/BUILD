load("//testing/cluster:defs.bzl", "wireup_e2e_test")
load("//tools/bazel:defs.bzl", "wireup_binary")

wireup_binary(
    name = "fake_affinity.so",
    testonly = True,
    srcs = ["fake_affinity.cc"],
    linkshared = True,
)

wireup_e2e_test(
    name = "differential_test",
    srcs = [
        "differential_test.cc",
        "grammar.cc",
        "grammar.h",
        "site.cc",
        "site.h",
    ],
    data = [
        "grammar.txt",
        "lines.txt",
        "run_line.sh",
        "show.sh",
        ":fake_affinity.so",
        "//pmi2/run:pmi2run",
    ],
    deps = ["//common:file"],
)

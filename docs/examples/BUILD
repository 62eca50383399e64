load("//tools/bazel:defs.bzl", "wireup_binary")

exports_files(["embed.cc"])

wireup_binary(
    name = "embed",
    srcs = ["embed.cc"],
    deps = ["//pmi2"],
)

sh_test(
    name = "embed_test",
    size = "small",
    srcs = ["embed_test.sh"],
    data = [
        ":embed",
        "//testing/programs:exchange_pmi2",
    ],
    tags = ["threaded"],
)

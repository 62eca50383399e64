load("@embedded_abseil//:mode.bzl", "PLUGINS_EMBED_ABSEIL")
load("//testing/cluster:defs.bzl", "wireup_e2e_test")

wireup_e2e_test(
    name = "install_test",
    srcs = ["install_test.cc"],
    data = [
        "//testing/programs:exchange_pmi1",
        "//testing/programs:exchange_pmi2",
        "//tools/package:install",
    ],
    local_defines = ["PLUGINS_EMBED_ABSEIL=%d" % int(PLUGINS_EMBED_ABSEIL)],
    deps = ["//common:version"],
)

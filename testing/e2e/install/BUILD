load("@embedded_abseil//:mode.bzl", EMBEDS_ABSEIL = "IS_EMBEDDED")
load("//testing/cluster:defs.bzl", "wireup_e2e_test")
load("//tools/bazel:plugin.bzl", "PLUGINS_EMBED_LIBSTDCXX")

wireup_e2e_test(
    name = "install_test",
    srcs = ["install_test.cc"],
    data = [
        "//testing/programs:exchange_pmi1",
        "//testing/programs:exchange_pmi2",
        "//testing/programs:old_libstdcxx",
        "//tools/package:install",
    ],
    local_defines = [
        "PLUGINS_EMBED_ABSEIL=%d" % int(EMBEDS_ABSEIL),
        "PLUGINS_EMBED_LIBSTDCXX=%d" % int(PLUGINS_EMBED_LIBSTDCXX),
    ],
    deps = ["//common:version"],
)

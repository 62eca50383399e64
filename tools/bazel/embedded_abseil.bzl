"""Makes @embedded_abseil, for linking into a plugin.

As shared libraries Abseil is 29 files, which each slurmstepd would load and each of its forks copy.
The distribution's archives are not position-independent, so the same objects are compiled again from
its source package, which WIREUP_ABSEIL_SOURCE names. Without that, @embedded_abseil//:library is
empty, and the shared libraries serve.

@embedded_abseil//:mode.bzl defines PLUGINS_EMBED_ABSEIL.
"""

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "library",
    srcs = glob({patterns}),
    copts = [
        # The installed headers come first, since our code is compiled against those.
        "-idirafter external/{name}/source",
        # Quicker than our own flags.
        "-std=c++17",
        "-g1",
        "-w",
    ],
    linkstatic = True,
    visibility = ["//visibility:public"],
)
"""

def _output(ctx, command, **options):
    result = ctx.execute(command, **options)
    if result.return_code != 0:
        fail("%s failed: %s" % (" ".join(command), result.stderr))
    return result.stdout.strip()

# Files, not folders: Abseil's own BUILD files would end the globs.
def _link_sources(ctx, source):
    if not ctx.path(source + "/absl").exists:
        fail("WIREUP_ABSEIL_SOURCE=%s is not Abseil's source: run ./dev test again." % source)
    find = ["find", "absl", "-name", "*.cc", "-o", "-name", "*.h", "-o", "-name", "*.inc"]
    for file in _output(ctx, find, working_directory = source).splitlines():
        ctx.symlink(source + "/" + file, "source/" + file)

# The headers, and the source of each member of the distribution's archives.
def _source_patterns(ctx):
    folder = _output(ctx, ["pkg-config", "--variable=libdir", "absl_base"])
    patterns = ["source/**/*.h", "source/**/*.inc"]
    for flag in _output(ctx, ["pkg-config", "--libs"] + ctx.attr.modules).split(" "):
        if flag.startswith("-labsl_"):
            members = _output(ctx, ["ar", "t", "%s/lib%s.a" % (folder, flag[2:])]).splitlines()
            patterns += ["source/**/%s.cc" % member.split(".")[0] for member in members]
    return patterns

def _embedded_abseil_impl(ctx):
    source = ctx.os.environ.get("WIREUP_ABSEIL_SOURCE")
    patterns = []
    if source:
        # Two copies of Abseil must not be handed the same object.
        if "absl" in _output(ctx, ["pkg-config", "--libs", "protobuf-lite"]):
            fail("This Protobuf uses the shared Abseil: set WIREUP_ABSEIL=shared.")
        _link_sources(ctx, source)
        patterns = _source_patterns(ctx)
    ctx.file("mode.bzl", "PLUGINS_EMBED_ABSEIL = %r\n" % bool(source))
    ctx.file("BUILD", _BUILD.format(name = ctx.name, patterns = repr(patterns)))

embedded_abseil = repository_rule(
    implementation = _embedded_abseil_impl,
    attrs = {"modules": attr.string_list(doc = "The pkg-config modules to compile.")},
    environ = ["PKG_CONFIG_PATH", "WIREUP_ABSEIL_SOURCE"],
)

"""Makes a copy of one of the distribution's libraries, for linking into a plugin.

The distribution's archives are not position-independent, so the same objects are compiled again from
its source package, which an environment variable names. Without that variable, @NAME//:library is
empty, and the shared library serves.

@NAME//:mode.bzl defines IS_EMBEDDED.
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

# Files, not folders: the library's own BUILD files would end the globs.
def _link_sources(ctx, source):
    root = source + "/" + ctx.attr.include_root
    if not ctx.path(root + "/" + ctx.attr.folder).exists:
        fail("%s=%s is not the library's source: run ./dev test again." % (ctx.attr.variable, source))

    # protoc's sources repeat a name of the library's.
    find = ["find", ctx.attr.folder, "-not", "-path", "*/compiler/*"]
    find += ["(", "-name", "*.cc", "-o", "-name", "*.h", "-o", "-name", "*.inc", ")"]
    for file in _output(ctx, find, working_directory = root).splitlines():
        ctx.symlink(root + "/" + file, "source/" + file)

# The headers, and the source of each member of the distribution's archives.
def _source_patterns(ctx):
    folder = _output(ctx, ["pkg-config", "--variable=libdir", ctx.attr.modules[0]])
    patterns = ["source/**/*.h", "source/**/*.inc"]
    for flag in _output(ctx, ["pkg-config", "--libs"] + ctx.attr.modules).split(" "):
        if flag.startswith("-l" + ctx.attr.archive_prefix):
            members = _output(ctx, ["ar", "t", "%s/lib%s.a" % (folder, flag[2:])]).splitlines()
            patterns += ["source/**/%s.cc" % member.split(".")[0] for member in members]
    return patterns

def _embedded_library_impl(ctx):
    source = ctx.os.environ.get(ctx.attr.variable)
    patterns = []
    if source:
        # Two copies of Abseil must not be handed the same object.
        if "absl" in _output(ctx, ["pkg-config", "--libs", "protobuf-lite"]):
            fail("This Protobuf uses the shared Abseil: set WIREUP_ABSEIL=shared.")
        _link_sources(ctx, source)
        patterns = _source_patterns(ctx)
    ctx.file("mode.bzl", "IS_EMBEDDED = %r\n" % bool(source))
    ctx.file("BUILD", _BUILD.format(name = ctx.name, patterns = repr(patterns)))

embedded_library = repository_rule(
    implementation = _embedded_library_impl,
    attrs = {
        "archive_prefix": attr.string(doc = "How the names of its archives start, after 'lib'."),
        "folder": attr.string(doc = "The folder of its sources, below include_root."),
        "include_root": attr.string(default = ".", doc = "Where its #include paths start."),
        "modules": attr.string_list(doc = "The pkg-config modules to compile."),
        "variable": attr.string(doc = "The environment variable that names the source package."),
    },
    environ = ["PKG_CONFIG_PATH", "WIREUP_ABSEIL_SOURCE", "WIREUP_PROTOBUF_SOURCE"],
)

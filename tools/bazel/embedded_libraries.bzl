"""Makes @embedded: Abseil and Protobuf's lite runtime, for linking into a plugin.

As shared libraries they are 30 files, which each slurmstepd would load and each of its forks copy.
The distribution's archives of them are not position-independent, so the same objects are compiled
again from its source packages. WIREUP_LIBRARY_SOURCE names the folder that holds those, unpacked as
`abseil` and `protobuf`. Without it @embedded//:libraries is empty, and the shared libraries serve.

@embedded//:mode.bzl defines PLUGINS_EMBED_LIBRARIES.
"""

_ROOTS = ["abseil/absl", "protobuf/src/google"]

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "libraries",
    srcs = glob({patterns}, exclude = ["**/compiler/**"]),
    copts = [
        # The installed headers come first, since our code is compiled against those.
        "-idirafter external/{name}/abseil",
        "-idirafter external/{name}/protobuf/src",
        # As the distribution does, and quicker than our own flags.
        "-std=c++17",
        "-g1",
        "-w",
    ],
    linkstatic = True,
    visibility = ["//visibility:public"],
)
"""

def _words(ctx, command):
    result = ctx.execute(command)
    if result.return_code != 0:
        fail("%s failed: %s" % (" ".join(command), result.stderr))
    return [word for word in result.stdout.replace("\n", " ").split(" ") if word]

def _source_patterns(ctx):
    folder = _words(ctx, ["pkg-config", "--variable=libdir", ctx.attr.modules[0]])[0]
    patterns = [root + suffix for root in _ROOTS for suffix in ["/**/*.h", "/**/*.inc"]]
    for flag in _words(ctx, ["pkg-config", "--libs"] + ctx.attr.modules):
        for prefix, root in zip(["-labsl_", "-lprotobuf"], _ROOTS):
            if flag.startswith(prefix):
                members = _words(ctx, ["ar", "t", "%s/lib%s.a" % (folder, flag[2:])])
                patterns += ["%s/**/%s.cc" % (root, name.split(".")[0]) for name in members]
    return patterns

def _embedded_libraries_impl(ctx):
    source = ctx.os.environ.get("WIREUP_LIBRARY_SOURCE")
    patterns = []
    if source:
        for root in _ROOTS:
            path = ctx.path(source + "/" + root)
            if not path.exists:
                fail("WIREUP_LIBRARY_SOURCE=%s has no %s: run ./dev test again." % (source, root))

            # Its files, not its folders: their BUILD files would end the globs.
            find = ["find", ".", "-regextype", "egrep", "-regex", r".*\.(cc|h|inc)"]
            for file in ctx.execute(find, working_directory = str(path)).stdout.splitlines():
                ctx.symlink("%s/%s" % (path, file), root + file[1:])
        patterns = _source_patterns(ctx)
    ctx.file("mode.bzl", "PLUGINS_EMBED_LIBRARIES = %r\n" % bool(source))
    ctx.file("BUILD", _BUILD.format(name = ctx.name, patterns = repr(patterns)))

embedded_libraries = repository_rule(
    implementation = _embedded_libraries_impl,
    attrs = {"modules": attr.string_list(doc = "The pkg-config modules to compile.")},
    environ = ["PKG_CONFIG_PATH", "WIREUP_LIBRARY_SOURCE"],
)

"""Turns the distribution's pkg-config modules into cc_library targets.

@system//:run_path makes a binary take its libraries from beside the compiler's libstdc++, whatever
LD_LIBRARY_PATH holds.
"""

_LIBRARY = """
cc_library(
    name = {name},
    hdrs = glob([folder + "/**/*.h" for folder in {includes}]),
    includes = {includes},
    defines = {defines},
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

# A missing library fails only the targets that need it.
_MISSING = """
genrule(
    name = {name} + "_missing",
    outs = [{name} + "_missing.h"],
    cmd = "echo 'pkg-config does not find {modules}: run ./dev test to install it' >&2; false",
)

cc_library(
    name = {name},
    hdrs = [{name} + "_missing.h"],
    visibility = ["//visibility:public"],
)
"""

def _pkg_config(ctx, option, modules):
    result = ctx.execute(["pkg-config", option] + modules)
    if result.return_code != 0:
        return None
    return [word for word in result.stdout.strip().split(" ") if word]

# Bazel accepts headers only from its own tree and the compiler's default folders.
def _link_include_folders(ctx, name, cflags):
    folders = [flag[2:] for flag in cflags if flag.startswith("-I")]
    links = ["%s_include_%d" % (name, index) for index in range(len(folders))]
    for folder, link in zip(folders, links):
        ctx.symlink(folder, link)
    return links

# Headers that add what an old release lacks.
def _backports(ctx, modules):
    if "absl_status" not in modules or _pkg_config(ctx, "--max-version=20211102", modules) == None:
        return []
    ctx.symlink(ctx.path(Label("//tools/bazel:BUILD")).dirname.get_child("abseil_2021"), "backports")
    return ["backports"]

# The loader finds a distribution's library by itself.
def _without_system_run_path(libs):
    for index in range(len(libs) - 1):
        if libs[index] == "-Wl,-rpath" and libs[index + 1].startswith("-Wl,/usr/lib/"):
            return libs[:index] + libs[index + 2:]
    return libs

# The old kind of run path comes before LD_LIBRARY_PATH, and holds for the libraries' own needs too.
def _run_path(ctx):
    found = ctx.execute([ctx.os.environ.get("CC", "gcc"), "-print-file-name=libstdc++.so.6"])
    folder = ctx.path(found.stdout.strip()).realpath.dirname
    flags = ["-Wl,--disable-new-dtags,-rpath,%s" % folder]
    return _LIBRARY.format(name = repr("run_path"), includes = [], defines = [], linkopts = flags)

def _system_libraries_impl(ctx):
    build = 'load("@rules_cc//cc:defs.bzl", "cc_library")\n' + _run_path(ctx)
    for name, modules in ctx.attr.modules.items():
        libs = _pkg_config(ctx, "--libs", modules)
        if libs == None:
            build += _MISSING.format(name = repr(name), modules = " ".join(modules))
            continue
        cflags = _pkg_config(ctx, "--cflags", modules)
        build += _LIBRARY.format(
            name = repr(name),
            includes = repr(_backports(ctx, modules) + _link_include_folders(ctx, name, cflags)),
            defines = repr([flag[2:] for flag in cflags if flag.startswith("-D")]),
            # Abseil is dozens of shared objects, and each one kept slows every dlopen.
            linkopts = repr(["-Wl,--push-state,--as-needed"] + _without_system_run_path(libs) + ["-Wl,--pop-state"]),
        )
    ctx.file("BUILD", build)

system_libraries = repository_rule(
    implementation = _system_libraries_impl,
    attrs = {"modules": attr.string_list_dict(doc = "Target name to pkg-config modules.")},
    environ = ["CC", "PKG_CONFIG_PATH"],
    local = True,
)

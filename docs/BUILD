filegroup(
    name = "manual",
    srcs = glob(["*.md"]),
    visibility = [
        "//docs/man:__pkg__",
        "//tools/package:__pkg__",
    ],
)

exports_files(
    ["recipes.md"],
    visibility = ["//testing/recipes:__pkg__"],
)

filegroup(
    name = "manual",
    srcs = glob([
        "*.md",
        "*.svg",
    ]),
    visibility = [
        "//docs/man:__pkg__",
        "//tools/package:__pkg__",
    ],
)

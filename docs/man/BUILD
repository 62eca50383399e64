# Man pages and example configuration, made from the manual by expand.awk.

_SOURCES = [
    "expand.awk",
    "//docs:manual",
]

_EXPAND = "awk -v bin=$(BINDIR) -f $(location expand.awk) $(location %s.in)"

# A page's date is that of the release, so that builds are reproducible.
_DATE = "$$(date -u +%F -d \"$$(sed -n '/^ -- /{s/.*>  //p;q}' $(location //:debian/changelog))\")"

_PAGES = {
    "federation.conf.5": [],
    "pmi2run.1": ["//pmi2/run:pmi2run"],
    "wireup-guard.8": ["//slurm_plugins/guard:wireup-guard"],
    "wireup.conf.5": [],
    "wireupctl.8": [],
}

_EXAMPLES = [
    "federation.conf",
    "wireup.conf",
]

[genrule(
    name = page + "_page",
    srcs = _SOURCES + programs + [
        page + ".in",
        "//:debian/changelog",
    ],
    outs = [page],
    visibility = ["//tools/package:__pkg__"],
    cmd = _EXPAND % page + " | lowdown -s -Tman --out-no-smarty --parse-no-super" +
          " -M source=Wireup -M title=%s -M section=%s -M date=%s >$@" %
          (page[:-2].upper(), page[-1], _DATE),
) for page, programs in _PAGES.items()]

[genrule(
    name = example + "_example",
    srcs = _SOURCES + [example + ".in"],
    outs = [example],
    cmd = _EXPAND % example + " >$@",
) for example in _EXAMPLES]

filegroup(
    name = "man",
    srcs = _PAGES.keys() + _EXAMPLES,
    visibility = ["//tools/package:__pkg__"],
)

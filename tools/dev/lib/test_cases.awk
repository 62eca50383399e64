# Prints "passed", "failed" or "skipped" and the name of each case in a JUnit XML report.

function flush() {
  if (name != "") print verdict, name
}

/^ *<testcase / {
  flush()
  split($0, quoted, "\"")
  name = quoted[2]
  verdict = /result="(skipped|suppressed)"/ ? "skipped" : "passed"
}
/^ *(<testcase .*)?<(failure|error) / { verdict = "failed" }
END { flush() }

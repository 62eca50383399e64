# Expands a template with text from the manual, so that no fact is written down twice.
#
#   @section FILE [HEADING]   the text under that "## " heading, or the whole page
#   @settings FILE            the page's tables of "Setting", "Default" and "Meaning"
#   @example-settings FILE    the same, as commented lines of a configuration file
#   @example-block FILE HEADING   the first code block under that heading, commented
#   @usage PROGRAM            what PROGRAM --help prints
#
# Tables become lists of terms, which suit a terminal. A directive that finds nothing is an error.

function without_links(text,    label) {
  while (match(text, /\[[^]]*\]\([^)]*\)/)) {
    label = substr(text, RSTART + 1, RLENGTH - 1)
    sub(/\]\([^)]*\)$/, "", label)
    text = substr(text, 1, RSTART - 1) label substr(text, RSTART + RLENGTH)
  }
  return text
}

function split_row(line, cells,    count, i) {
  gsub(/\\\|/, "\001", line)
  gsub(/^\| *| *\|$/, "", line)
  count = split(line, cells, / *\| */)
  for (i = 1; i <= count; i++) gsub(/\001/, "|", cells[i])
  return count
}

function sentence(text) {
  text = toupper(substr(text, 1, 1)) substr(text, 2)
  return text ~ /[.:?]$/ ? text : text "."
}

function print_term(cells, count,    text, i) {
  text = sentence(cells[count])
  for (i = 2; i < count; i++) {
    if (cells[i] != "") text = text " " sentence(header[i] ": " cells[i])
  }
  printf "\n%s\n: %s\n", cells[1], text
}

function print_comment(text,    words, count, i, line) {
  count = split(text, words, " ")
  line = "#"
  for (i = 1; i <= count; i++) {
    if (length(line " " words[i]) > 80) {
      print line
      line = "#"
    }
    line = line " " words[i]
  }
  print line
}

function plain(text) {
  gsub(/`|\*\*/, "", text)
  return text
}

function print_example_setting(cells,    literal) {
  literal = cells[2] ~ /^`[^`]*`$/
  print ""
  print_comment(plain(sentence(cells[3]) (literal ? "" : " " sentence("Default: " cells[2]))))
  print plain("#" cells[1] "=" (literal ? cells[2] : ""))
}

function expand(directive, file, heading,    line, wanted, code, row, cells, count, found) {
  wanted = heading == ""
  while ((getline line < file) > 0) {
    if (line ~ /^```/) code = !code
    if (!code && line ~ /^# /) continue
    if (!code && line ~ /^## / && heading != "") {
      wanted = line == "## " heading
      continue
    }
    if (!wanted) continue
    if (!code) line = without_links(line)
    row = !code && line ~ /^\|/ ? row + 1 : 0
    if (directive == "@example-block") {
      if (!code && found) break
      if (code && line !~ /^```/ && ++found) print (line == "" ? "" : "#") line
    } else if (row == 1) {
      split_row(line, header)
    } else if (row > 2 && (directive == "@section" || header[1] == "Setting")) {
      count = split_row(line, cells)
      if (directive == "@example-settings") print_example_setting(cells)
      else print_term(cells, count)
      found++
    } else if (row == 0 && directive == "@section") {
      print line
      found++
    }
  }
  close(file)
  return found
}

function usage(program,    command, line, found) {
  command = bin "/" program " --help"
  print "```"
  while ((command | getline line) > 0 && ++found) print line
  print "```"
  return close(command) == 0 && found
}

!/^@/ {
  print
  next
}

{
  heading = $0
  sub(/^[^ ]+ +[^ ]+ */, "", heading)
  if (!($1 == "@usage" ? usage($2) : expand($1, $2, heading))) {
    print FILENAME ": nothing found for: " $0 > "/dev/stderr"
    exit 1
  }
}

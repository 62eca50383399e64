#include "common/log.h"

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "absl/strings/ascii.h"

namespace wireup {
namespace {

void LogToStandardError(LogLevel level, const std::string& line) {
  if (level == LogLevel::kDebug) return;
  const char* label = level == LogLevel::kWarning ? "warning: " : "";
  std::fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, label, line.c_str());
}

std::atomic<LogSink> current_sink = LogToStandardError;
thread_local const char* log_name = "wireup";

}  // namespace

LogSink SetLogSink(LogSink sink) { return current_sink.exchange(sink); }

const char* LogName() { return log_name; }
const char* SetLogName(const char* name) { return std::exchange(log_name, name); }

void Log(LogLevel level, absl::string_view message) {
  current_sink.load()(level, EscapeControlCharacters(message));
}

std::string EscapeControlCharacters(absl::string_view text) {
  std::string escaped;
  escaped.reserve(text.size());
  for (const char c : text) {
    if (absl::ascii_iscntrl(c)) {
      absl::StrAppend(&escaped, "\\x", absl::Hex(static_cast<unsigned char>(c), absl::kZeroPad2));
    } else {
      escaped += c;
    }
  }
  return escaped;
}

}  // namespace wireup

// Logging, to standard error unless the host program sets another sink. Thread-safe.
//
// A message is always one line: control characters in it are escaped, so text that came from a
// user cannot forge a log entry.

#ifndef WIREUP_COMMON_LOG_H_
#define WIREUP_COMMON_LOG_H_

#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace wireup {

enum class LogLevel : uint8_t { kError, kWarning, kInfo, kDebug };

// May be called from any thread.
using LogSink = void (*)(LogLevel level, const std::string& line);

// Returns the previous sink. The default writes all but kDebug to standard error.
LogSink SetLogSink(LogSink sink);

// For the sink: on whose behalf this thread works. StartBackgroundThread passes it on. Setting it
// returns the previous name; a name must never be freed.
const char* LogName();
const char* SetLogName(const char* name);

void Log(LogLevel level, absl::string_view message);

// `text` with each control character written as \xNN.
std::string EscapeControlCharacters(absl::string_view text);

template <typename... Pieces>
void LogError(const Pieces&... pieces) {
  Log(LogLevel::kError, absl::StrCat(pieces...));
}

template <typename... Pieces>
void LogWarning(const Pieces&... pieces) {
  Log(LogLevel::kWarning, absl::StrCat(pieces...));
}

template <typename... Pieces>
void LogInfo(const Pieces&... pieces) {
  Log(LogLevel::kInfo, absl::StrCat(pieces...));
}

template <typename... Pieces>
void LogDebug(const Pieces&... pieces) {
  Log(LogLevel::kDebug, absl::StrCat(pieces...));
}

}  // namespace wireup

#endif  // WIREUP_COMMON_LOG_H_

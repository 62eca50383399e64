#include "testing/captured_log.h"

#include <mutex>

namespace wireup {
namespace {

std::mutex mutex;
std::string captured;

void Capture(LogLevel level, const std::string& line) {
  static constexpr const char* kLabels[] = {"error", "warning", "info", "debug"};
  const std::lock_guard lock(mutex);
  absl::StrAppend(&captured, kLabels[static_cast<int>(level)], ": ", line, "\n");
}

}  // namespace

CapturedLog::CapturedLog() : previous_(SetLogSink(Capture)) {}

CapturedLog::~CapturedLog() {
  SetLogSink(previous_);
  const std::lock_guard lock(mutex);
  captured.clear();
}

std::string CapturedLog::text() const {
  const std::lock_guard lock(mutex);
  return captured;
}

}  // namespace wireup

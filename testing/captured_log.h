#ifndef WIREUP_TESTING_CAPTURED_LOG_H_
#define WIREUP_TESTING_CAPTURED_LOG_H_

#include <string>

#include "common/log.h"

namespace wireup {

// Collects what any thread logs during its lifetime. One may exist at a time.
class CapturedLog {
 public:
  CapturedLog();
  CapturedLog(const CapturedLog&) = delete;
  CapturedLog& operator=(const CapturedLog&) = delete;
  ~CapturedLog();

  // One line for each message, such as "error: no such adapter\n".
  std::string text() const;

 private:
  LogSink previous_;
};

}  // namespace wireup

#endif  // WIREUP_TESTING_CAPTURED_LOG_H_

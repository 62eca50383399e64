// Carries messages through srun's standard streams. srun mixes the lines of its tasks, and keeps a
// line whole only if it is short. So a message travels as short lines of base64, each of which
// names its sender.

#ifndef WIREUP_PMI2_RUN_MESSAGE_LINES_H_
#define WIREUP_PMI2_RUN_MESSAGE_LINES_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace wireup::pmi2run {

inline constexpr uint32_t kNodeProtocolVersion = 2;
inline constexpr size_t kMaxEncodedBytes = size_t{64} << 20;

std::string EncodeLines(uint32_t sender, absl::string_view message);

// Thread-compatible.
class LineDecoder {
 public:
  using OnMessage = std::function<void(uint32_t sender, const std::string& message)>;
  // Gets a line that is none of ours, such as a task prolog's, with its newline.
  using OnText = std::function<void(absl::string_view line)>;

  LineDecoder(OnMessage on_message, OnText on_text)
      : on_message_(std::move(on_message)), on_text_(std::move(on_text)) {}

  absl::Status Append(absl::string_view bytes);

  // Appends all that `fd` gives, until its end or an error.
  absl::Status ReadFrom(int fd);

 private:
  absl::Status OnLine(absl::string_view line);

  const OnMessage on_message_;
  const OnText on_text_;
  std::string line_;
  std::map<uint32_t, std::string> unfinished_;  // By sender.
};

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_MESSAGE_LINES_H_

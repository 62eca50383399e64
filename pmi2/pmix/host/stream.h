#ifndef WIREUP_PMI2_PMIX_HOST_STREAM_H_
#define WIREUP_PMI2_PMIX_HOST_STREAM_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "absl/strings/string_view.h"
#include "common/unique_fd.h"
#include "pmi2/io/event_loop.h"

namespace wireup::pmi {

// A connected socket that never blocks. Use it on the loop's thread only.
class Stream {
 public:
  // `on_input` gets all that is unused, and returns how much of it it has used. It is called until
  // it uses none. `on_end` is called once, when the peer has closed. Neither may destroy this.
  Stream(EventLoop& loop, UniqueFd socket, std::function<size_t(absl::string_view)> on_input,
         std::function<void()> on_end);
  Stream(const Stream&) = delete;
  // The peer reads the end, even if another process has the socket too.
  ~Stream();

  // False after the end, or if the kernel had no room for it.
  bool is_open() const { return watch_ != nullptr; }

  // After the end it does nothing.
  void Send(absl::string_view bytes);
  // The peer reads the end. What is unsent is lost.
  void StopSending();

 private:
  void Read();
  // Gives how much of `bytes` is dealt with.
  size_t Write(absl::string_view bytes);
  void Flush();

  EventLoop& loop_;
  const std::function<size_t(absl::string_view)> on_input_;
  const std::function<void()> on_end_;
  std::unique_ptr<EventLoop::Watch> watch_;
  std::string input_;
  std::string output_;
  size_t sent_ = 0;  // Of `output_`.
};

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_HOST_STREAM_H_

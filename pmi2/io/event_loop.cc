#include "pmi2/io/event_loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "common/periodic_thread.h"
#include "common/status.h"

namespace wireup::pmi {

absl::StatusOr<std::unique_ptr<EventLoop>> EventLoop::Create() {
  UniqueFd epoll(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll.valid()) return ErrnoError("epoll_create1");
  std::unique_ptr<EventLoop> loop(new EventLoop(std::move(epoll)));
  loop->wakeup_ = loop->Add(UniqueFd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)), EPOLLIN,
                            [self = loop.get()](uint32_t) { self->RunPosted(); });
  if (loop->wakeup_ == nullptr) return ErrnoError("eventfd");
  return loop;
}

EventLoop::EventLoop(UniqueFd epoll)
    : epoll_(std::move(epoll)), scratch_(new char[kScratchBytes]) {}

EventLoop::~EventLoop() = default;

std::unique_ptr<EventLoop::Watch> EventLoop::Add(UniqueFd fd, uint32_t events,
                                                 std::function<void(uint32_t)> handler) {
  auto owned = std::make_unique<Handler>(Handler{std::move(handler)});
  epoll_event event = {.events = events, .data = {.ptr = owned.get()}};
  if (!fd.valid() || epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd.get(), &event) != 0) return nullptr;
  return std::unique_ptr<Watch>(new Watch(*this, std::move(fd), events, std::move(owned)));
}

void EventLoop::After(Duration delay, std::function<void()> action) {
  timers_.emplace(Clock::now() + delay, std::move(action));
}

void EventLoop::Post(std::function<void()> action) {
  const MutexLock lock(mutex_);
  posted_.push_back(std::move(action));
  eventfd_write(wakeup_->fd(), 1);
}

void EventLoop::Start(std::function<bool()> after_each_turn,
                      std::function<void(const char*)> on_exception) {
  thread_ = StartBackgroundThread(
      [this, go_on = std::move(after_each_turn), on_exception = std::move(on_exception)] {
        pthread_setname_np(pthread_self(), "wireup-pmi");
        try {
          while (go_on()) Turn();
        } catch (const std::exception& exception) {
          on_exception(exception.what());
        }
      });
}

void EventLoop::Join() {
  if (thread_.joinable()) thread_.join();
}

void EventLoop::Turn() {
  int timeout = -1;
  if (!timers_.empty()) {
    const auto delay = std::chrono::ceil<Duration>(timers_.begin()->first - Clock::now());
    timeout = static_cast<int>(std::max<Duration::rep>(delay.count(), 0));
  }
  epoll_event events[128];
  const int count = epoll_wait(epoll_.get(), events, std::size(events), timeout);
  for (int i = 0; i < count; ++i) {
    const auto* handler = static_cast<Handler*>(events[i].data.ptr);
    if (!handler->removed) handler->call(events[i].events);
  }
  // After an interruption, as by SIGSTOP, what arrived meanwhile comes before any deadline.
  if (count >= 0 && !timers_.empty()) {
    const Clock::time_point now = Clock::now();
    while (!timers_.empty() && timers_.begin()->first <= now) {
      timers_.extract(timers_.begin()).mapped()();
    }
  }
  removed_.clear();
}

void EventLoop::RunPosted() {
  std::vector<std::function<void()>> actions;
  {
    const MutexLock lock(mutex_);
    eventfd_t ignored = 0;
    eventfd_read(wakeup_->fd(), &ignored);
    actions.swap(posted_);
  }
  for (const auto& action : actions) action();
}

EventLoop::Watch::~Watch() {
  // Closing is not enough: a child that has not yet executed holds the descriptor too.
  epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_DEL, fd_.get(), nullptr);
  handler_->removed = true;
  loop_.removed_.push_back(std::move(handler_));
}

void EventLoop::Watch::SetEvents(uint32_t events) {
  if (std::exchange(events_, events) == events) return;
  epoll_event event = {.events = events, .data = {.ptr = handler_.get()}};
  epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_MOD, fd_.get(), &event);
}

}  // namespace wireup::pmi

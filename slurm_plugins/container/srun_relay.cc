#include "slurm_plugins/container/srun_relay.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <map>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/mutex.h"
#include "common/periodic_thread.h"
#include "common/status.h"
#include "slurm_plugins/container/srun_files.h"
#include "slurm_plugins/container/srun_node.h"
#include "slurm_plugins/support/plugin.h"
// Slurm's headers come last.
#include "slurm_plugins/container/step_files.h"

namespace wireup::slurm {
namespace {

// A daemon that restarts forgets its questions, so they are soon asked again.
constexpr absl::Duration kAnswerTimeout = absl::Seconds(5);
constexpr absl::Duration kPauseAfterError = absl::Milliseconds(250);
constexpr std::chrono::seconds kStopTimeout(30);

// Not in SlurmdSpoolDir, whose name one node cannot always tell for another.
std::string RelayPath(const std::string& node) { return "/run/wireup/cncu/" + node; }

// A copy, for slurmd frees its own as it reconfigures.
const std::string& Spool() {
  static const auto* const spool = new std::string(conf->spooldir);
  return *spool;
}

// A step needs room in the spool anyway, and /run may be full.
std::string NewAnswerPath() {
  static std::atomic<uint16_t> count = 0;
  return absl::StrCat(Spool(), "/cncu.", getpid(), ".", count++);
}

// NotFound if that node does not have this plugin.
Notice Ask(const std::string& node, SrunQuestion question, int cancel_fd) {
  const std::string path = NewAnswerPath();
  question.set_asking_node(conf->node_name);
  question.set_asking_mailbox(path);
  ASSIGN_OR_RETURN(const Mailbox mailbox, Mailbox::Open(path));
  const absl::Cleanup remove = [&] { unlink(path.c_str()); };
  RETURN_IF_ERROR(WithContext(
      Post(node, question.slurm_protocol(), RelayPath(node), question.SerializeAsString()), node));
  const absl::StatusOr<std::string> message = mailbox.Receive(kAnswerTimeout, cancel_fd);
  RETURN_IF_ERROR(WithContext(message.status(), node));
  SrunAnswer answer;
  if (answer.ParseFromString(*message) && answer.result_case() == SrunAnswer::kNotice)
    return answer.notice();
  return absl::UnavailableError(answer.failure());
}

// Lets those who ask the same at one time share an answer.
class OpenQuestions {
 public:
  Notice Share(const std::string& key, absl::FunctionRef<Notice()> answer) {
    std::packaged_task<Notice()> ours(answer);
    std::shared_future<Notice> notice;
    bool is_first = false;
    {
      const MutexLock lock(mutex_);
      is_first = notices_.try_emplace(key, ours.get_future()).second;
      notice = notices_.at(key);
    }
    if (is_first) {
      ours();
      const MutexLock lock(mutex_);
      notices_.erase(key);
    }
    if (notice.wait_for(absl::ToChronoSeconds(kAnswerTimeout)) != std::future_status::ready) {
      return absl::DeadlineExceededError(absl::StrCat(conf->node_name, " is still busy with it"));
    }
    return notice.get();
  }

 private:
  Mutex mutex_;
  std::map<std::string, std::shared_future<Notice>> notices_ ABSL_GUARDED_BY(mutex_);
};

absl::Status Reply(ContainerDriver& driver, const std::string& message, int cancel_fd) {
  static auto* const open_questions = new OpenQuestions;
  SrunQuestion question;
  if (!question.ParseFromString(message)) return absl::DataLossError("a question is damaged");
  const std::string node = std::exchange(*question.mutable_asking_node(), "");
  const std::string mailbox = std::exchange(*question.mutable_asking_mailbox(), "");
  const Notice notice = open_questions->Share(
      question.SerializeAsString(), [&] { return AnswerOrPassOn(driver, question, cancel_fd); });
  SrunAnswer answer;
  if (notice.ok()) {
    answer.set_notice(*notice);
  } else {
    answer.set_failure(std::string(notice.status().message()));
  }
  return WithContext(Post(node, question.slurm_protocol(), mailbox, answer.SerializeAsString()),
                     "cannot answer ", node);
}

}  // namespace

Notice AnswerOrPassOn(ContainerDriver& driver, SrunQuestion question, int cancel_fd) {
  while (question.srun_node() != conf->node_name && !question.relays().empty()) {
    const std::string relay = question.relays(0);
    question.mutable_relays()->DeleteSubrange(0, 1);
    if (Notice notice = Ask(relay, question, cancel_fd); !absl::IsNotFound(notice.status()))
      return notice;
  }
  if (question.srun_node().empty()) {
    ASSIGN_OR_RETURN(*question.mutable_srun_node(), FindSrunsNode(question));
    if (question.srun_node().empty()) return "";
  }
  if (question.srun_node() != conf->node_name) {
    const Notice notice = Ask(question.srun_node(), question, cancel_fd);
    return absl::IsNotFound(notice.status()) ? "" : notice;
  }
  const std::optional<OpenOutputs> outputs = OutputsOfSrun(question);
  return outputs.has_value() ? NoticeOf(driver.KeepOpenOutputs(*outputs)) : "";
}

SrunRelay::SrunRelay(ContainerDriver& driver)
    : mailbox_(Mailbox::Open(RelayPath(conf->node_name))),
      cancel_(std::make_shared<UniqueFd>(eventfd(0, EFD_CLOEXEC))) {
  Spool();  // While it cannot change.
  if (mailbox_.ok() && cancel_->valid()) {
    thread_ = StartBackgroundThread([this, &driver] { Serve(driver); });
  } else {
    LogError(mailbox_.ok() ? ErrnoError("eventfd").message() : mailbox_.status().message());
  }
}

SrunRelay::~SrunRelay() {
  if (!thread_.joinable()) return;
  eventfd_write(cancel_->get(), 1);
  thread_.join();
  const auto deadline = std::chrono::steady_clock::now() + kStopTimeout;
  for (const std::future<void>& reply : replies_) reply.wait_until(deadline);
}

void SrunRelay::Serve(ContainerDriver& driver) {
  while (true) {
    const absl::StatusOr<std::string> message =
        mailbox_->Receive(absl::InfiniteDuration(), cancel_->get());
    if (absl::IsCancelled(message.status())) return;
    if (!message.ok()) {
      LogError(message.status().message());
      Clock::Real().Sleep(kPauseAfterError);
      continue;
    }
    std::erase_if(replies_, [](const std::future<void>& reply) {
      return reply.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    const auto done = std::make_shared<std::promise<void>>();
    replies_.push_back(done->get_future());
    // A user's path may lead to a file server that hangs.
    StartBackgroundThread([&driver, text = *message, cancel = cancel_, done] {
      EntryPoint([&] { return Reply(driver, text, cancel->get()); });
      done->set_value();
    }).detach();
  }
}

}  // namespace wireup::slurm

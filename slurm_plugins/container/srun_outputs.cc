#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "common/clock.h"
#include "common/hostlist.h"
#include "common/log.h"
#include "common/mutex.h"
#include "common/net/address.h"
#include "common/periodic_thread.h"
#include "common/status.h"
#include "slurm_plugins/container/srun_files.h"
#include "slurm_plugins/container/srun_node.h"
#include "slurm_plugins/support/plugin.h"
// Slurm's headers come last.
#include "slurm_plugins/container/srun_outputs.h"
#include "slurm_plugins/container/step_files.h"

namespace wireup::slurm {
namespace {

constexpr char kServerName[] = "slurmd";
constexpr size_t kTreeWidth = 16;
// A daemon that restarts forgets its questions, so they are soon asked again.
constexpr absl::Duration kAnswerTimeout = absl::Seconds(5);
// A step waits for a daemon that is down, for as long as slurmctld does by default.
constexpr absl::Duration kRestartTimeout = absl::Minutes(5);
constexpr absl::Duration kFirstPause = absl::Milliseconds(100);
constexpr absl::Duration kLastPause = absl::Seconds(2);

// What the user must be told, once srun's outputs are kept.
using Notice = absl::StatusOr<std::string>;

// NotFound if that node does not have this plugin.
Notice Ask(const std::string& node, SrunQuestion question) {
  static std::atomic<uint16_t> count = 0;
  question.set_asking_node(conf->node_name);
  question.set_asking_mailbox(absl::StrCat(getpid(), ".", count++));
  ASSIGN_OR_RETURN(const Mailbox mailbox, Mailbox::Open(question.asking_mailbox()));
  const absl::Cleanup remove = [&] { unlink(mailbox.path().c_str()); };
  RETURN_IF_ERROR(WithContext(
      Post(node, question.slurm_protocol(), kServerName, question.SerializeAsString()), node));
  const absl::StatusOr<std::string> message = mailbox.Receive(kAnswerTimeout);
  RETURN_IF_ERROR(WithContext(message.status(), node));
  SrunAnswer answer;
  if (answer.ParseFromString(*message) && answer.has_notice()) return answer.notice();
  return absl::UnavailableError(answer.failure());
}

Notice Answer(ContainerDriver& driver, SrunQuestion question) {
  while (question.srun_node() != conf->node_name && !question.relays().empty()) {
    const std::string relay = question.relays(0);
    question.mutable_relays()->DeleteSubrange(0, 1);
    if (Notice notice = Ask(relay, question); !absl::IsNotFound(notice.status())) return notice;
  }
  if (question.srun_node().empty()) {
    ASSIGN_OR_RETURN(*question.mutable_srun_node(), FindSrunsNode(question));
    if (question.srun_node().empty()) return "";
  }
  if (question.srun_node() != conf->node_name) {
    const Notice notice = Ask(question.srun_node(), question);
    return absl::IsNotFound(notice.status()) ? "" : notice;
  }
  const std::optional<OpenOutputs> outputs = OutputsOfSrun(question);
  return outputs.has_value() ? NoticeOf(driver.KeepOpenOutputs(*outputs)) : "";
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

absl::Status Reply(ContainerDriver& driver, const std::string& message) {
  static auto* const open_questions = new OpenQuestions;
  SrunQuestion question;
  if (!question.ParseFromString(message)) return absl::DataLossError("a question is damaged");
  const std::string node = std::exchange(*question.mutable_asking_node(), "");
  const std::string mailbox = std::exchange(*question.mutable_asking_mailbox(), "");
  const Notice notice =
      open_questions->Share(question.SerializeAsString(), [&] { return Answer(driver, question); });
  SrunAnswer answer;
  if (notice.ok()) {
    answer.set_notice(*notice);
  } else {
    answer.set_failure(std::string(notice.status().message()));
  }
  return WithContext(Post(node, question.slurm_protocol(), mailbox, answer.SerializeAsString()),
                     "cannot answer ", node);
}

absl::StatusOr<SrunQuestion> QuestionOf(const stepd_step_rec_t& step, const srun_info_t& srun) {
  SrunQuestion question;
  question.set_job_id(step.step_id.job_id);
  question.set_step_id(step.step_id.step_id);
  question.set_uid(step.uid);
  question.set_append(step.open_mode == OPEN_MODE_APPEND ||
                      (step.open_mode != OPEN_MODE_TRUNCATE && slurm_conf.job_file_append != 0));
  if (const auto address =
          net::IpAddress::FromSocketAddress(reinterpret_cast<const sockaddr*>(&srun.resp_addr))) {
    question.set_srun_address(std::string(address->bytes()));
  }
  question.set_srun_port(slurm_get_port(const_cast<slurm_addr_t*>(&srun.resp_addr)));
  // srun has this from the task that started it, and passes it on even with --export=NONE.
  question.set_srun_node(GetEnv(step.env, "SLURMD_NODENAME").value_or(""));
  question.set_slurm_protocol(srun.protocol_version);

  ASSIGN_OR_RETURN(const std::vector<std::string> nodes,
                   ExpandHostlist(absl::NullSafeStringView(step.msg->complete_nodelist)));
  // The first node asks its own slurmd, which remembers where sruns run.
  size_t index = step.nodeid;
  do {
    index = index == 0 ? 0 : (index - 1) / kTreeWidth;
    question.add_relays(nodes.at(index));
  } while (index > 0);
  return question;
}

bool IsThere(const srun_info_t& srun) {
  slurm_msg_t ping = MessageTo(srun, SRUN_PING);
  int error = SLURM_SUCCESS;
  return slurm_send_recv_rc_msg_only_one(&ping, &error, /*timeout=*/0) == SLURM_SUCCESS;
}

Notice AwaitAnswer(ContainerDriver& driver, const stepd_step_rec_t& step, const srun_info_t& srun) {
  ASSIGN_OR_RETURN(const SrunQuestion question, QuestionOf(step, srun));
  // slurmctld knows nothing of such a step, and may be down.
  if ((step.flags & LAUNCH_NO_ALLOC) != 0 && question.srun_node().empty()) return "";
  Clock& clock = Clock::Real();
  const absl::Duration deadline = clock.Monotonic() + kRestartTimeout;
  for (absl::Duration pause = kFirstPause;; pause = std::min(2 * pause, kLastPause)) {
    Notice notice = Answer(driver, question);
    // Slurm cannot yet signal this step, so srun's end is the only sign that it was cancelled.
    if (notice.ok() || clock.Monotonic() >= deadline || !IsThere(srun)) return notice;
    clock.Sleep(pause);
  }
}

}  // namespace

absl::Status KeepSrunsOutputs(ContainerDriver& driver, const stepd_step_rec_t& step) {
  const auto* srun = static_cast<srun_info_t*>(list_peek(step.sruns));
  if (step.batch || srun == nullptr) return absl::OkStatus();
  const Notice notice = AwaitAnswer(driver, step, *srun);
  const absl::Status status = WithContext(notice.status(), "cannot keep srun's --output");
  if (!status.ok() || step.nodeid == 0)
    TellUser(step, notice.value_or(std::string(status.message())));
  return status;
}

SrunOutputServer::SrunOutputServer(ContainerDriver& driver) : mailbox_(Mailbox::Open(kServerName)) {
  if (!mailbox_.ok()) {
    LogError(mailbox_.status().message());
    return;
  }
  thread_ = StartBackgroundThread([this, &driver] {
    while (true) {
      const absl::StatusOr<std::string> message = mailbox_->Receive(absl::InfiniteDuration());
      if (absl::IsCancelled(message.status())) return;
      if (!message.ok()) {
        LogError(message.status().message());
        Clock::Real().Sleep(kFirstPause);
        continue;
      }
      // A user's path may lead to a file server that hangs.
      StartBackgroundThread([&driver, text = *message] {
        EntryPoint([&] { return Reply(driver, text); });
      }).detach();
    }
  });
}

SrunOutputServer::~SrunOutputServer() {
  if (!thread_.joinable()) return;
  mailbox_->Shut();
  thread_.join();
}

}  // namespace wireup::slurm

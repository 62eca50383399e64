#include "pmi2/run/local_ranks.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <future>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "pmi2/launch/mpi_libraries.h"
#include "pmi2/run/descendants.h"
#include "pmi2/run/rank_variables.h"
#include "pmi2/run/signals.h"
#include "pmi2/run/topology.h"

namespace wireup::pmi2run {
namespace {

constexpr int kStillRunning = -1;

void SetVariables(const NamedValues& variables) {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
}

// Looks in `search_path`, in PATH and then in the current folder, as mpirun does.
absl::Status Execute(const std::string& program, std::vector<std::string> arguments,
                     absl::string_view search_path) {
  std::vector<char*> argv(arguments.size() + 1);
  std::ranges::transform(arguments, argv.begin(), [](auto& word) { return word.data(); });
  const auto try_in = [&](absl::string_view folder) {
    if (absl::StrContains(program, '/')) return;
    execvp(absl::StrCat(folder, "/", program).c_str(), argv.data());
  };
  for (const absl::string_view folder : absl::StrSplit(search_path, ':', absl::SkipEmpty())) {
    try_in(folder);
  }
  execvp(program.c_str(), argv.data());
  absl::Status failure = ErrnoError("cannot run ", program);
  try_in(".");
  return failure;
}

class LocalRanks final : public Ranks {
 public:
  LocalRanks(const proto::Plan& plan, const pmi::Layout& layout, LocalOptions options,
             Events events)
      : plan_(plan), options_(std::move(options)), events_(std::move(events)) {
    const auto node = static_cast<int>(std::ranges::find(layout.names, options_.agent.name) -
                                       layout.names.begin());
    for (int appnum = 0; appnum < plan.programs_size(); ++appnum) {
      appnums_.insert(appnums_.end(), plan.programs(appnum).ranks(), appnum);
    }
    for (int rank = 0; rank < std::ssize(appnums_); ++rank) {
      if (layout.node_of_rank.at(rank) != node) continue;
      options_.agent.tasks.push_back({rank, appnums_[rank]});
      wait_statuses_.emplace_back(kStillRunning);
    }
    node_variables_ = NodeVariables(layout, node, places(), plan.sets_slurm_variables());
  }

  absl::Status Start() {
    RETURN_IF_ERROR(Prepare());
    RETURN_IF_ERROR(StartAgent());
    std::vector<OutputStream> streams;
    for (int task = 0; task < std::ssize(places()); ++task)
      RETURN_IF_ERROR(StartRank(task, streams));
    output_ = std::async(std::launch::async, ForwardOutput, std::move(streams), stop_output_.get(),
                         events_.output);
    return absl::OkStatus();
  }

  void Signal(int signal, bool ranks_have_it) override {
    if (AsksToEnd(signal)) asked_to_end_ = true;
    if (ranks_have_it) return;
    for (const auto& [pid, task] : running_) kill(pid, signal);
  }

  void OnChildExit(pid_t pid, int wait_status) override {
    const auto task = running_.extract(pid);
    if (!task) return;
    wait_statuses_[task.mapped()] = wait_status;
    if (*start_failure_ != 0) {
      events_.cancel(*start_failure_);
    } else if (wait_status != 0 && !asked_to_end_) {
      events_.failed({places()[task.mapped()].rank, wait_status});
    }
  }

  bool running() const override { return !running_.empty(); }

  void LeaveJob() override { agent_.reset(); }

  void FinishOutput() override {
    eventfd_write(stop_output_.get(), 1);
    output_.get();
  }

  RankExit Worst() const override {
    const auto worst = std::ranges::max_element(wait_statuses_, {}, pmi::ShellStatus);
    return {places()[worst - wait_statuses_.begin()].rank, *worst};
  }

 private:
  const std::vector<pmi::TaskPlace>& places() const { return options_.agent.tasks; }

  absl::Status Prepare() {
    for (const std::string& entry : plan_.variables()) SetVariable(entry);
    // Each rank takes six descriptors.
    getrlimit(RLIMIT_NOFILE, &rank_file_limit_);
    const rlimit raised = {rank_file_limit_.rlim_max, rank_file_limit_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &raised);
    stop_output_.reset(eventfd(0, EFD_CLOEXEC));
    no_input_.reset(open("/dev/null", O_RDONLY | O_CLOEXEC));
    start_failure_ = NewSharedNumber();
    if (!stop_output_.valid() || !no_input_.valid() || start_failure_ == nullptr) {
      return ErrnoError("cannot start");
    }
    return absl::OkStatus();
  }

  absl::Status StartAgent() {
    pmi::NodeOptions node = options_.agent;
    node.invitation = plan_.invitation();
    node.wait_status = [this](int task) {
      const int status = wait_statuses_[task];
      return status == kStillRunning ? std::nullopt : std::optional(status);
    };
    node.signalled = [this](int /*task*/) { return asked_to_end_.load(); };
    node.report = events_.say;
    pmi::NodeExtras extras;
    ASSIGN_OR_RETURN(const bool serves_pmix,
                     pmi::ReadSwitch(std::getenv, pmi::kPmixVariable, true));
    if (serves_pmix) extras.pmix = {plugins_ / pmi::kPmixHostName, getuid(), getgid()};
    if (plan_.programs_size() > 1) extras.pmix.program_of_rank = appnums_;
    if (const char* folder = std::getenv("TMPDIR");
        folder != nullptr && access(folder, W_OK) == 0) {
      extras.pmix.temporary_directory = folder;
    }
    std::string error;
    agent_ = pmi::NodeAgent::Start(std::move(node), std::move(extras), &error);
    return agent_ != nullptr ? absl::OkStatus() : absl::InternalError(error);
  }

  absl::Status StartRank(int task, std::vector<OutputStream>& streams) {
    const int rank = places()[task].rank;
    UniqueFd write_ends[2];
    for (const int destination : {STDOUT_FILENO, STDERR_FILENO}) {
      int ends[2];
      if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoError("cannot start rank ", rank);
      write_ends[destination - STDOUT_FILENO].reset(ends[1]);
      streams.push_back({UniqueFd(ends[0]), rank, destination});
    }
    const pid_t pid = fork();
    if (pid < 0) return ErrnoError("cannot start rank ", rank);
    if (pid > 0) {
      running_[pid] = task;
      return absl::OkStatus();
    }
    dup2(rank == plan_.input_rank() ? options_.input : no_input_.get(), STDIN_FILENO);
    dup2(write_ends[0].get(), STDOUT_FILENO);
    dup2(write_ends[1].get(), STDERR_FILENO);
    const absl::Status failure = BecomeRank(task);
    const int status = absl::IsPermissionDenied(failure) ? 126 : 127;
    if (!failure.ok() && start_failure_->exchange(status) == 0) Say(failure.message());
    _exit(status);
  }

  // Returns only on failure, and then OK if the agent has reported it.
  absl::Status BecomeRank(int task) const {
    const auto [rank, appnum] = places()[task];
    const proto::Plan::Program& program = plan_.programs(appnum);
    if (!program.directory().empty()) {
      if (chdir(program.directory().c_str()) != 0) {
        return ErrnoError("cannot change to ", program.directory());
      }
      std::error_code ignored;
      setenv("PWD", std::filesystem::current_path(ignored).c_str(), 1);
    }
    if (rank < plan_.cpus_size() && !plan_.cpus(rank).empty()) {
      RETURN_IF_ERROR(WithContext(BindTo(plan_.cpus(rank)), "rank ", rank));
    }
    SetVariables(node_variables_);
    SetVariables(RankVariables(rank, task, plan_.sets_slurm_variables()));
    for (const std::string& entry : program.variables()) SetVariable(entry);
    pmi::TaskSetup setup =
        agent_->EnterTask(task, std::string(absl::NullSafeStringView(std::getenv("PATH"))));
    if (!setup.error.empty()) return absl::OkStatus();
    RETURN_IF_ERROR(pmi::SteerMpiLibraries(std::getenv, plugins_, /*is_slurm_task=*/false, setup));
    for (const std::string& name : setup.removed_variables) unsetenv(name.c_str());
    SetVariables(setup.environment);
    if (setup.program.empty()) {
      setup.arguments.assign(program.arguments().begin(), program.arguments().end());
      setup.program = setup.arguments.at(0);
    }
    setrlimit(RLIMIT_NOFILE, &rank_file_limit_);
    sigprocmask(SIG_SETMASK, &options_.signal_mask, nullptr);
    return Execute(setup.program, std::move(setup.arguments), program.search_path());
  }

  const proto::Plan& plan_;
  LocalOptions options_;
  const Events events_;
  const std::filesystem::path plugins_ = OwnPath().parent_path().parent_path() / "lib/slurm-wireup";
  std::vector<int> appnums_;  // Of every rank of the job.
  NamedValues node_variables_;
  rlimit rank_file_limit_ = {};
  UniqueFd no_input_;
  // The exit status of a rank that could not start. The ranks share it until they execute.
  std::atomic<int>* start_failure_ = nullptr;

  std::map<pid_t, int> running_;
  std::deque<std::atomic<int>> wait_statuses_;
  std::atomic<bool> asked_to_end_ = false;
  std::unique_ptr<pmi::NodeAgent> agent_;

  UniqueFd stop_output_;
  std::future<void> output_;
};

}  // namespace

void SetVariable(const std::string& entry) {
  const std::pair<std::string, std::string> halves = absl::StrSplit(entry, absl::MaxSplits('=', 1));
  setenv(halves.first.c_str(), halves.second.c_str(), 1);
}

absl::StatusOr<Ranks*> StartLocalRanks(const proto::Plan& plan, const pmi::Layout& layout,
                                       LocalOptions options, Ranks::Events events) {
  auto* ranks = new LocalRanks(plan, layout, std::move(options), std::move(events));
  RETURN_IF_ERROR(ranks->Start());
  return ranks;
}

}  // namespace wireup::pmi2run

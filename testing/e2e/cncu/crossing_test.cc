// Crosses working directories, outputs, kinds of job and endings, on a cluster with no container
// and on one with ours. Both must be left with the same files, but for the jobs' scratch files.
// CROSSING_SEED chooses another crossing.

#include <algorithm>
#include <cstdlib>
#include <future>
#include <iterator>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/file.h"
#include "common/status.h"
#include "testing/cluster/cluster.h"
#include "testing/status_matchers.h"

namespace wireup::cluster {
namespace {

// "@" stands for the case's name, here and in the scripts.
constexpr const char* kWorkDirs[] = {"/mnt/shared/@", "/tmp",    "/tmp/@", "/tmp/@.link",
                                     "/dev/shm/@",    "/absent", "/usr"};
constexpr const char* kOutputs[] = {"@.out",           "/tmp/@.out",     "/tmp/@.old",
                                    "/tmp/@.logs/out", "/dev/shm/@.out", "/tmp/@.own/out"};

// On every host, before any job.
constexpr char kPrepare[] = R"sh(
    mkdir -p /mnt/shared/@ /tmp/@ /tmp/@.logs /dev/shm/@; ln -s @ /tmp/@.link
    for suffix in '' .0 .1; do echo said before >/tmp/@.old$suffix; done)sh";

struct Kind {
  const char* command;  // Runs TASK with the options JOB and the output OUT.
  int tasks;
  bool has_script;  // Which can make the output's folder.
  bool can_requeue;
};

constexpr Kind kKinds[] = {
    {"sbatch JOB -w nid00001 OUT --wrap 'TASK 0'", 1, false, true},
    {"setsid -f srun JOB -N2 OUT TASK %t &>/dev/null </dev/null", 2, false, false},
    {"sbatch JOB -w nid00002 -a 0-1 OUT.%a --wrap 'TASK %a'", 2, false, true},
    {"sbatch JOB -w nid00001 -o /dev/null --wrap 'OWN; srun OUT TASK 0'", 1, true, true},
    {"sbatch JOB -N2 -o /dev/null --wrap 'srun OWN; srun -N1 -n1 -w nid00002 OUT TASK 0'", 1, true,
     true},
    {"sbatch JOB -w nid00001 -o /dev/null : JOB -w nid00002 --wrap "
     "'srun OWN : OWN; srun OUT.0 TASK 0 : OUT.1 TASK 1'",
     2, true, false},
};

enum Ending : uint8_t { kSuccess, kCancel, kTimeLimit, kRequeue, kKilledDaemons, kEndings };

// Its arguments are the case's name, its ending and the task's number.
constexpr char kTask[] = R"sh(#!/bin/bash
case $3 in %t) task=$SLURM_PROCID ;; %a) task=$SLURM_ARRAY_TASK_ID ;; *) task=$3 ;; esac
id=$1.$task.${SLURM_RESTART_COUNT:-0}
echo said $id
(echo said $id >$id.result) 2>&-
touch /tmp/$id.scratch /dev/shm/$id.scratch /run/ready/$id
case $2.$SLURM_RESTART_COUNT in
  0.* | 3.1) ;;
  4.*) until test -e /run/ready/end; do sleep 0.5; done ;;
  *) exec sleep 600 ;;
esac
)sh";

struct Case {
  std::string name;
  std::string work_dir;
  Ending ending = kSuccess;
  int tasks = 0;
  std::string command;
};

std::vector<Case> Cross(int seed) {
  std::mt19937 random(seed);
  std::vector<std::pair<const Kind*, Ending>> deck;
  std::vector<Case> cases;
  for (const std::string work_dir : kWorkDirs) {
    for (const std::string output : kOutputs) {
      if (output[0] != '/' && (work_dir == "/absent" || work_dir == "/usr")) continue;
      const auto fits = [&](const auto& card) {
        return card.first->has_script || !absl::StrContains(output, ".own");
      };
      if (std::ranges::none_of(deck, fits)) {
        for (const Kind& kind : kKinds) {
          for (int ending = 0; ending < kEndings; ++ending) {
            if (ending == kRequeue && !kind.can_requeue) continue;
            deck.emplace_back(&kind, static_cast<Ending>(ending));
          }
        }
        std::ranges::shuffle(deck, random);
      }
      const auto card = std::ranges::find_if(deck, fits);
      const auto [kind, ending] = *card;
      deck.erase(card);
      // With %t each node opens the file; without, srun does.
      const char* pattern = random() % 2 == 0 ? ".%t" : "";
      const char* mode = random() % 2 == 0 ? "append" : "truncate";
      // To srun in a script, as to any of the job's programs, the node's folder is hidden.
      const bool makes_folder = absl::StrContains(output, ".own") ||
                                (absl::StrContains(output, ".logs") && *pattern == '\0');
      const std::string name = absl::StrCat("c", cases.size());
      const std::string command = absl::StrReplaceAll(
          kind->command, {{"JOB", "-Q -J @ -D " + work_dir},
                          {"OUT", absl::StrCat("--open-mode=", mode, " -o ", output, pattern)},
                          {"OWN", makes_folder ? "mkdir -p " + ParentDirectory(output) : "true"},
                          {"TASK", absl::StrCat("task @ ", ending)}});
      cases.push_back(
          {name, work_dir, ending, kind->tasks, absl::StrReplaceAll(command, {{"@", name}})});
    }
  }
  return cases;
}

// Each file's host and path, with the lines in it that tasks have said. A kept output is listed
// under the path that its user named.
constexpr char kListFiles[] = R"sh(
    find "$@" -type f | while read -r file; do
      echo "$(hostname):$file" $(grep '^said' "$file" | sort)
    done | sed -E 's,/slurm-[0-9]+/,/,')sh";

class Site {
 public:
  explicit Site(const std::vector<Case>& cases) : cases_(cases) {}

  absl::StatusOr<std::vector<std::string>> Run(bool ours) {
    Options options = {
        .cpus_per_node = 128,
        .slurm_conf = {"PrologFlags=Contain", "SchedulerType=sched/backfill", "MessageTimeout=60"}};
    if (ours) {
      options.plugins = {"slurm_plugins/job_container_cncu.so"};
      options.slurm_conf.emplace_back("JobContainerType=job_container/cncu");
    }
    ASSIGN_OR_RETURN(cluster_, Cluster::Create(options));
    absl::Status status = Submit();
    if (status.ok()) status = End();
    if (!status.ok())
      return WithContext(status, cluster_->LogTails(),
                         cluster_->login().Shell("squeue -t all").out);
    if (ours != absl::StrContains(cluster_->Log(cluster_->node(0)), ": reclaimed ")) {
      return absl::InternalError("the wrong plugin ran");
    }
    return Files();
  }

 private:
  std::vector<const Host*> Hosts() {
    return {&cluster_->login(), &cluster_->node(0), &cluster_->node(1)};
  }

  absl::Status Admin(const std::string& script) {
    return cluster_->login().Shell(script, {.user = kRoot}).status();
  }

  // A shell's words for the ids of the jobs that have this ending. `format` is squeue's.
  std::string JobsWith(Ending ending, absl::string_view format = "%A") const {
    std::string names;
    for (const Case& one : cases_) {
      if (one.ending == ending) absl::StrAppend(&names, names.empty() ? "" : ",", one.name);
    }
    return absl::StrCat("$(squeue -h -r -o ", format, " -n ", names, ")");
  }

  absl::Status Await(const std::string& condition) {
    const auto holds = [&] { return Admin("sleep 0.2; " + condition).ok(); };
    return WaitUntil(holds, absl::Minutes(2)) ? absl::OkStatus()
                                              : absl::DeadlineExceededError(condition);
  }

  absl::Status Submit() {
    RETURN_IF_ERROR(cluster_->login().WriteFile("/mnt/bin/task", kTask, 0755));
    RETURN_IF_ERROR(Admin("mkdir -m 777 /mnt/state/ready"));
    std::string prepare;
    std::string submit = "set -e\n";
    int tasks = 0;
    for (const Case& one : cases_) {
      prepare += absl::StrReplaceAll(kPrepare, {{"@", one.name}});
      submit += one.command + "\n";
      tasks += one.tasks;
    }
    for (const Host* host : Hosts()) {
      RETURN_IF_ERROR(host->Shell("ln -s /mnt/state/ready /run", {.user = kRoot}).status());
      RETURN_IF_ERROR(host->Shell(prepare).status());
    }
    RETURN_IF_ERROR(cluster_->login().Shell(submit, {.timeout = absl::Minutes(3)}).status());
    return Await(absl::StrCat("test $(ls /run/ready | wc -l) = ", tasks, " -a -z \"",
                              JobsWith(kSuccess), "\""));
  }

  absl::Status End() {
    for (const Host* node : {&cluster_->node(0), &cluster_->node(1)}) {
      const std::string jobs = cluster_->login().Shell("echo " + JobsWith(kKilledDaemons)).out;
      for (const absl::string_view job :
           absl::StrSplit(jobs, absl::ByAnyChar(" \n"), absl::SkipEmpty())) {
        for (const ProcessInfo& process : node->Processes(absl::StrCat("[", job, ".extern]"))) {
          RETURN_IF_ERROR(node->Kill(process.pid, SIGKILL));
        }
      }
      RETURN_IF_ERROR(cluster_->RestartDaemon(*node, SIGKILL));
    }
    RETURN_IF_ERROR(Admin(absl::StrCat(
        "touch /run/ready/end; for job in ", JobsWith(kTimeLimit),
        "; do scontrol update EndTime=now+2 JobId=$job; done;", "for job in ", JobsWith(kRequeue),
        "; do scontrol requeuehold $job; done; scancel ", JobsWith(kCancel))));
    RETURN_IF_ERROR(AwaitCleanNodes("running,completing"));
    // For two minutes slurmd may take a job's new run for the old, and give it no extern step.
    for (const Host* node : {&cluster_->node(0), &cluster_->node(1)}) {
      cluster_->StopDaemon(*node);
      RETURN_IF_ERROR(cluster_->StartDaemon(*node, {"-c"}));
    }
    // The number of an array's last task would release the others too, before their turn.
    RETURN_IF_ERROR(Admin(absl::StrCat(
        "set -e; for job in ", JobsWith(kRequeue, "%i"),
        "; do scontrol update StartTime=now JobId=$job; scontrol release $job; done")));
    return AwaitCleanNodes("pending,running,completing");
  }

  // Waits until no job has one of these states, and then until every container has gone.
  absl::Status AwaitCleanNodes(const std::string& states) {
    RETURN_IF_ERROR(Await("jobs=$(squeue -h -t " + states + ") && test -z \"$jobs\""));
    for (const Host* host : Hosts()) {
      const std::string any =
          absl::StrCat("compgen -G '", kSpoolDir, "/cncu/*' || compgen -G '/tmp/wireup-job-*'");
      if (!WaitUntil([&] { return !host->Shell(any, {.user = kRoot}).ok(); })) {
        return absl::InternalError("a container is left on " + host->name());
      }
    }
    return absl::OkStatus();
  }

  std::vector<std::string> Files() {
    std::vector<std::string> files;
    for (const Host* host : Hosts()) {
      std::vector<std::string> command = {"bash", "-c", kListFiles, "-", "/tmp", "/dev/shm"};
      if (host == &cluster_->login()) command.insert(command.end(), {kSharedDir, kHomesDir});
      const std::vector<std::string> lines = host->Run(command, {.user = kRoot}).SortedLines();
      files.insert(files.end(), lines.begin(), lines.end());
    }
    std::ranges::sort(files);
    return files;
  }

  const std::vector<Case>& cases_;
  std::unique_ptr<Cluster> cluster_;
};

TEST(CrossingTest, WhatSurvivesWithNoContainerSurvivesWithOursAndNothingElseDoes) {
  const char* seed = std::getenv("CROSSING_SEED");
  const std::vector<Case> cases = Cross(seed == nullptr ? 1 : std::atoi(seed));
  Site plain(cases);
  Site contained(cases);
  auto with_none = std::async(std::launch::async, [&] { return plain.Run(/*ours=*/false); });
  ASSERT_OK_AND_ASSIGN(const std::vector<std::string> ours, contained.Run(/*ours=*/true));
  ASSERT_OK_AND_ASSIGN(const std::vector<std::string> all, with_none.get());

  for (const Case& one : cases) {
    const auto is_its = [&](const std::string& file) {
      return absl::StrContains(file, "/" + one.name + ".") ||
             absl::StrContains(file, "/" + one.name + "/");
    };
    const bool starts_in_tmp = one.work_dir == "/tmp" || one.work_dir == "/absent";
    std::vector<std::string> expected;
    std::ranges::copy_if(all, std::back_inserter(expected), [&](const std::string& file) {
      return is_its(file) &&
             (!file.ends_with(".scratch") || (starts_in_tmp && absl::StrContains(file, ":/tmp/")));
    });
    std::vector<std::string> left;
    std::ranges::copy_if(ours, std::back_inserter(left), is_its);
    EXPECT_EQ(absl::StrJoin(left, "\n"), absl::StrJoin(expected, "\n")) << one.command;
    // Without this, a case could pass by losing its output on both clusters.
    EXPECT_TRUE(std::ranges::any_of(expected, [&](const std::string& file) {
      return !absl::StrContains(file, ".result") && absl::StrContains(file, "said " + one.name);
    })) << one.command;
  }
  for (const std::string& file : ours) EXPECT_TRUE(std::ranges::binary_search(all, file)) << file;
}

}  // namespace
}  // namespace wireup::cluster

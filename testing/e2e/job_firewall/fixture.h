#ifndef WIREUP_TESTING_E2E_JOB_FIREWALL_FIXTURE_H_
#define WIREUP_TESTING_E2E_JOB_FIREWALL_FIXTURE_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "testing/cluster/cluster.h"
#include "testing/e2e/job_firewall/shell.h"
#include "testing/status_matchers.h"

namespace wireup::cluster {

inline constexpr char kServe[] = "reach serve :: 5000";
inline constexpr char kReached[] = "tcp=reached udp=reached";
inline constexpr char kRefused[] = "tcp=refused udp=refused";

// Hosts have 10.1.0.N and fd00:1::N, and on a second interface 10.2.0.N and fd00:2::N.
class JobFirewallTest : public testing::Test {
 protected:
  void Start(Options options = {}, const std::string& switch_type = "job_firewall") {
    options.plugins.emplace_back("slurm_plugins/switch_job_firewall.so");
    options.programs.emplace_back("testing/e2e/job_firewall/reach");
    options.programs.emplace_back("slurm_plugins/wireupctl/wireupctl");
    options.slurm_conf.push_back("SwitchType=switch/" + switch_type);
    options.second_interface = true;
    if (options.addresses == Addresses::kIpv4) options.addresses = Addresses::kBoth;
    ASSERT_OK_AND_ASSIGN(cluster_, Cluster::Create(std::move(options)));
    // By default the kernel sends about one ICMP error a second to each host.
    for (int i = 0; i < cluster_->node_count(); ++i) {
      AsRoot(node(i), "sysctl -q net.ipv4.icmp_ratemask=0 net.ipv6.icmp.ratelimit=0");
    }
  }

  void TearDown() override {
    if (HasFailure() && cluster_ != nullptr) std::cerr << cluster_->LogTails();
  }

  Host& login() { return cluster_->login(); }
  Host& node(int index) { return cluster_->node(index); }

  static std::string Output(const Host& host, const std::string& script, User user = kUser) {
    const Result result = host.Shell(script, {.user = user});
    return std::string(absl::StripTrailingAsciiWhitespace(result.out + result.err));
  }

  static std::string AsRoot(const Host& host, const std::string& script) {
    const Result result = host.Shell("set -e\n" + script, {.user = kRoot});
    EXPECT_OK(result.status()) << script;
    return result.out;
  }

  static std::string AsStranger(const Host& host, const std::string& script) {
    return Output(host, script, kOtherUser);
  }

  // Starts a step on one node of the job, and returns its shell.
  JobShell StepOf(JobShell& job, int index) {
    return {login(), absl::StrCat("srun --overlap -N1 -n1 --jobid=", job.Run("echo $SLURM_JOB_ID"),
                                  " -w ", node(index).name(), " bash -c")};
  }

  // Runs the Python `program` after importing socket and sys.
  static std::string Python(const std::string& program) {
    return absl::StrCat("/usr/bin/python3 - <<'END'\nimport socket, sys\n", program, "\nEND");
  }

  static std::string Try(const std::string& address, int port = 5000) {
    return absl::StrCat("reach try ", address, " ", port);
  }

  static void ExpectCount(JobShell& server, int expected, int port = 5000) {
    std::string count;
    const bool arrived = WaitUntil([&] {
      count = server.Run(absl::StrCat("reach count 127.0.0.1 ", port));
      return count == absl::StrCat(expected);
    });
    EXPECT_TRUE(arrived) << count << " arrivals on port " << port << ", not " << expected;
  }

  // Signals the host's one process of that name.
  static void Signal(const Host& host, const std::string& name, int signal) {
    const std::vector<ProcessInfo> found = host.Processes(name);
    ASSERT_EQ(found.size(), 1) << name;
    EXPECT_OK(host.Kill(found[0].pid, signal));
  }

  std::unique_ptr<Cluster> cluster_;
};

}  // namespace wireup::cluster

#endif  // WIREUP_TESTING_E2E_JOB_FIREWALL_FIXTURE_H_

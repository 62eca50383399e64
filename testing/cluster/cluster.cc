#include "testing/cluster/cluster.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "testing/cluster/configuration.h"

namespace wireup::cluster {
namespace {

constexpr int kLoginNumber = 201;
constexpr int kBackupNumber = 202;
constexpr char kCoreName[] = "wireup_core.so";

// The bridge's end of a host's link.
std::string PortName(const Host& host, int interface) {
  return absl::StrCat(host.name(), "-", interface);
}

bool Listens(const Host& host, int port) {
  // In the kernel's tables a listening socket is one whose peer's address is all zeros.
  const std::string entry =
      absl::AsciiStrToUpper(absl::StrCat(":", absl::Hex(port, absl::kZeroPad4), " 00000000"));
  const std::string ipv4 = host.ReadFile("/proc/1/net/tcp");
  const std::string ipv6 = host.ReadFile("/proc/1/net/tcp6");
  return absl::StrContains(ipv4, entry + ":0000 0A") ||
         absl::StrContains(ipv6, entry + std::string(24, '0') + ":0000 0A");
}

// If `file` is Bazel's output `built`: the output `companion` that was built with it. Else empty.
std::string CompanionOf(absl::string_view file, absl::string_view built, const char* companion) {
  return absl::ConsumeSuffix(&file, built) ? absl::StrCat(file, companion) : "";
}

std::string PmixHostOf(absl::string_view file, absl::string_view built) {
  return CompanionOf(file, built, "pmi2/pmix/host/wireup-pmix");
}

// Empty if no plugin needs the service, or came with one.
std::string GuardOf(const std::vector<std::string>& plugins) {
  for (const std::string& plugin : plugins) {
    for (const char* built :
         {"slurm_plugins/switch_job_firewall.so", "slurm_plugins/switch_federation.so"}) {
      std::string guard = CompanionOf(plugin, built, "slurm_plugins/guard/wireup-guard");
      if (access(guard.c_str(), X_OK) == 0) return guard;
    }
  }
  return "";
}

}  // namespace

absl::StatusOr<std::unique_ptr<Cluster>> Cluster::Create(Options options) {
  if (geteuid() != 0) return absl::PermissionDeniedError("a throwaway cluster needs root");
  if (options.nodes < 1 || options.nodes > kMaxNodes) {
    return absl::InvalidArgumentError(
        absl::StrCat("a cluster has 1 to ", kMaxNodes, " nodes, not ", options.nodes));
  }
  ASSIGN_OR_RETURN(Process room, StartMachineRoom(EtcFiles()));
  std::unique_ptr<Cluster> cluster(new Cluster(std::move(options), std::move(room)));
  RETURN_IF_ERROR(cluster->AddHosts());
  RETURN_IF_ERROR(WithContext(cluster->Connect(), "cannot make the network"));
  RETURN_IF_ERROR(cluster->InstallFiles());
  RETURN_IF_ERROR(cluster->StartMunge());
  RETURN_IF_ERROR(cluster->StartGuards());
  if (cluster->options_.start_slurm) RETURN_IF_ERROR(cluster->StartSlurm());
  return cluster;
}

Cluster::Cluster(Options options, Process room)
    : options_(std::move(options)), room_(std::move(room)) {}

Cluster::~Cluster() {
  // Side by side, since taking a host's namespaces down is mostly waiting.
  for (Host& host : hosts_) {
    if (host.status().ok()) kill(host.pid(), SIGKILL);
  }
}

absl::Status Cluster::AddHosts() {
  for (int index = 0; index < options_.nodes; ++index) {
    hosts_.emplace_back(NodeName(index), index + 1, room_.pid(), options_.cgroups);
  }
  hosts_.emplace_back(kLoginName, kLoginNumber, room_.pid());
  if (options_.backup_controller) hosts_.emplace_back(kBackupName, kBackupNumber, room_.pid());
  for (Host& host : hosts_) RETURN_IF_ERROR(host.status());
  return absl::OkStatus();
}

absl::Status Cluster::ConfigureBridges(const std::string& commands) {
  return Process({"ip", "-batch", "-"}, {.user = kRoot, .input = commands},
                 {.neighbour = room_.pid(), .join = CLONE_NEWNET})
      .Wait()
      .status();
}

absl::Status Cluster::Connect() {
  const int interfaces = options_.second_interface ? 2 : 1;
  std::string bridges;
  for (int i = 0; i < interfaces; ++i) {
    absl::StrAppend(&bridges, "link add name bridge", i, " up type bridge mcast_snooping 0\n");
    for (const Host& host : hosts_) {
      absl::StrAppend(&bridges, "link add name ", PortName(host, i), " up master bridge", i,
                      " type veth peer name eth", i, " netns ", host.pid(), "\n");
    }
  }
  RETURN_IF_ERROR(ConfigureBridges(bridges));

  std::string names = "127.0.0.1 localhost\n";
  for (const Host& host : hosts_) {
    std::string commands = "link set lo up\n";
    for (int i = 0; i < interfaces; ++i) {
      const std::string name = i == 0 ? host.name() : absl::StrCat(host.name(), "-eth", i);
      absl::StrAppend(&commands, "link set eth", i, " addrgenmode none\nlink set eth", i, " up\n");
      if (options_.addresses != Addresses::kIpv6) {
        absl::StrAppend(&commands, "address add ", host.Ipv4Address(i), "/24 brd + dev eth", i,
                        "\n");
        absl::StrAppend(&names, host.Ipv4Address(i), " ", name, "\n");
      }
      if (options_.addresses != Addresses::kIpv4) {
        absl::StrAppend(&commands, "address add ", host.Ipv6Address(i), "/64 nodad dev eth", i,
                        "\n");
        absl::StrAppend(&names, host.Ipv6Address(i), " ", name, "\n");
      }
    }
    RETURN_IF_ERROR(host.Run({"ip", "-batch", "-"}, {.user = kRoot, .input = commands}).status());
  }
  return WriteConfig("hosts", names);
}

absl::Status Cluster::InstallSlurm() {
  const std::string& prefix = options_.slurm_prefix;
  if (!prefix.empty()) {
    const Result linked =
        login().Run({"bash", "-c", R"(ls "$0"/sbin/slurmd && ln -sf "$0"/{bin,sbin}/* "$1")",
                     prefix, kProgramDir},
                    {.user = kRoot});
    RETURN_IF_ERROR(
        WithContext(linked.status(), "Slurm must be installed outside /tmp, /run and /mnt"));
  }
  // Without a configuration, even -V would look for a controller in DNS.
  RETURN_IF_ERROR(WriteConfig("slurm.conf", "ClusterName=throwaway\nSlurmctldHost=login\n"));
  const Result version = login().Run({"slurmd", "-V"});
  RETURN_IF_ERROR(WithContext(version.status(), "an ordinary user cannot run slurmd -V"));
  slurm_version_ = version.out.substr(version.out.rfind(' ') + 1);
  absl::StripAsciiWhitespace(&slurm_version_);
  ASSIGN_OR_RETURN(const std::string slurm_conf, SlurmConf(options_, slurm_version_));
  RETURN_IF_ERROR(WriteConfig("slurm.conf", slurm_conf));
  return WriteConfig("cgroup.conf", CgroupConf(slurm_version_));
}

std::string Cluster::WithContainerNames(const std::string& text) const {
  return cluster::WithContainerNames(text, slurm_version_);
}

absl::Status Cluster::InstallFiles() {
  RETURN_IF_ERROR(InstallSlurm());
  for (const Host& host : hosts_) {
    std::filesystem::create_directory(host.Path(kPmixPluginDir));
    bool has_core = false;
    const bool differs = !IsNode(host) && options_.login_plugins.has_value();
    for (const std::string& plugin : differs ? *options_.login_plugins : options_.plugins) {
      RETURN_IF_ERROR(host.CopyIn(WithContainerNames(plugin),
                                  IsPmixPlugin(plugin) ? kPmixPluginDir : kPluginDir));
      const std::string core = std::filesystem::path(plugin).replace_filename(kCoreName);
      if (access(core.c_str(), R_OK) == 0 && !std::exchange(has_core, true)) {
        RETURN_IF_ERROR(host.CopyIn(core, kPluginDir));
      }
      const std::string pmix_host = PmixHostOf(plugin, "slurm_plugins/mpi_pmi2.so");
      if (!pmix_host.empty()) RETURN_IF_ERROR(host.CopyIn(pmix_host, kPluginDir));
    }
  }
  for (const std::string& file : options_.programs) {
    RETURN_IF_ERROR(login().CopyIn(file, kProgramDir));
    const std::string pmix_host = PmixHostOf(file, "pmi2/run/pmi2run");
    if (!pmix_host.empty())
      RETURN_IF_ERROR(login().CopyIn(pmix_host, absl::StrCat(kLibraryDir, "/slurm-wireup")));
  }
  for (const auto& file : options_.libraries) RETURN_IF_ERROR(login().CopyIn(file, kLibraryDir));
  for (const auto& [name, content] : options_.files) RETURN_IF_ERROR(WriteConfig(name, content));
  return absl::OkStatus();
}

// Each host has its own. A shared one would call a step's credential a replay on its second node,
// and the slurmd of 22.05 can free that error's text twice.
absl::Status Cluster::StartMunge() {
  RETURN_IF_ERROR(
      login()
          .Shell("umask 077 && head -c 128 /dev/urandom >/mnt/munge.key", {.user = kRoot})
          .status());
  for (const Host& host : hosts_) {
    Process munged =
        host.Start({"bash", "-c",
                    R"(mkdir -m 755 "${0%/*}" && cd "${0%/*}" && exec munged --foreground --force \
              --key-file=/mnt/munge.key --pid-file=$PWD/pid --seed-file=$PWD/seed --socket="$0")",
                    kMungeSocket},
                   {.user = kRoot});
    if (!munged.WaitForOutput("work thread")) return WithContext(munged.Wait().status(), "munged");
    daemons_.emplace("munged on " + host.name(), std::move(munged));
  }
  return absl::OkStatus();
}

absl::Status Cluster::StartGuards() {
  const std::string program = GuardOf(options_.plugins);
  if (program.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(login().CopyIn(program, kProgramDir));
  for (const Host& host : hosts_) {
    if (!IsNode(host)) RETURN_IF_ERROR(StartGuard(host));
  }
  return absl::OkStatus();
}

absl::Status Cluster::StartGuard(const Host& host) {
  const std::string name = "guard on " + host.name();
  daemons_.erase(name);
  Process& guard =
      daemons_.emplace(name, host.Start({"wireup-guard"}, {.user = kRoot})).first->second;
  // Its first line comes once it is at work.
  if (guard.WaitForOutput("\n") && guard.running()) return absl::OkStatus();
  return WithContext(guard.Wait(absl::ZeroDuration()).status(), name);
}

absl::Status Cluster::Upgrade(const std::string& slurm_prefix,
                              const std::vector<std::string>& plugins) {
  for (const Host& host : hosts_) {
    StopDaemon(host);
    RETURN_IF_ERROR(
        host.Shell(absl::StrCat("rm -rf ", kPluginDir, "/*"), {.user = kRoot}).status());
  }
  options_.slurm_prefix = slurm_prefix;
  options_.plugins = plugins;
  RETURN_IF_ERROR(InstallFiles());
  RETURN_IF_ERROR(StartGuards());
  return StartDaemons();
}

absl::Status Cluster::StartSlurm() {
  RETURN_IF_ERROR(StartDaemons());
  return WaitUntilIdle();
}

absl::Status Cluster::StartDaemons() {
  // A node that finds no controller sleeps before it tries again.
  RETURN_IF_ERROR(StartDaemon(login()));
  for (const Host& host : hosts_) {
    if (&host != &login()) LaunchDaemon(host, {});
  }
  for (const Host& host : hosts_) RETURN_IF_ERROR(WaitForDaemon(host));
  return absl::OkStatus();
}

bool Cluster::IsNode(const Host& host) const {
  return host.name() != kLoginName && host.name() != kBackupName;
}

void Cluster::LaunchDaemon(const Host& host, const std::vector<std::string>& arguments) {
  std::vector<std::string> command = {IsNode(host) ? "slurmd" : "slurmctld", "-D"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  daemons_.erase(host.name());
  daemons_.emplace(host.name(), host.Start(command, {.user = IsNode(host) ? kRoot : kSlurmUser,
                                                     .environment = options_.daemon_environment}));
}

absl::Status Cluster::WaitForDaemon(const Host& host) {
  Process& daemon = daemons_.at(host.name());
  if (IsNode(host) && options_.cgroups && daemon.running()) {
    RETURN_IF_ERROR(cgroups_.Add(host.name(), daemon.pid()));
  }
  const int port = IsNode(host) ? kNodePort : kControllerPort;
  if (WaitUntil([&] { return !daemon.running() || Listens(host, port); }) && daemon.running()) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(absl::StrCat("the daemon of ", host.name(), " did not start:\n",
                                             daemon.Wait(absl::ZeroDuration()).err));
}

absl::Status Cluster::StartDaemon(const Host& host, const std::vector<std::string>& arguments) {
  LaunchDaemon(host, arguments);
  return WaitForDaemon(host);
}

void Cluster::SignalDaemon(const Host& host, int signal) {
  if (daemons_.contains(host.name())) daemons_.at(host.name()).Signal(signal);
}

void Cluster::StopDaemon(const Host& host, int signal, absl::Duration kill_after) {
  SignalDaemon(host, signal);
  if (auto daemon = daemons_.extract(host.name())) daemon.mapped().Wait(kill_after);
}

absl::Status Cluster::RestartDaemon(const Host& host, int signal) {
  StopDaemon(host, signal);
  return StartDaemon(host);
}

absl::Status Cluster::WaitUntilIdle(absl::Duration timeout) {
  std::string states;
  const auto idle = [&] {
    states = login().Run({"sinfo", "--noheader", "--format=%t"}).out;
    return states == "idle\n" && login().Run({"squeue", "--noheader"}).out.empty();
  };
  if (WaitUntil(idle, timeout)) return absl::OkStatus();
  return absl::DeadlineExceededError(
      absl::StrCat("the cluster is not idle. Its nodes are:\n", states, LogTails()));
}

absl::Status Cluster::CutLink(const Host& host, int interface) {
  return ConfigureBridges(absl::StrCat("link set ", PortName(host, interface), " nomaster\n"));
}

absl::Status Cluster::RestoreLink(const Host& host, int interface) {
  return ConfigureBridges(
      absl::StrCat("link set ", PortName(host, interface), " master bridge", interface, "\n"));
}

absl::Status Cluster::LimitLinks(int megabits_per_second) {
  const std::string limit =
      absl::StrCat(" root tbf rate ", megabits_per_second, "mbit burst 32k latency 400ms\n");
  std::string ports;
  for (const Host& host : hosts_) {
    absl::StrAppend(&ports, "qdisc replace dev ", PortName(host, 0), limit);
    // tbf cuts a packet that exceeds its burst into frames, which costs more CPU than the job does.
    const std::string script = "ip link set eth0 gso_max_size 24576 && tc qdisc replace dev eth0";
    RETURN_IF_ERROR(host.Shell(script + limit, {.user = kRoot}).status());
  }
  return Process({"/sbin/tc", "-batch", "-"}, {.user = kRoot, .input = ports},
                 {.neighbour = room_.pid(), .join = CLONE_NEWNET})
      .Wait()
      .status();
}

absl::Status Cluster::WriteConfig(const std::string& name, absl::string_view content) {
  return login().WriteFile(absl::StrCat(kConfigDir, "/", name), content);
}

std::string Cluster::Log(const Host& host) {
  return login().ReadFile(
      absl::StrCat(kLogDir, "/", IsNode(host) ? host.name() : "slurmctld", ".log"));
}

std::string Cluster::LogTails() {
  std::string tails =
      login().Shell(absl::StrCat("tail -n 20 ", kLogDir, "/*.log"), {.user = kRoot}).out;
  for (auto& [name, daemon] : daemons_) {
    if (daemon.running()) continue;
    const Result end = daemon.Wait();
    absl::StrAppend(&tails, "\nA daemon (", name, ") has exited with ", end.exit_code, ":\n",
                    end.err.substr(end.err.size() - std::min<size_t>(end.err.size(), 1000)));
  }
  return tails;
}

}  // namespace wireup::cluster

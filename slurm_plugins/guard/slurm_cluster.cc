#include "slurm_plugins/guard/slurm_cluster.h"

#include <algorithm>
#include <memory>
#include <span>

#include "absl/strings/str_cat.h"
#include "common/hostlist.h"
#include "common/status.h"
// Slurm's headers come last.
#include "slurm_plugins/support/compat.h"

#define SLURM(name) FROM_SLURM(slurm_, name)

namespace wireup::guard {
namespace {

constexpr uid_t kRoot = 0;
constexpr size_t kMaxCredentialBytes = 8192;

std::string Text(const char* text) { return text == nullptr ? "" : text; }

// Frees with one of Slurm's functions.
template <typename Value, typename Free>
auto Owned(Value* value, Free* free) {
  const auto deleter = [free](Value* owned) { free(owned); };
  return std::unique_ptr<Value, decltype(deleter)>(value, deleter);
}

}  // namespace

absl::Status SlurmCluster::SlurmError(const std::string& what) const {
  const int cause = errno;
  return absl::UnknownError(absl::StrCat(what, ": ", SLURM(slurm_strerror)(cause)));
}

std::string SlurmCluster::TakeText(char* text) const {
  std::string copy = Text(text);
  SLURM(slurm_xfree)(reinterpret_cast<void**>(&text));
  return copy;
}

absl::StatusOr<std::string> SlurmCluster::Sign(const std::string& text) const {
  const auto credential =
      Owned(SLURM(auth_g_create)(AUTH_DEFAULT_INDEX, SLURM(slurm_conf).authinfo, kRoot,
                                 const_cast<char*>(text.data()), static_cast<int>(text.size())),
            &SLURM(auth_g_destroy));
  const auto buffer = Owned(SLURM(init_buf)(kMaxCredentialBytes), &SLURM(free_buf));
  if (credential == nullptr ||
      SLURM(auth_g_pack)(credential.get(), buffer.get(), SLURM_PROTOCOL_VERSION) != SLURM_SUCCESS) {
    return SlurmError("cannot make a credential");
  }
  return std::string(buffer->head, buffer->processed);
}

absl::StatusOr<std::string> SlurmCluster::Verify(const std::string& credential) const {
  if (credential.empty() || credential.size() > kMaxCredentialBytes) {
    return absl::InvalidArgumentError("the credential is malformed");
  }
  const auto buffer = Owned(SLURM(init_buf)(credential.size()), &SLURM(free_buf));
  std::ranges::copy(credential, buffer->head);
  const auto read =
      Owned(SLURM(auth_g_unpack)(buffer.get(), SLURM_PROTOCOL_VERSION), &SLURM(auth_g_destroy));
  if (read == nullptr) return absl::InvalidArgumentError("the credential is malformed");
  char* text = nullptr;
  uint32_t size = 0;
  if (SLURM(auth_g_verify)(read.get(), SLURM(slurm_conf).authinfo) != SLURM_SUCCESS ||
      SLURM(auth_g_get_data)(read.get(), &text, &size) != SLURM_SUCCESS) {
    return absl::UnknownError("authentication refuses the credential");
  }
  std::string copy(text, size);
  SLURM(slurm_xfree)(reinterpret_cast<void**>(&text));
  if (SLURM(auth_g_get_uid)(read.get()) != kRoot) {
    return absl::UnknownError("the credential is not root's");
  }
  return copy;
}

absl::StatusOr<JobDescription> SlurmCluster::DescribeJob(uint32_t job_id) const {
  job_info_msg_t* reply = nullptr;
  if (slurm::LoadJob(&reply, job_id, SHOW_ALL | SHOW_LOCAL, SLURM(slurm_load_job)) !=
      SLURM_SUCCESS) {
    return SlurmError(absl::StrCat("cannot ask slurmctld about job ", job_id));
  }
  const auto records = Owned(reply, &SLURM(slurm_free_job_info_msg));
  JobDescription job;
  std::string nodes;
  // The id of a job array or a heterogeneous job brings the records of all its parts.
  for (const job_info_t& part : std::span(records->job_array, records->record_count)) {
    if (slurm::JobIdOf(part) != job_id && part.het_job_id != job_id) continue;
    if (part.het_job_id != 0 && part.het_job_id != job_id) return DescribeJob(part.het_job_id);
    job.components.push_back(slurm::JobIdOf(part));
    job.uid = part.user_id;
    absl::StrAppend(&nodes, Text(part.nodes), ",");
    if (part.network != nullptr) job.networks.emplace_back(part.network);
  }
  if (job.components.empty()) return absl::NotFoundError(absl::StrCat("there is no job ", job_id));
  ASSIGN_OR_RETURN(job.nodes, ExpandHostlist(nodes));
  UniqHosts(job.nodes);
  return job;
}

std::vector<std::string> SlurmCluster::Controllers() const {
  const slurm_conf_t& site = SLURM(slurm_conf);
  return {site.control_addr, site.control_addr + site.control_cnt};
}

std::string SlurmCluster::SlurmVersion() { return SLURM_VERSION_STRING; }

std::string SlurmCluster::SwitchType() const { return Text(SLURM(slurm_conf).switch_type); }

uid_t SlurmCluster::SlurmUser() const { return SLURM(slurm_conf).slurm_user_id; }

std::string SlurmCluster::OwnNodeName() const {
  return TakeText(SLURM(slurm_conf_get_nodename)(Settings().ExpandPath("%h").c_str()));
}

Settings SlurmCluster::LoadSettings() const {
  return Settings::LoadTolerantly(
      TakeText(SLURM(get_extra_conf_path)(std::string(kSettingsFileName).data())));
}

std::map<std::string, std::string> SlurmCluster::NodeAddresses() const {
  std::map<std::string, std::string> addresses;
  node_info_msg_t* reply = nullptr;
  if (SLURM(slurm_load_node)(/*update_time=*/0, &reply, SHOW_ALL) != SLURM_SUCCESS)
    return addresses;
  const auto nodes = Owned(reply, &SLURM(slurm_free_node_info_msg));
  for (const node_info_t& node : std::span(nodes->node_array, nodes->record_count)) {
    if (node.node_addr != nullptr) addresses[Text(node.name)] = node.node_addr;
  }
  return addresses;
}

}  // namespace wireup::guard

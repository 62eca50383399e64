#include "drivers/guard/policy.h"

#include <algorithm>

namespace wireup::guard {
namespace {

bool IsKnown(const Facts& facts) {
  return facts.caller != nullptr && facts.caller->ok() && (*facts.caller)->found();
}

// For a caller that is not known.
Ruling NeedOrRefuseCaller(const Facts& facts) {
  if (facts.caller == nullptr) return {Ruling::kNeedCaller};
  const absl::Status& status = facts.caller->status();
  if (status.ok()) return {Ruling::kRefuse, "its host knows no such socket"};
  return {absl::IsUnavailable(status) ? Ruling::kDrop : Ruling::kRefuse,
          std::string(status.message())};
}

Ruling DecideForWindow(const Duty& duty, const Facts& facts) {
  if (facts.listener_uid != *facts.window_uid) {
    return {Ruling::kRefuse, "the port is a window of another user's step"};
  }
  if (!IsKnown(facts)) return NeedOrRefuseCaller(facts);
  const uid_t caller = (*facts.caller)->uid();
  if (caller == *facts.window_uid || duty.trusted.contains(caller)) return {Ruling::kAdmit};
  return {Ruling::kRefuse, "another user"};
}

// slurmctld's description, unless the listener only claims to be in another user's job.
const JobDescription* JobOfListener(const Facts& facts) {
  if (facts.job == nullptr || !facts.job->description) return nullptr;
  const JobDescription& job = *facts.job->description;
  return facts.listener->job_is_certain || job.uid == facts.listener_uid ? &job : nullptr;
}

bool IsOpen(const Facts& facts) {
  return facts.opened_by_step ||
         (JobOfListener(facts) != nullptr && facts.job->openings.Has(facts.port));
}

bool IsInListenersJob(const Facts& facts) {
  const JobDescription* job = JobOfListener(facts);
  return std::ranges::any_of((*facts.caller)->job_ids(), [&](uint32_t id) {
    return id == facts.listener->job_id() ||
           (job != nullptr && std::ranges::count(job->components, id) != 0);
  });
}

// For a known caller and a listener in a job. nullopt unless the caller gets in, or may yet.
std::optional<Ruling> AdmitAsMember(const Duty& duty, const Facts& facts) {
  const proto::Caller& caller = **facts.caller;
  const bool is_owner = caller.uid() == facts.listener_uid || caller.uid() == OwnerOf(facts);
  if (is_owner && !duty.options.admit_only_job) return Ruling{Ruling::kAdmit};
  // A job may have processes under other uids, as in a container.
  if (!is_owner && !facts.listener->job_is_certain) return std::nullopt;
  if (!facts.knows_callers_job) return Ruling{Ruling::kNeedCallersJob};
  const bool is_member = is_owner ? caller.is_slurm() || IsInListenersJob(facts)
                                  : caller.job_is_certain() && IsInListenersJob(facts);
  return is_member ? std::optional(Ruling{Ruling::kAdmit}) : std::nullopt;
}

Ruling DecideForJob(const Duty& duty, const Facts& facts) {
  if (IsKnown(facts)) {
    if (const std::optional<Ruling> ruling = AdmitAsMember(duty, facts)) return *ruling;
  }
  if (facts.job == nullptr) return {Ruling::kNeedJob};
  Ruling ruling = !IsKnown(facts) ? NeedOrRefuseCaller(facts)
                  : (*facts.caller)->uid() == OwnerOf(facts)
                      ? Ruling{Ruling::kRefuse, "outside the job (JobFirewallAdmit=job)"}
                      : Ruling{Ruling::kRefuse, "another user"};
  if (!facts.job->problem.empty()) ruling.reason += "; " + facts.job->problem;
  return ruling;
}

}  // namespace

uid_t OwnerOf(const Facts& facts) {
  const JobDescription* job = facts.listener == nullptr ? nullptr : JobOfListener(facts);
  return facts.window_uid.value_or(job != nullptr ? job->uid : facts.listener_uid);
}

Ruling Decide(const Duty& duty, const Facts& facts) {
  if (facts.window_uid) return DecideForWindow(duty, facts);
  if (!duty.guards_jobs || facts.answers_listener) return {Ruling::kAdmit};
  if (facts.listener != nullptr && (!facts.listener->is_guarded || IsOpen(facts))) {
    return {Ruling::kAdmit};
  }
  if (facts.caller == nullptr && !facts.caller_is_late) return {Ruling::kNeedCaller};
  const bool is_same_user = IsKnown(facts) && (*facts.caller)->uid() == facts.listener_uid;
  if ((is_same_user && !duty.options.admit_only_job) ||
      (IsKnown(facts) && duty.trusted.contains((*facts.caller)->uid()))) {
    return {Ruling::kAdmit};
  }

  if (facts.listener == nullptr) return {Ruling::kNeedListener};
  if (facts.listener->job_id() != 0) return DecideForJob(duty, facts);
  if (!IsKnown(facts)) return NeedOrRefuseCaller(facts);
  return is_same_user ? Ruling{Ruling::kAdmit} : Ruling{Ruling::kRefuse, "another user"};
}

}  // namespace wireup::guard

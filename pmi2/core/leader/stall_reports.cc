#include "pmi2/core/leader/stall_reports.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace wireup::pmi {
namespace {

// How long the agents have to answer a roll call.
constexpr int kRollCallTicks = 5;

}  // namespace

void StallReports::OnTick() {
  if (open_ && ++open_->ticks > kRollCallTicks) Report(*std::exchange(open_, std::nullopt));
}

void StallReports::OnStall(const proto::Stall& stall) {
  if (stall.round() == 0) {
    std::vector<uint32_t> ranks = barriers_.MissingRanks();
    std::sort(ranks.begin(), ranks.end());
    if (ranks.empty() || (ranks == last_group_stall_ && !stall.fatal())) return;
    last_group_stall_ = ranks;
    return Report({stall, {ranks.begin(), ranks.end()}});
  }
  if (const std::pair key(stall.round(), stall.fatal()); key > last_stall_) {
    last_stall_ = key;
    open_ = {stall};
  } else if (key < last_stall_ || !open_) {
    return;
  }
  open_->silent_nodes.insert(stall.silent_nodes().begin(), stall.silent_nodes().end());
  for (const uint32_t rank : stall.missing_ranks()) {
    if (rank < roster_.size()) open_->missing_ranks.insert(rank);
  }
}

void StallReports::Report(const Answers& report) {
  std::vector<std::string> causes;
  if (!report.missing_ranks.empty()) {
    causes.push_back(roster_.Describe({report.missing_ranks.begin(), report.missing_ranks.end()}));
  }
  if (const std::vector<std::string> absent = roster_.AbsentNodes(); !absent.empty()) {
    causes.push_back(absl::StrCat(DescribeNodes(absent), " (not started)"));
  }
  if (const std::set<std::string>& silent = report.silent_nodes; !silent.empty()) {
    causes.push_back(
        absl::StrCat(DescribeNodes({silent.begin(), silent.end()}), " (not answering)"));
  }
  if (causes.empty()) causes.emplace_back("a node that does not answer");

  const proto::Stall& stall = report.header;
  const std::string message =
      absl::StrCat(stall.round() == 0 ? "a group barrier" : absl::StrCat("fence ", stall.round()),
                   " has waited ", stall.seconds(), " s for ", absl::StrJoin(causes, " and "));
  handler_(message, stall.fatal());
}

}  // namespace wireup::pmi

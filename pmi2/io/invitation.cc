#include "pmi2/io/invitation.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "pmi2/core/network.h"
#include "pmi2/core/spawn_request.h"

namespace wireup::pmi {
namespace {

constexpr size_t kMaxInvitationBytes = size_t{256} << 10;

}  // namespace

std::string FormatInvitation(proto::Invitation invitation) {
  invitation.set_version(kProtocolVersion);
  return absl::WebSafeBase64Escape(invitation.SerializeAsString());
}

absl::StatusOr<proto::Invitation> ParseInvitation(absl::string_view text) {
  std::string bytes;
  proto::Invitation invitation;
  if (text.size() > kMaxInvitationBytes || !absl::WebSafeBase64Unescape(text, &bytes) ||
      !invitation.ParseFromString(bytes)) {
    return absl::InvalidArgumentError("the launcher's description of the job is malformed");
  }
  if (invitation.version() != kProtocolVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("the launcher speaks version ", invitation.version(),
                     " of Wireup's protocol and this node version ", kProtocolVersion,
                     ": install the same Wireup on both"));
  }
  if (invitation.job().has_spawn()) {
    if (absl::Status status = CheckSpawn(invitation.job().spawn()); !status.ok()) return status;
  }
  return invitation;
}

}  // namespace wireup::pmi

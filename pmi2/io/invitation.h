// An invitation as text, which can travel in an environment variable.

#ifndef WIREUP_PMI2_IO_INVITATION_H_
#define WIREUP_PMI2_IO_INVITATION_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "pmi2/core/messages.pb.h"

namespace wireup::pmi {

// Adds the protocol version.
std::string FormatInvitation(proto::Invitation invitation);

// An error never quotes `text`, which holds a secret.
absl::StatusOr<proto::Invitation> ParseInvitation(absl::string_view text);

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_IO_INVITATION_H_

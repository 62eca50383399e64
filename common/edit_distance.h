#ifndef WIREUP_COMMON_EDIT_DISTANCE_H_
#define WIREUP_COMMON_EDIT_DISTANCE_H_

#include <cstddef>

#include "absl/strings/string_view.h"

namespace wireup {

// How many letters must be added, removed or changed to make one text the other, in any case.
size_t EditDistance(absl::string_view left, absl::string_view right);

}  // namespace wireup

#endif  // WIREUP_COMMON_EDIT_DISTANCE_H_

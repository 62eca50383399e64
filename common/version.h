#ifndef WIREUP_COMMON_VERSION_H_
#define WIREUP_COMMON_VERSION_H_

namespace wireup {

inline constexpr char kVersion[] = "0.3.0";

}  // namespace wireup

#endif  // WIREUP_COMMON_VERSION_H_

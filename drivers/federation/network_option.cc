#include "drivers/federation/network_option.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace wireup::federation {

NetworkOption ParseNetworkOption(absl::string_view text,
                                 const absl::flat_hash_set<std::string>& adapter_names) {
  const std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(text), absl::ByAnyChar(", \t"), absl::SkipEmpty());
  const auto has = [&](absl::string_view word) {
    return std::find(words.begin(), words.end(), word) != words.end();
  };
  const auto named = std::find_if(words.begin(), words.end(), [&](absl::string_view word) {
    return adapter_names.contains(word) ||
           (absl::ConsumePrefix(&word, "sni") && !word.empty() &&
            std::all_of(word.begin(), word.end(), absl::ascii_isdigit));
  });

  NetworkOption option = {.bulk_transfer = has("bulk_xfer")};
  if (has("ip")) {
    option.adapters = NetworkOption::Adapters::kNone;
  } else if (has("sn_all")) {
    option.adapters = NetworkOption::Adapters::kAll;
  } else if (has("sn_single")) {
    option.adapters = NetworkOption::Adapters::kFirst;
  } else if (named != words.end()) {
    option.adapters = NetworkOption::Adapters::kNamed;
    option.name = *named;
  }
  return option;
}

}  // namespace wireup::federation

// How a shim reaches an adapter: by a table of functions, with one table for each kind of plugin.
// tools/bazel/slurm_headers.bzl writes it from Slurm's own list of that kind's hooks.

#ifndef WIREUP_SLURM_PLUGINS_SUPPORT_HOOK_TABLE_H_
#define WIREUP_SLURM_PLUGINS_SUPPORT_HOOK_TABLE_H_

#include <cstdint>
#include <type_traits>

namespace wireup::slurm {

using Hook = void (*)();

// A table starts with these. The first is SetLogName, by which a shim says whose call follows.
enum HookIndex : uint8_t { kSetName, kInit, kFini };

template <typename Type>
constexpr bool kIsWord =
    std::is_void_v<Type> || (std::is_scalar_v<Type> && !std::is_floating_point_v<Type>);

// A shim passes on seven words and returns one, whatever the hook. Linux's calling conventions
// allow that for every function that this accepts.
template <typename Result, typename... Arguments>
Hook AsHook(Result (*function)(Arguments...)) noexcept {
  static_assert(sizeof...(Arguments) <= 7 && kIsWord<Result> && (kIsWord<Arguments> && ...));
  return reinterpret_cast<Hook>(function);
}

}  // namespace wireup::slurm

#endif  // WIREUP_SLURM_PLUGINS_SUPPORT_HOOK_TABLE_H_

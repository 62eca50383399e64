// A plugin as Slurm sees it: its identity, and hooks that pass each call on to an adapter. The
// slurm_plugin macro compiles this once for each plugin.
//
// The shipped plugins have their adapters in one shared core, which a process opens when it first
// needs it. Until then they cost what an empty plugin does, so this uses the C library alone.

#include <dlfcn.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "slurm_plugins/support/hook_table.h"
// Slurm's headers come last.
#include "slurm_plugins/support/slurm_api.h"

extern "C" {
extern const char plugin_name[] = WIREUP_PLUGIN_NAME;
extern const char plugin_type[] = WIREUP_PLUGIN_TYPE;
extern const uint32_t plugin_id = WIREUP_PLUGIN_ID;
extern const uint32_t plugin_version = SLURM_VERSION_NUMBER;
// The core's path from this file's folder. Empty if the adapter is in this file.
extern const char wireup_core[] = WIREUP_CORE;
}

namespace wireup::slurm {
namespace {

using Word = intptr_t;

// The exported names could bind to another plugin's.
constexpr char kType[] = WIREUP_PLUGIN_TYPE;
constexpr char kCore[] = WIREUP_CORE;

std::atomic<const Hook*> hooks = nullptr;

// The core is never closed. The table's name has Slurm's version in it.
bool OpenHooks() {
  Dl_info self = {};
  char path[PATH_MAX + sizeof kCore];
  if (dladdr(kType, &self) == 0 || realpath(self.dli_fname, path) == nullptr) {
    error("%s: cannot find its own file: %m", kType);
    return false;
  }
  if (*kCore != '\0') std::memcpy(std::strrchr(path, '/') + 1, kCore, sizeof kCore);
  void* core = dlopen(path, RTLD_LAZY);
  if (core != nullptr) hooks = static_cast<const Hook*>(dlsym(core, WIREUP_HOOK_TABLE));
  if (hooks == nullptr) error("%s: %s", kType, dlerror());
  return hooks != nullptr;
}

Word Call(int index, Word a = 0, Word b = 0, Word c = 0, Word d = 0, Word e = 0, Word f = 0,
          Word g = 0) {
  if (hooks == nullptr && !OpenHooks()) return SLURM_ERROR;
  const auto set_name = reinterpret_cast<const char* (*)(const char*)>(hooks[kSetName]);
  const auto hook =
      reinterpret_cast<Word (*)(Word, Word, Word, Word, Word, Word, Word)>(hooks[index]);
  const char* outer = set_name(kType);
  const Word result = hook(a, b, c, d, e, f, g);
  set_name(outer);
  return result;
}

// Every program loads all switch plugins, in case it meets a step of an earlier SwitchType. In
// slurmd one may also work beside the selected one.
bool IsIdle() {
  return *kCore != '\0' && std::strncmp(kType, "switch/", std::strlen("switch/")) == 0 &&
         (slurm_conf.switch_type == nullptr || std::strcmp(slurm_conf.switch_type, kType) != 0) &&
         !running_in_slurmd();
}

}  // namespace

// Slurm's headers declare some of these names, so they are given to the assembler only.
Word Init() __asm__("init");
Word Fini() __asm__("fini");

Word Init() { return IsIdle() ? SLURM_SUCCESS : Call(kInit); }
Word Fini() { return hooks == nullptr ? SLURM_SUCCESS : Call(kFini); }

#define WIREUP_HOOK(index, name)                                             \
  Word Hook##index(Word, Word, Word, Word, Word, Word, Word) __asm__(#name); \
  Word Hook##index(Word a, Word b, Word c, Word d, Word e, Word f, Word g) { \
    return Call(index, a, b, c, d, e, f, g);                                 \
  }
#include WIREUP_HOOK_NAMES

}  // namespace wireup::slurm

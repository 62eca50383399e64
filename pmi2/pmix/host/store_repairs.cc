#include "pmi2/pmix/host/store_repairs.h"

#include <dlfcn.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace wireup::pmi {
namespace {

// The same from libpmix 3.2 to 4.2, the last release with this store.
struct EntryFunctions {
  const char* store_name;
  size_t (*size_of)(uint8_t* entry);
  const char* (*key_of)(uint8_t* entry);
  std::array<void (*)(), 6> others;
  bool (*is_replaced)(uint8_t* entry);
  bool (*is_link)(uint8_t* entry);
  std::array<void (*)(), 3> more;
};

const EntryFunctions* theirs = nullptr;
EntryFunctions ours = {};

// When a value changes its size, its old entry stays behind. libpmix would write later values of
// that key into it, where no reader looks.
const char* KeyUnlessReplaced(uint8_t* entry) {
  return theirs->is_replaced(entry) ? "" : theirs->key_of(entry);
}

// A link ends each rank's entries. libpmix asks for its size only to take back its room, and then
// forgets to write a new link if the next entry fills that room exactly.
size_t SizeUnlessLink(uint8_t* entry) {
  return theirs->is_link(entry) ? 0 : theirs->size_of(entry);
}

}  // namespace

bool SharedStoreIsRepaired() { return theirs != nullptr; }

void* StartStore(const char* name, void* options, size_t option_count, void* locks,
                 const void* table) __asm__("pmix_common_dstor_init");

void* StartStore(const char* name, void* options, size_t option_count, void* locks,
                 const void* table) {
  static auto* const start =
      reinterpret_cast<decltype(&StartStore)>(dlsym(RTLD_NEXT, "pmix_common_dstor_init"));
  if (start == nullptr) return nullptr;
  if (std::strcmp(name, "ds21") == 0) {
    theirs = static_cast<const EntryFunctions*>(table);
    ours = *theirs;
    ours.key_of = KeyUnlessReplaced;
    ours.size_of = SizeUnlessLink;
    table = &ours;
  }
  return start(name, options, option_count, locks, table);
}

}  // namespace wireup::pmi

// libntbl's functions on the Hardware of this node. Like the real ones, they clear the umask.

#include <sys/stat.h>

#include <cstdlib>
#include <functional>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "common/file.h"
#include "testing/standins/ntbl/hardware.h"

extern "C" {
#include <ntbl.h>
}

namespace {

using wireup::ntbl_standin::Adapter;
using wireup::ntbl_standin::Hardware;
using wireup::ntbl_standin::Window;

Hardware ThisNode() {
  const char* directory = std::getenv(wireup::ntbl_standin::kDirectoryVariable);
  return Hardware(directory != nullptr ? directory : wireup::ntbl_standin::kDefaultDirectory);
}

// Runs `body` on the adapter, and keeps its changes if it succeeds.
int Call(const std::string& function, int version, const char* name, const std::string& details,
         const std::function<int(Adapter&)>& body) {
  umask(0);
  const Hardware hardware = ThisNode();
  const auto lock = wireup::FileLock::Acquire(hardware.directory() + "/lock");
  hardware.Record(absl::StrCat(function, " ", name, details));
  if (version != NTBL_VERSION) return NTBL_EINVAL;
  if (const int fault = hardware.TakeFault(function, name)) return fault;
  std::optional<Adapter> adapter = hardware.Get(name);
  if (!adapter) return NTBL_EADAPTER;
  const int code = body(*adapter);
  if (code == NTBL_SUCCESS) hardware.Set(name, *adapter);
  return code;
}

int CallOnWindow(const std::string& function, int version, const char* name, int id,
                 const std::string& details, const std::function<int(Window&)>& body) {
  return Call(function, version, name, absl::StrCat(details, " window=", id),
              [&](Adapter& adapter) {
                const auto window = adapter.windows.find(id);
                return window == adapter.windows.end() ? NTBL_EINVAL : body(window->second);
              });
}

template <typename T>
T* Allocate(size_t count) {
  return static_cast<T*>(std::calloc(count + 1, sizeof(T)));
}

std::set<int> BulkKeys(const Adapter& adapter) {
  std::set<int> keys;
  for (const auto& [id, window] : adapter.windows) {
    if (window.bulk) keys.insert(window.key);
  }
  return keys;
}

int Load(bool bulk, int version, const char* name, uint64_t network_id, uid_t uid, pid_t pid,
         uint16_t key, const char* description, int count, NTBL** entries) {
  std::string details = absl::StrCat(" network=", network_id, " uid=", uid, " key=", key, " \"",
                                     std::string(description, DESCLEN).c_str(), "\"");
  for (int i = 0; i < count; ++i) {
    absl::StrAppend(&details, " ", entries[i]->task_id, ":", entries[i]->lid, ":",
                    entries[i]->window_id);
  }
  const auto load = [&](Adapter& adapter) -> int {
    if (network_id != static_cast<uint64_t>(adapter.network_id) || pid <= 0) return NTBL_EINVAL;
    if (bulk && BulkKeys(adapter).size() >= 4) return NTBL_NO_RDMA_AVAIL;
    int code = NTBL_ELID;
    for (int i = 0; i < count; ++i) {
      if (entries[i]->lid != adapter.lid) continue;
      const auto window = adapter.windows.find(entries[i]->window_id);
      if (window == adapter.windows.end()) return NTBL_EINVAL;
      if (window->second.state != NTBL_UNLOADED_STATE) return window->second.state;
      window->second = {NTBL_LOADED_STATE, key, bulk};
      code = NTBL_SUCCESS;
    }
    return code;
  };
  return Call(bulk ? "load_table_rdma" : "load_table", version, name, details, load);
}

}  // namespace

int ntbl_version() {
  umask(0);
  return NTBL_VERSION + ThisNode().TakeFault("version", "");
}

int ntbl_adapter_resources(int version, char* name, ADAPTER_RESOURCES* resources) {
  return Call("adapter_resources", version, name, "", [&](const Adapter& adapter) {
    *resources = {.window_list = Allocate<uint16_t>(adapter.windows.size()),
                  .avail_adapter_memory = uint64_t{8} << 30,
                  .network_id = static_cast<uint16_t>(adapter.network_id),
                  .min_window_memory = 1 << 20,
                  .lid = static_cast<uint32_t>(adapter.lid),
                  .max_window_memory = 1 << 24};
    for (const auto& [id, window] : adapter.windows) {
      resources->window_list[resources->window_count++] = id;
    }
    return NTBL_SUCCESS;
  });
}

int ntbl_status_adapter(int version, char* name, int* count, NTBL_STATUS** list) {
  return Call("status_adapter", version, name, "", [&](const Adapter& adapter) {
    *list = nullptr;
    *count = static_cast<int>(adapter.windows.size());
    auto window = adapter.windows.begin();
    for (int i = 0; i < *count + adapter.surplus_states; ++i) {
      auto* link = Allocate<NTBL_STATUS>(0);
      *link = {NTBL_UNLOADED_STATE, static_cast<uint16_t>(UINT16_MAX - i), *list};
      if (window != adapter.windows.end()) {
        link->window_id = window->first;
        link->rc = window++->second.state;
      }
      *list = link;
    }
    return NTBL_SUCCESS;
  });
}

int ntbl_query_window(int version, char* name, uint16_t id, int* status) {
  *status = NTBL_UNLOADED_STATE;  // A trap for a caller that ignores a failure.
  return CallOnWindow("query_window", version, name, id, "", [&](const Window& window) {
    *status = window.state;
    return NTBL_SUCCESS;
  });
}

int ntbl_load_table(int version, char* name, uint64_t network_id, uid_t uid, pid_t pid,
                    uint16_t key, char* description, unsigned long long* window_memory, int count,
                    NTBL** entries) {
  if (*window_memory != 0) return NTBL_EMEM;
  return Load(false, version, name, network_id, uid, pid, key, description, count, entries);
}

int ntbl_load_table_rdma(int version, char* name, uint64_t network_id, uid_t uid, pid_t pid,
                         uint16_t key, char* description, unsigned bulk, unsigned context_blocks,
                         int count, NTBL** entries) {
  if (bulk != 1 || context_blocks != 0) return NTBL_EINVAL;
  return Load(true, version, name, network_id, uid, pid, key, description, count, entries);
}

int ntbl_unload_window(int version, char* name, uint16_t key, uint16_t id) {
  const auto unload = [&](Window& window) -> int {
    if (window.state != NTBL_LOADED_STATE) return window.state;
    if (window.key != key) return NTBL_EPERM;
    window = {};
    return NTBL_SUCCESS;
  };
  return CallOnWindow("unload_window", version, name, id, absl::StrCat(" key=", key), unload);
}

int ntbl_clean_window(int version, char* name, CLEAN_OPTION option, uint16_t id) {
  return CallOnWindow("clean_window", version, name, id, "", [&](Window& window) -> int {
    if (option != ALWAYS_KILL || window.state == NTBL_DISABLED_STATE) return window.state;
    window = {};
    return NTBL_SUCCESS;
  });
}

int ntbl_rdma_jobs(int version, char* name, unsigned* count, unsigned** keys) {
  return Call("rdma_jobs", version, name, "", [&](const Adapter& adapter) {
    *count = 0;
    *keys = Allocate<unsigned>(adapter.windows.size());
    for (const int key : BulkKeys(adapter)) (*keys)[(*count)++] = key;
    return NTBL_SUCCESS;
  });
}

#include "pmi2/pmix/host/values.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace wireup::pmi {

absl::Status Checked(pmix_status_t status, absl::string_view what) {
  if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED) return absl::OkStatus();
  return absl::InternalError(absl::StrCat(what, ": ", PMIx_Error_string(status)));
}

pmix_proc_t MakeProc(const std::string& name, pmix_rank_t rank) {
  pmix_proc_t proc = {.rank = rank};
  name.copy(proc.nspace, PMIX_MAX_NSLEN);
  return proc;
}

Infos::~Infos() {
  for (pmix_info_t& item : items_) PMIX_INFO_DESTRUCT(&item);
}

Infos& Infos::Add(const char* key, const void* value, pmix_data_type_t type) {
  pmix_info_t* item = &items_.emplace_back();
  PMIX_INFO_LOAD(item, key, value, type);
  return *this;
}

Infos& Infos::AddArray(const char* key, const void* items, size_t count, pmix_data_type_t type) {
  const pmix_data_array_t array = {type, count, const_cast<void*>(items)};
  return Add(key, &array, PMIX_DATA_ARRAY);
}

const pmix_value_t* Directives::Find(absl::string_view key) const {
  const auto found =
      std::ranges::find_if(items_, [key](const pmix_info_t& item) { return item.key == key; });
  return found == items_.end() ? nullptr : &found->value;
}

bool Directives::Flag(absl::string_view key) const {
  const pmix_value_t* value = Find(key);
  return value != nullptr &&
         (value->type == PMIX_UNDEF || (value->type == PMIX_BOOL && value->data.flag));
}

std::optional<uint32_t> Directives::Number(absl::string_view key) const {
  const pmix_value_t* value = Find(key);
  if (value == nullptr) return std::nullopt;
  const auto fit = [](auto number) {
    return std::in_range<uint32_t>(number) ? std::optional<uint32_t>(number) : std::nullopt;
  };
  switch (value->type) {
    case PMIX_INT:
    case PMIX_INT32:
      return fit(value->data.int32);
    case PMIX_UINT:
    case PMIX_UINT32:
      return value->data.uint32;
    case PMIX_INT64:
      return fit(value->data.int64);
    case PMIX_UINT64:
      return fit(value->data.uint64);
    case PMIX_SIZE:
      return fit(value->data.size);
    case PMIX_PERSIST:
      return value->data.persist;
    default:
      return std::nullopt;
  }
}

std::string Directives::Text(absl::string_view key) const {
  const pmix_value_t* value = Find(key);
  if (value == nullptr) return "";
  if (value->type == PMIX_BYTE_OBJECT && value->data.bo.size > 0) {
    return {value->data.bo.bytes, value->data.bo.size};
  }
  return value->type == PMIX_STRING && value->data.string != nullptr ? value->data.string : "";
}

std::optional<std::string> Pack(const pmix_value_t& value) {
  pmix_data_buffer_t buffer = {};
  std::optional<std::string> bytes;
  if (PMIx_Data_pack(nullptr, &buffer, const_cast<pmix_value_t*>(&value), 1, PMIX_VALUE) ==
      PMIX_SUCCESS) {
    bytes.emplace(buffer.base_ptr, buffer.bytes_used);
  }
  PMIX_DATA_BUFFER_DESTRUCT(&buffer);
  return bytes;
}

std::vector<pmix_value_t> UnpackAll(std::string bytes) {
  pmix_data_buffer_t buffer = {.base_ptr = bytes.data(),
                               .pack_ptr = bytes.data() + bytes.size(),
                               .unpack_ptr = bytes.data(),
                               .bytes_allocated = bytes.size(),
                               .bytes_used = bytes.size()};
  std::vector<pmix_value_t> values;
  while (buffer.unpack_ptr < buffer.pack_ptr) {
    pmix_value_t value = {};
    int32_t count = 1;
    if (PMIx_Data_unpack(nullptr, &buffer, &value, &count, PMIX_VALUE) != PMIX_SUCCESS) break;
    values.push_back(value);
  }
  return values;
}

void CompleteWithData(pmix_modex_cbfunc_t done, void* context, pmix_status_t status,
                      std::string bytes) {
  if (bytes.empty()) return done(status, nullptr, 0, context, nullptr, nullptr);
  auto* kept = new std::string(std::move(bytes));
  done(
      status, kept->data(), kept->size(), context,
      [](void* released) { delete static_cast<std::string*>(released); }, kept);
}

}  // namespace wireup::pmi

// libpmi.so.0: the functions that turn command lines into pairs. They involve no server.

#include <cstdlib>
#include <cstring>
#include <optional>

#include "pmi2/client/pmi1_library.h"

namespace wireup::pmi::client {
namespace {

using Part = std::optional<std::string_view>;

void FreePairs(KeyValue* pairs, int count) {
  for (int i = 0; i < count; ++i) {
    std::free(pairs[i].key);
    std::free(pairs[i].value);
  }
  std::free(pairs);
}

// An array that the caller will free with PMI_Free_keyvals.
class PairList {
 public:
  explicit PairList(int capacity)
      : pairs_(static_cast<KeyValue*>(std::calloc(capacity, sizeof(KeyValue)))),
        ok_(pairs_ != nullptr) {}
  PairList(const PairList&) = delete;
  PairList& operator=(const PairList&) = delete;
  ~PairList() { FreePairs(pairs_, count_); }

  void Add(Part key, Part value) {
    if (ok_) pairs_[count_++] = {Copy(key), Copy(value)};
  }

  int HandOver(KeyValue** pairs, int* count) {
    if (!ok_) return kFail;
    *pairs = count_ > 0 ? std::exchange(pairs_, nullptr) : nullptr;
    *count = std::exchange(count_, 0);
    return kSuccess;
  }

 private:
  char* Copy(Part part) {
    if (!part) return nullptr;
    char* copy = strndup(part->begin(), part->size());
    ok_ &= copy != nullptr;
    return copy;
  }

  KeyValue* pairs_;
  int count_ = 0;
  bool ok_;
};

}  // namespace

extern "C" {

// Takes the leading words of the form PMI_NAME=VALUE.
int PMI_Parse_option(int word_count, char** words, int* taken, KeyValue** pairs, int* count) {
  if (word_count <= 0 || words == nullptr || taken == nullptr || pairs == nullptr ||
      count == nullptr) {
    return kInvalidArgument;
  }
  PairList list(word_count);
  for (*taken = 0; *taken < word_count; ++*taken) {
    std::string_view word = View(words[*taken]);
    std::string_view name = word;
    if (!ConsumePrefix(name, "PMI_") || name.find('=') == std::string_view::npos) break;
    const std::string_view key = Cut(word, '=');
    list.Add(key, word);
  }
  return list.HandOver(pairs, count);
}

// Reads [PROGRAM] [-OPTION [VALUE]]... The program has a null key, and a lone option a null value.
// Slurm declares `words` as a pointer to an array, which has the address of its first element.
int PMI_Args_to_keyval(int* word_count, char** words, KeyValue** pairs, int* count) {
  if (word_count == nullptr || *word_count <= 0 || words == nullptr || pairs == nullptr ||
      count == nullptr) {
    return kInvalidArgument;
  }
  PairList list(*word_count);
  int next = 0;
  const auto take = [&](bool option) -> Part {
    if (next == *word_count || View(words[next]).starts_with('-') != option) return std::nullopt;
    return View(words[next++]);
  };
  if (const Part program = take(/*option=*/false)) list.Add(std::nullopt, program);
  while (const Part option = take(/*option=*/true)) list.Add(option, take(/*option=*/false));
  return next == *word_count ? list.HandOver(pairs, count) : kInvalidArgument;
}

int PMI_Free_keyvals(KeyValue* pairs, int count) {
  if (count < 0 || (pairs == nullptr && count > 0)) return kInvalidArgument;
  FreePairs(pairs, count);
  return kSuccess;
}

// The library has no options to describe.
int PMI_Get_options(char* text, int* capacity) {
  if (text == nullptr || capacity == nullptr) return kInvalidArgument;
  if (CopyOut("", text, *capacity)) return kSuccess;
  *capacity = 1;
  return kNoMemory;
}

}  // extern "C"

}  // namespace wireup::pmi::client

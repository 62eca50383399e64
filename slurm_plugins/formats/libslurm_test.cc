// Compares common/'s packing and hostlists with the installed libslurm, on seeded random inputs.

#include <cstdlib>
#include <random>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/hostlist.h"
#include "common/pack.h"
#include "testing/status_matchers.h"

// What every supported release exports. Its headers give these other types from one to the next.
extern "C" {
struct SlurmBuffer {
  uint32_t magic;
  char* head;
  uint32_t size;
  uint32_t processed;
};
SlurmBuffer* slurm_init_buf(uint32_t size);
void slurm_free_buf(SlurmBuffer*);
void slurm_pack8(uint8_t, SlurmBuffer*);
void slurm_pack16(uint16_t, SlurmBuffer*);
void slurm_pack32(uint32_t, SlurmBuffer*);
void slurm_pack64(uint64_t, SlurmBuffer*);
void slurm_pack_time(time_t, SlurmBuffer*);
void slurm_packdouble(double, SlurmBuffer*);
void slurm_packmem(const void*, uint32_t, SlurmBuffer*);
void slurm_pack16_array(const uint16_t*, uint32_t, SlurmBuffer*);
void slurm_pack32_array(const uint32_t*, uint32_t, SlurmBuffer*);
void slurm_packstr_array(const char* const*, uint32_t, SlurmBuffer*);

void* slurm_hostlist_create(const char*);
void slurm_hostlist_destroy(void*);
char* slurm_hostlist_shift(void*);
void slurm_hostlist_sort(void*);
void slurm_hostlist_uniq(void*);
ssize_t slurm_hostlist_ranged_string(void*, size_t, char*);
}

namespace wireup {
namespace {

class LibslurmTest : public testing::Test {
 protected:
  uint32_t Below(uint32_t limit) { return random_() % limit; }

  std::string Word() {
    std::string word(Below(6), ' ');
    for (char& c : word) c = static_cast<char>(1 + Below(255));
    return word;
  }

  std::string Bracket(int width) {
    std::vector<std::string> spans(1 + Below(3));
    for (std::string& span : spans) {
      const uint32_t low = Below(110);
      span = absl::StrFormat("%0*d", width, low);
      if (Below(2) == 0) absl::StrAppend(&span, "-", low + Below(12));
    }
    return absl::StrCat("[", absl::StrJoin(spans, ","), "]");
  }

  // Slurm's order is only defined when the numbers after one prefix are padded alike.
  std::string List(bool mixed_widths) {
    const char* const prefixes[] = {"n", "nid", "r2n", "r10n", "B", "gpu-"};
    std::string list;
    for (uint32_t items = 1 + Below(5); items > 0; --items) {
      const uint32_t prefix = Below(std::size(prefixes));
      const int width = static_cast<int>(mixed_widths ? Below(4) : prefix % 2 * 3);
      list += prefixes[prefix];
      const uint32_t shape = Below(8);
      if (shape == 0) absl::StrAppend(&list, Bracket(1), "x");
      if (shape < 5) list += Bracket(width);
      if (shape > 5) absl::StrAppendFormat(&list, "%0*d", width, Below(110));
      list += ", \t"[Below(3)];
    }
    return list;
  }

  std::mt19937_64 random_{20240607};
};

std::vector<std::string> SlurmsHosts(const std::string& list, void (*change)(void*) = nullptr) {
  void* hostlist = slurm_hostlist_create(list.c_str());
  if (change != nullptr) change(hostlist);
  std::vector<std::string> hosts;
  while (char* host = slurm_hostlist_shift(hostlist)) {
    hosts.emplace_back(host);
    std::free(host);
  }
  slurm_hostlist_destroy(hostlist);
  return hosts;
}

std::string SlurmsRanged(const std::vector<std::string>& hosts) {
  void* hostlist = slurm_hostlist_create(absl::StrJoin(hosts, ",").c_str());
  std::vector<char> text(1 << 16);
  slurm_hostlist_ranged_string(hostlist, text.size(), text.data());
  slurm_hostlist_destroy(hostlist);
  return text.data();
}

TEST_F(LibslurmTest, PacksTheSameBytesAndReadsThemBack) {
  for (int round = 0; round < 1000; ++round) {
    const uint64_t number = random_() >> Below(64);
    const double real = static_cast<double>(Below(1 << 30)) / 64 - 1000;
    const std::string mem = Word();
    const std::string text = Word();
    const std::vector<uint16_t> shorts(Below(4), static_cast<uint16_t>(random_()));
    const std::vector<uint32_t> longs(Below(4), static_cast<uint32_t>(random_()));
    const std::vector<std::optional<std::string>> strings = {text, std::nullopt};
    const char* const c_strings[] = {text.c_str(), nullptr};

    SlurmBuffer* buffer = slurm_init_buf(16);
    slurm_pack8(number, buffer);
    slurm_pack16(number, buffer);
    slurm_pack32(number, buffer);
    slurm_pack64(number, buffer);
    slurm_pack_time(static_cast<time_t>(number), buffer);
    slurm_packdouble(real, buffer);
    slurm_packmem(mem.data(), mem.size(), buffer);
    slurm_pack16_array(shorts.data(), shorts.size(), buffer);
    slurm_pack32_array(longs.data(), longs.size(), buffer);
    slurm_packstr_array(c_strings, 2, buffer);
    const std::string theirs(buffer->head, buffer->processed);
    slurm_free_buf(buffer);

    PackWriter writer;
    writer.U8(number);
    writer.U16(number);
    writer.U32(number);
    writer.U64(number);
    writer.Time(static_cast<int64_t>(number));
    writer.Double(real);
    writer.Mem(mem);
    writer.U16Array(shorts);
    writer.U32Array(longs);
    writer.StrArray(strings);
    ASSERT_EQ(writer.bytes(), theirs);

    PackReader reader(theirs);
    ASSERT_EQ(reader.U8(), static_cast<uint8_t>(number));
    ASSERT_EQ(reader.U16(), static_cast<uint16_t>(number));
    ASSERT_EQ(reader.U32(), static_cast<uint32_t>(number));
    ASSERT_EQ(reader.U64(), number);
    ASSERT_EQ(reader.Time(), static_cast<int64_t>(number));
    ASSERT_EQ(reader.Double(), real);
    ASSERT_EQ(reader.Mem(), mem);
    ASSERT_EQ(reader.U16Array(), shorts);
    ASSERT_EQ(reader.U32Array(), longs);
    ASSERT_EQ(reader.StrArray(), strings);
    ASSERT_OK(reader.Finish());
  }
}

TEST_F(LibslurmTest, ExpandsAndPrintsHostlistsAlike) {
  for (int round = 0; round < 500; ++round) {
    const std::string list = List(/*mixed_widths=*/true);
    ASSERT_OK_AND_ASSIGN(const std::vector<std::string> hosts, ExpandHostlist(list));
    ASSERT_EQ(hosts, SlurmsHosts(list)) << list;
    ASSERT_EQ(RangedHostlist(hosts), SlurmsRanged(hosts)) << list;
  }
}

TEST_F(LibslurmTest, SortsAndRemovesRepeatsAlike) {
  for (int round = 0; round < 300; ++round) {
    const std::string list = List(/*mixed_widths=*/false);
    ASSERT_OK_AND_ASSIGN(std::vector<std::string> hosts, ExpandHostlist(list));
    UniqHosts(hosts);
    ASSERT_EQ(hosts, SlurmsHosts(list, slurm_hostlist_uniq)) << list;
    std::shuffle(hosts.begin(), hosts.end(), random_);
    const std::string shuffled = absl::StrJoin(hosts, ",");
    SortHosts(hosts);
    ASSERT_EQ(hosts, SlurmsHosts(shuffled, slurm_hostlist_sort)) << shuffled;
  }
}

}  // namespace
}  // namespace wireup

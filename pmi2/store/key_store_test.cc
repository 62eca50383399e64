#include "pmi2/store/key_store.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <map>
#include <random>
#include <string>
#include <thread>

#include "testing/status_matchers.h"

namespace wireup::pmi {
namespace {

// The store as a task sees it.
class Reader {
 public:
  explicit Reader(const KeyStore& store) {
    struct stat info = {};
    fstat(store.shared_fd(), &info);
    size_ = info.st_size;
    base_ = mmap(nullptr, size_, PROT_READ, MAP_SHARED, store.shared_fd(), 0);
  }
  ~Reader() { munmap(base_, size_); }

  std::optional<std::string> Get(const std::string& key) const {
    char value[1024];
    const ptrdiff_t size = StoreView(base_, size_).Get(key.data(), key.size(), value, sizeof value);
    if (size < 0) return std::nullopt;
    return std::string(value, size);
  }

  bool MakeWritable() const { return mprotect(base_, size_, PROT_READ | PROT_WRITE) == 0; }

 private:
  void* base_;
  size_t size_;
};

TEST(KeyStoreTest, AgreesWithAMapThroughGrowthAndReplacement) {
  ASSERT_OK_AND_ASSIGN(const auto store, KeyStore::Create(1 << 20));
  const Reader reader(*store);
  std::map<std::string, std::string> model;
  std::mt19937 random(1);
  for (int i = 0; i < 50000; ++i) {
    const std::string key = absl::StrCat("key-", random() % 3000);
    const std::string value(random() % 300, static_cast<char>(random()));
    ASSERT_OK(store->Put(key, value));
    model[key] = value;
  }
  EXPECT_EQ(store->key_count(), model.size());
  for (const auto& [key, value] : model) {
    EXPECT_EQ(store->Get(key), value);
    EXPECT_EQ(reader.Get(key), value);
  }
  EXPECT_EQ(store->Get("absent"), std::nullopt);
  EXPECT_EQ(reader.Get("absent"), std::nullopt);
}

TEST(KeyStoreTest, TakesAtMostOneAndAHalfTimesItsContentsPlus32BytesAKey) {
  for (const size_t value_size : {1, 256}) {
    ASSERT_OK_AND_ASSIGN(const auto store, KeyStore::Create(1 << 30));
    constexpr size_t kKeys = 98305;  // Just past a doubling of the slots: the worst case.
    size_t contents = 0;
    for (size_t round = 0; round < 3; ++round) {
      contents = 0;
      for (size_t i = 0; i < kKeys; ++i) {
        const std::string key = absl::StrCat("k", i);
        ASSERT_OK(store->Put(key, std::string(value_size + round, 'v')));
        contents += key.size() + value_size + round;
      }
    }
    struct stat info = {};
    ASSERT_EQ(fstat(store->shared_fd(), &info), 0);
    EXPECT_LE(info.st_blocks * 512, contents * 3 / 2 + 32 * kKeys);
    EXPECT_NEAR(store->footprint(), info.st_blocks * 512, 4 * 4096);
  }
}

TEST(KeyStoreTest, RefusesWhatDoesNotFitAndKeepsTheRest) {
  ASSERT_OK_AND_ASSIGN(const auto store, KeyStore::Create(128));
  ASSERT_OK(store->Put("a", std::string(100, 'a')));
  EXPECT_THAT(store->Put("b", std::string(100, 'b')), FailsWith("at most 128 bytes"));
  ASSERT_OK(store->Put("a", std::string(110, 'A')));
  ASSERT_OK(store->Put("b", ""));
  EXPECT_THAT(store->Put("c", ""), FailsWith("at most 2 keys"));
  EXPECT_EQ(store->Get("a"), std::string(110, 'A'));
  EXPECT_EQ(store->Get("b"), "");
}

TEST(KeyStoreTest, TasksCannotChangeIt) {
  ASSERT_OK_AND_ASSIGN(const auto store, KeyStore::Create(1 << 20));
  const std::string path = absl::StrCat("/proc/self/fd/", store->shared_fd());
  const UniqueFd fd(open(path.c_str(), O_RDWR));
  ASSERT_TRUE(fd.valid());
  EXPECT_EQ(write(fd.get(), "x", 1), -1);
  EXPECT_EQ(ftruncate(fd.get(), 0), -1);
  EXPECT_EQ(fallocate(fd.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 4096), -1);
  EXPECT_EQ(mmap(nullptr, 4096, PROT_WRITE, MAP_SHARED, fd.get(), 0), MAP_FAILED);
  EXPECT_FALSE(Reader(*store).MakeWritable());
}

TEST(KeyStoreTest, AReaderNeverSeesHalfAWrite) {
  ASSERT_OK_AND_ASSIGN(const auto store, KeyStore::Create(1 << 20));
  const Reader reader(*store);
  std::atomic<int> reads = 0;
  std::thread task([&] {
    while (reads < 20000) {
      const std::optional<std::string> value = reader.Get("key");
      if (!value) continue;
      EXPECT_EQ(*value, std::string(500 + value->front() % 2, value->front()));
      ++reads;
    }
  });
  for (int i = 0; reads < 20000; ++i) {
    const char letter = static_cast<char>('a' + i / 2 % 26);
    EXPECT_OK(store->Put("key", std::string(500 + letter % 2, letter)));
    if (i % 64 == 0) std::this_thread::yield();
  }
  task.join();
}

}  // namespace
}  // namespace wireup::pmi

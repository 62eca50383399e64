// The parts of the client libraries. testing/e2e/clients runs the whole against real servers.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "pmi2/client/channel.h"
#include "pmi2/client/clique.h"
#include "pmi2/client/local_store.h"
#include "pmi2/client/message.h"
#include "pmi2/client/shared_store.h"
#include "pmi2/store/key_store.h"
#include "pmi2/wire/process_mapping.h"
#include "testing/status_matchers.h"

namespace wireup::pmi::client {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

std::string Bytes(const Request& request, int tag = 0) {
  Text out;
  request.Serialize(tag, out);
  return std::string(out.view());
}

std::string Frame(const std::string& body) {
  return (std::to_string(body.size()) + "      ").substr(0, 6) + body;
}

TEST(RequestTest, WritesEachSyntax) {
  EXPECT_EQ(Bytes(Request::Frame("kvs-put").Add("key", "k").Add("value", ";a;"), 7),
            Frame("cmd=kvs-put;key=k;value=;;a;;;thrid=7;"));
  EXPECT_EQ(Bytes(Request::Line("put", "").Add("key", "a b").AddWithSpaces("value", "c d\n")),
            "cmd=put key=a\037b value=c d\036\n");
  Request spawn = Request::SpawnBlock();
  spawn.AddListed("arg", 1, "a b").StartNextBlock();
  EXPECT_EQ(Bytes(spawn.Add("nprocs", 2)),
            "mcmd=spawn\narg1=a b\nendcmd\nmcmd=spawn\nnprocs=2\nendcmd\n");
}

TEST(RequestTest, RefusesWhatWouldNotArriveWhole) {
  EXPECT_FALSE(Request::SpawnBlock().Add("arg1", "a\nendcmd").ok());
  EXPECT_FALSE(Request::Line("put", "").Add("value", "\037").ok());
  EXPECT_FALSE(Request::Frame("spawn").Add("argv0", std::string(kMaxMessageBytes, 'x')).ok());
}

TEST(ReplyTest, ReadsFramesPaddedOnEitherSide) {
  Reply reply;
  for (const std::string length : {"30    ", "    30"}) {
    ASSERT_EQ(reply.Parse(Syntax::kFrame, length + "cmd=x;rc=0;e=;value=;;a=b ;;;;;"),
              Reply::kMalformed);
    ASSERT_EQ(reply.Parse(Syntax::kFrame, length + "cmd=x;rc=0;e=;value=;;a=b c;;;next"), 36);
    EXPECT_EQ(reply.Find("e"), "");
    EXPECT_EQ(reply.Find("value"), ";a=b c;");
  }
}

TEST(ReplyTest, KnowsEachServersWayToFail) {
  Reply reply;
  for (const auto& [line, ok] : std::map<std::string, bool>{{"cmd=x\n", true},
                                                            {"cmd=x info=ok\n", true},
                                                            {"cmd=x info=fail\n", false},
                                                            {"cmd=x rc=-1\n", false},
                                                            {"cmd=x rc=none\n", false},
                                                            {"cmd=x value=a rc=1\n", true}}) {
    ASSERT_GT(reply.Parse(Syntax::kLine, line), 0);
    EXPECT_EQ(reply.ok(), ok) << line;
  }
}

TEST(ReplyTest, RefusesJunkAtOnce) {
  Reply reply;
  for (const char* input : {"-1    ", "text  ", "999999", "4     abc;"}) {
    EXPECT_EQ(reply.Parse(Syntax::kFrame, input), Reply::kMalformed) << input;
  }
  EXPECT_EQ(reply.Parse(Syntax::kLine, "HT"), Reply::kMalformed);
  EXPECT_EQ(reply.Parse(Syntax::kLine, "cmd=" + std::string(kMaxMessageBytes, 'x')),
            Reply::kMalformed);
}

TEST(CliqueTest, InvertsTheAgentsMappingOfAnyLayout) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const size_t period = 1 + random() % 12;
    std::vector<int> node_of_rank(1 + random() % 200);
    for (size_t rank = 0; rank < node_of_rank.size(); ++rank) {
      node_of_rank[rank] = rank < period ? random() % 5 : node_of_rank[rank - period];
    }
    const std::string mapping = ProcessMapping(node_of_rank, 200).value();
    const int size = static_cast<int>(node_of_rank.size());
    const int rank = static_cast<int>(random() % size);
    std::vector<int> expected;
    for (int peer = 0; peer < size; ++peer) {
      if (node_of_rank[peer] == node_of_rank[rank]) expected.push_back(peer);
    }
    std::vector<int> ranks(size);
    ranks.resize(CliqueFromMapping(mapping, rank, size, ranks).value_or(0));
    ASSERT_EQ(ranks, expected) << mapping << " at rank " << rank;
  }
}

TEST(CliqueTest, RefusesWhatDoesNotPlaceTheRank) {
  for (const char* mapping :
       {"", "(vector)", "(vector,(0,0,1))", "(vector,(0,2))", "(vector,(0,2,1"}) {
    EXPECT_EQ(CliqueFromMapping(mapping, 0, 2, {}), std::nullopt) << mapping;
  }
  EXPECT_EQ(CliqueFromList("1,3", 3, {}), 2);
  EXPECT_EQ(CliqueFromList("1,3", 2, {}), std::nullopt);
}

template <typename Store>
std::vector<std::string> Keys(const Store& store) {
  std::vector<std::string> keys;
  uint64_t position = 0;
  while (const auto key = store.NextKey(position)) keys.emplace_back(*key);
  return keys;
}

TEST(LocalStoreTest, ForgetsOnlyTheOlderPuts) {
  LocalStore store;
  for (int i = 0; i < 3000; ++i) ASSERT_TRUE(store.Put(std::to_string(i), "old"));
  EXPECT_EQ(Keys(store).size(), 3000);
  const uint64_t older = store.put_count();
  store.Put("7", "new");
  store.ForgetFirst(older);
  EXPECT_THAT(Keys(store), ElementsAre("7"));
  EXPECT_EQ(store.Get("7"), "new");
}

TEST(SharedStoreTest, SeesWhatTheAgentWritesLaterAndCannotWrite) {
  ASSERT_OK_AND_ASSIGN(auto agent, KeyStore::Create(1 << 20));
  const std::span<const char> memory = MapStore(agent->shared_fd());
  const SharedStore store(memory);
  ASSERT_OK(agent->Put("a", "four"));
  ASSERT_OK(agent->Put("b", ""));
  char value[5];
  EXPECT_EQ(store.Get("a", value, 5), 4);
  EXPECT_STREQ(value, "four");
  EXPECT_EQ(store.Get("a", value, 4), std::nullopt);
  EXPECT_EQ(store.Get("c", value, 5), std::nullopt);
  EXPECT_THAT(Keys(store), UnorderedElementsAre("a", "b"));
  EXPECT_NE(mprotect(const_cast<char*>(memory.data()), 1, PROT_READ | PROT_WRITE), 0);
}

TEST(SharedStoreTest, DeclinesAFileThatMayShrinkOrHasAnotherLayout) {
  for (const bool sealed : {false, true}) {
    const UniqueFd fd(memfd_create("store", MFD_ALLOW_SEALING));
    const uint32_t header[4] = {sealed ? kStoreMagic + 1 : kStoreMagic};
    ASSERT_EQ(write(fd.get(), header, sizeof header), sizeof header);
    ASSERT_EQ(fcntl(fd.get(), F_ADD_SEALS, sealed ? F_SEAL_SHRINK : 0), 0);
    EXPECT_TRUE(MapStore(fd.get()).empty());
  }
}

// The test plays the server, on a thread of its own.
class ChannelTest : public ::testing::Test {
 protected:
  ChannelTest() {
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    task_.reset(ends[0]);
    server_.reset(ends[1]);
    fcntl(task_.get(), F_SETFL, O_NONBLOCK);
    channel_.Open(task_.get());
  }

  // A request has the form of a reply. Its name is empty once the task has hung up.
  Reply NextRequest() {
    Reply request;
    std::string bytes;
    char byte = 0;
    while (request.Parse(Syntax::kFrame, bytes) == Reply::kIncomplete &&
           read(server_.get(), &byte, 1) == 1) {
      bytes += byte;
    }
    return request;
  }

  void Answer(const Reply& request, const std::string& fields = "rc=0;") {
    std::string body = "cmd=" + std::string(request.name()) + "-response;" + fields;
    if (const auto tag = request.Find("thrid")) body += "thrid=" + std::string(*tag) + ";";
    for (const char byte : Frame(body)) ASSERT_EQ(write(server_.get(), &byte, 1), 1);
  }

  void Echo(const Reply& request) {
    Answer(request, "rc=0;value=" + std::string(request.Find("key").value_or("")) + ";");
  }

  std::vector<std::jthread> StartCallers(int threads, int calls) {
    std::vector<std::jthread> callers;
    for (int thread = 0; thread < threads; ++thread) {
      callers.emplace_back([this, thread, calls] {
        for (int call = thread * calls; call < (thread + 1) * calls; ++call) {
          Reply reply;
          EXPECT_TRUE(channel_.Call(Request::Frame("kvs-get").Add("key", call), reply));
          EXPECT_EQ(reply.Number("value"), call);
        }
      });
    }
    return callers;
  }

  UniqueFd task_;
  UniqueFd server_;
  Channel channel_;
};

TEST_F(ChannelTest, ThreadsTakeTurnsWithAnotherServer) {
  EXPECT_FALSE(channel_.Hold(Request::Frame("kvs-put")));
  const auto callers = StartCallers(4, 25);
  for (int i = 0; i < 100; ++i) {
    const Reply request = NextRequest();
    char byte = 0;
    EXPECT_EQ(recv(server_.get(), &byte, 1, MSG_DONTWAIT | MSG_PEEK), -1);
    EXPECT_EQ(request.Find("thrid"), std::nullopt);
    Echo(request);
  }
}

TEST_F(ChannelTest, EachThreadGetsItsOwnReplyInAnyOrder) {
  channel_.set_server_is_wireup(true);
  const auto callers = StartCallers(4, 25);
  for (int round = 0; round < 25; ++round) {
    const Reply requests[] = {NextRequest(), NextRequest(), NextRequest(), NextRequest()};
    for (const int index : {2, 0, 3, 1}) Echo(requests[index]);
  }
}

TEST_F(ChannelTest, HeldPutsGoWithTheNextCallAndARefusalIsKept) {
  channel_.set_server_is_wireup(true);
  int held = 0;
  while (channel_.Hold(Request::Frame("kvs-put").Add("value", std::string(1000, 'x')))) ++held;
  EXPECT_EQ(held, 32);
  const std::jthread server([&] {
    for (int i = 0; i <= held; ++i) Answer(NextRequest(), i == 3 ? "rc=2;errmsg=full;" : "rc=0;");
  });
  ::testing::internal::CaptureStderr();
  Reply reply;
  EXPECT_TRUE(channel_.Call(Request::Frame("kvs-fence"), reply) && reply.ok());
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "wireup: a put failed: full\n");
  EXPECT_TRUE(channel_.TakeRefusal());
  EXPECT_FALSE(channel_.TakeRefusal());
}

TEST_F(ChannelTest, AnAbortPassesAThreadThatWaits) {
  const auto callers = StartCallers(1, 1);
  const Reply waiting = NextRequest();
  channel_.Send(Request::Frame("abort"));
  EXPECT_EQ(NextRequest().name(), "abort");
  Echo(waiting);
}

TEST_F(ChannelTest, LosingTheServerFailsEveryThreadWithOneMessage) {
  channel_.set_server_is_wireup(true);
  const auto call = [this] {
    Reply reply;
    EXPECT_FALSE(channel_.Call(Request::Frame("kvs-fence"), reply));
  };
  ::testing::internal::CaptureStderr();
  {
    const std::jthread callers[] = {std::jthread(call), std::jthread(call), std::jthread(call)};
    for (size_t i = 0; i < std::size(callers); ++i) NextRequest();
    server_.reset();
  }
  call();
  EXPECT_EQ(::testing::internal::GetCapturedStderr(),
            "wireup: lost the PMI server: it closed the connection\n");
}

TEST_F(ChannelTest, DoesNotTakeTheReplyToAnotherRequest) {
  const std::string stray = Frame("cmd=kvs-put-response;rc=0;");
  ASSERT_GT(write(server_.get(), stray.data(), stray.size()), 0);
  ::testing::internal::CaptureStderr();
  Reply reply;
  EXPECT_FALSE(channel_.Call(Request::Frame("kvs-fence"), reply));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("answered another request"));
}

}  // namespace
}  // namespace wireup::pmi::client

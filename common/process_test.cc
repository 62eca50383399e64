#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/proc.h"
#include "common/spawn.h"
#include "common/unique_fd.h"
#include "testing/status_matchers.h"

namespace wireup {
namespace {

using ::testing::Contains;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::SizeIs;

TEST(SpawnTest, GivesTheOutputOrElseTheErrors) {
  EXPECT_EQ(OutputOf({"sh", {"sh", "-c", "echo $A; echo no >&2"}, {"A=a b"}}).value(), "a b\n");
  EXPECT_EQ(OutputOf({"sh", {"sh", "-c", "echo a; echo no >&2; exit 1"}}).status().message(), "no");
  EXPECT_THAT(OutputOf({"/absent", {"absent"}}).status().message(),
              HasSubstr("cannot run /absent"));
}

TEST(ProcTest, DescribesThisProcess) {
  EXPECT_THAT(ListProcesses().value(), Contains(getpid()));
  EXPECT_THAT(ProgramOf(getpid()), EndsWith("process_test"));
  EXPECT_EQ(LeadingNumber(EntryOf(ReadProcFile(getpid(), "status"), "PPid:")), getppid());
  EXPECT_EQ(ReadProcFile(0, "status"), "");
  EXPECT_EQ(LeadingNumber("4294967297"), 0);
}

TEST(ProcTest, TellsAPortsListenerFromItsCaller) {
  const UniqueFd listener(socket(AF_INET, SOCK_STREAM, 0));
  UniqueFd caller(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* address = reinterpret_cast<sockaddr*>(&loopback);
  socklen_t size = sizeof loopback;
  ASSERT_TRUE(bind(listener.get(), address, size) == 0 && listen(listener.get(), 1) == 0 &&
              getsockname(listener.get(), address, &size) == 0 &&
              connect(caller.get(), address, size) == 0);
  const PortSockets sockets = SocketsAtPort(getpid(), ntohs(loopback.sin_port));
  EXPECT_THAT(sockets.callers, SizeIs(1));
  EXPECT_TRUE(HoldsAny(getpid(), sockets.callers));
  caller.reset();
  EXPECT_FALSE(HoldsAny(getpid(), sockets.callers));
  EXPECT_TRUE(HoldsAny(getpid(), sockets.listeners));
}

}  // namespace
}  // namespace wireup

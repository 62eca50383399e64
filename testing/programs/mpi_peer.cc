// A server or a client that meets its peers through a published port. See kUsage.

#include <mpi.h>

#include <csignal>
#include <cstdio>
#include <string>
#include <string_view>

#include "testing/programs/mpi_support.h"

namespace wireup::programs {
namespace {

constexpr char kUsage[] = R"(usage: mpi_peer ACTION...
  publish     opens a port, publishes it and prints "port PORT"
  lookup      finds that port
  port=PORT   uses this one
  accept, connect, disconnect
  exchange    prints the sum of the other side's ranks, and 100 for each
  wait        prints "waiting", and waits for a message that never comes
  read        prints "reading", and waits for a line of input
  die         the last rank dies of SIGKILL
)";

constexpr char kService[] = "wireup-peer";

class Peer {
 public:
  bool Do(std::string_view action) {
    if (action == "publish") {
      if (rank_ == 0) Publish();
    } else if (action == "lookup") {
      if (rank_ == 0) MPI_Lookup_name(kService, MPI_INFO_NULL, port_);
    } else if (action.starts_with("port=")) {
      action.substr(5).copy(port_, sizeof port_ - 1);
    } else if (action == "accept") {
      MPI_Comm_accept(port_, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others_);
    } else if (action == "connect") {
      MPI_Comm_connect(port_, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others_);
    } else if (action == "disconnect") {
      MPI_Comm_disconnect(&others_);
    } else if (action == "exchange") {
      Exchange();
    } else if (action == "wait") {
      Say("waiting");
      MPI_Recv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 1, others_, MPI_STATUS_IGNORE);
    } else if (action == "read") {
      Say("reading");
      if (rank_ == 0) std::getchar();
      MPI_Barrier(MPI_COMM_WORLD);
    } else if (action == "die") {
      if (rank_ == SizeOf(MPI_COMM_WORLD) - 1) std::raise(SIGKILL);
    } else {
      return false;
    }
    return true;
  }

 private:
  void Say(const std::string& line) const {
    if (rank_ == 0) std::printf("%s\n", line.c_str());
    std::fflush(stdout);
  }

  void Publish() {
    MPI_Open_port(MPI_INFO_NULL, port_);
    MPI_Publish_name(kService, MPI_INFO_NULL, port_);
    Say(std::string("port ") + port_);
  }

  void Exchange() {
    const int own = 100 + rank_;
    int sum = 0;
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, others_);
    Say("got " + std::to_string(sum));
  }

  const int rank_ = RankIn(MPI_COMM_WORLD);
  char port_[MPI_MAX_PORT_NAME] = {};
  MPI_Comm others_ = MPI_COMM_NULL;
};

}  // namespace
}  // namespace wireup::programs

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  wireup::programs::Peer peer;
  for (int i = 1; i < argc; ++i) {
    if (peer.Do(argv[i])) continue;
    std::fputs(wireup::programs::kUsage, stderr);
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  wireup::programs::LetTransportSettle();
  MPI_Finalize();
  return 0;
}

// A careless job.
//
//   litter drop MIB   leaves one of each kind of object, and a detached "litter daemon". The
//                     segment and the file in /tmp each hold MIB mebibytes.
//   litter files N    leaves N empty files in /tmp.
//   litter list       prints the kinds that it can see.

#include <fcntl.h>
#include <mqueue.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

namespace {

constexpr key_t kKey = 0x57495245;
constexpr char kName[] = "/litter";
constexpr char kFile[] = "/tmp/litter";
constexpr int kMode = 0644;

void Check(bool ok, const char* what) {
  if (ok) return;
  std::perror(what);
  std::exit(EXIT_FAILURE);
}

void Drop(size_t bytes) {
  constexpr int kNewKey = IPC_CREAT | IPC_EXCL | kMode;
  constexpr int kNewFile = O_RDWR | O_CREAT | O_EXCL;
  const int segment = shmget(kKey, bytes, kNewKey);
  Check(segment >= 0, "shmget");
  std::memset(shmat(segment, nullptr, 0), 1, bytes);
  Check(semget(kKey, 1, kNewKey) >= 0, "semget");
  Check(msgget(kKey, kNewKey) >= 0, "msgget");
  Check(mq_open(kName, kNewFile, kMode, nullptr) >= 0, "mq_open");
  Check(shm_open(kName, kNewFile, kMode) >= 0, "shm_open");
  Check(fallocate(open(kFile, kNewFile, kMode), 0, 0, static_cast<off_t>(bytes)) == 0, kFile);

  // The pipe closes once the daemon has its name.
  int started[2];
  Check(pipe2(started, O_CLOEXEC) == 0, "pipe");
  if (fork() == 0) {
    Check(daemon(/*nochdir=*/0, /*noclose=*/0) == 0, "daemon");
    execl("/bin/sleep", "litter daemon", "600", nullptr);
    _exit(EXIT_FAILURE);
  }
  close(started[1]);
  char byte = 0;
  Check(read(started[0], &byte, 1) == 0, "read");
}

void MakeFiles(size_t count) {
  for (size_t index = 0; index < count; ++index) {
    Check(mknod((kFile + std::to_string(index)).c_str(), S_IFREG | kMode, 0) == 0, kFile);
  }
}

void List() {
  std::string seen;
  if (shmget(kKey, 0, 0) >= 0) seen += " shm";
  if (semget(kKey, 0, 0) >= 0) seen += " sem";
  if (msgget(kKey, 0) >= 0) seen += " msg";
  if (mq_open(kName, O_RDONLY) >= 0) seen += " mqueue";
  for (const char* directory : {"/dev/mqueue", "/dev/shm", "/tmp"}) {
    if (access((std::string(directory) + kName).c_str(), F_OK) != 0) continue;
    seen.append(" ").append(directory);
  }
  std::printf("sees:%s\n", seen.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 3 && std::strcmp(argv[1], "drop") == 0) {
    Drop(std::strtoul(argv[2], nullptr, 10) << 20);
  } else if (argc == 3 && std::strcmp(argv[1], "files") == 0) {
    MakeFiles(std::strtoul(argv[2], nullptr, 10));
  } else if (argc == 2 && std::strcmp(argv[1], "list") == 0) {
    List();
  } else {
    std::fputs("usage: litter drop MIB | litter files N | litter list\n", stderr);
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}

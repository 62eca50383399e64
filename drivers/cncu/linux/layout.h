// The fixed paths inside a job's mount namespace. The PAM module relies on them too, and so may a
// later release that meets a running job.

#ifndef WIREUP_DRIVERS_CNCU_LINUX_LAYOUT_H_
#define WIREUP_DRIVERS_CNCU_LINUX_LAYOUT_H_

namespace wireup::cncu {

// Empty on the node. In a job, the tmpfs that holds all its memory; only root may enter.
inline constexpr char kJobRoot[] = "/run/wireup/job";

// The job's IPC namespace. It is mounted nowhere else, so this also marks the job's mount
// namespace and every copy of it.
inline constexpr char kJobIpcNamespace[] = "/run/wireup/job/ipc";

// Below kJobRoot: the directories that are backed by memory, and the message queues. The first name
// is also that of a directory in its storage on disk.
inline constexpr char kFilesName[] = "files";
inline constexpr char kQueuesName[] = "queues";

inline constexpr char kQueueDirectory[] = "/dev/mqueue";

}  // namespace wireup::cncu

#endif  // WIREUP_DRIVERS_CNCU_LINUX_LAYOUT_H_

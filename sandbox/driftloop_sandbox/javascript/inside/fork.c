// Makes a started Node.js a warm parent, as inside/forking.py does for Python.
//
// Loading this addon serves the host, and returns only in a confined child, whose socket then has
// the number that the parent's had. A child has none of Node's threads, and V8 is told to use none.

#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

// Node.js exports these, so its headers are not needed.
void *uv_default_loop(void);
int uv_loop_fork(void *loop);

enum { OPEN_FILES = 64, CREATE_RULESET = 444, RESTRICT_SELF = 446, FORBIDDEN_CALL = 8 };

// These two are laid out as in wire.py.
struct __attribute__((packed)) message {
  char kind;
  int32_t number;
};
struct __attribute__((packed)) reply {
  uint8_t kind;
  float cpu_seconds;
  uint32_t body_size;
  uint16_t printed_size;
  char body[16];
};

static int host;
static struct sock_fprog filter;
static ino_t inherited[OPEN_FILES];

static void require(int holds) {
  if (!holds) _exit(1);
}

static ino_t inode_of(int descriptor) {
  struct stat status;
  return fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

static void read_filter(const char *hex) {
  size_t size = strlen(hex) / 2;
  unsigned char *bytes = malloc(size + 1);
  require(bytes != NULL);
  for (size_t at = 0; at < size; at++) sscanf(hex + 2 * at, "%2hhx", bytes + at);
  filter = (struct sock_fprog){size / sizeof(struct sock_filter), (struct sock_filter *)bytes};
}

static void report_forbidden_call(int signal, siginfo_t *info, void *context) {
  struct reply reply = {.kind = FORBIDDEN_CALL};
  reply.body_size = snprintf(reply.body, sizeof reply.body, "%d", info->si_syscall);
  require(write(host, &reply, sizeof reply - sizeof reply.body + reply.body_size) > 0);
  _exit(1);
}

// The pipes and queues of Node's event loops would otherwise join each child to all the others.
static void replace_inherited_descriptors(void) {
  int inert = eventfd(0, EFD_NONBLOCK);
  for (int each = 3; each < OPEN_FILES; each++)
    if (inherited[each] && each != host && inode_of(each) == inherited[each])
      require(dup2(inert, each) == each);
  close(inert);
  require(uv_loop_fork(uv_default_loop()) == 0);
}

// In a Landlock domain of its own, not even root can open a sibling's files in /proc.
static void part_from_siblings(void) {
  uint64_t execute = 1;
  int ruleset = syscall(CREATE_RULESET, &execute, sizeof execute, 0);
  if (ruleset < 0) return;  // the self-test finds out if there is no Landlock
  require(syscall(RESTRICT_SELF, ruleset, 0) == 0);
  close(ruleset);
}

static void become_child(int host_end, int child_end) {
  require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
  int printed = memfd_create("printed", 0);
  require(fcntl(printed, F_SETFL, O_APPEND) == 0);  // JavaScript can truncate, and cannot seek
  require(dup2(printed, 1) == 1 && dup2(printed, 2) == 2 && dup2(child_end, host) == host);
  close(printed);
  close(host_end);
  close(child_end);
  replace_inherited_descriptors();
  part_from_siblings();
  struct sigaction action = {.sa_sigaction = report_forbidden_call, .sa_flags = SA_SIGINFO};
  require(sigaction(SIGSYS, &action, NULL) == 0);
  if (filter.len) require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

static void send_child(pid_t pid, int descriptor) {
  struct message forked = {'F', pid};
  struct iovec data = {&forked, sizeof forked};
  _Alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof descriptor)] = {0};
  struct msghdr message = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = room, .msg_controllen = sizeof room};
  struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_len = CMSG_LEN(sizeof descriptor);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  require(sendmsg(host, &message, 0) == sizeof forked);
}

static void end_child(pid_t pid) {
  int status;
  require(kill(pid, SIGKILL) == 0 && waitpid(pid, &status, 0) == pid);
  struct message ended = {'E', status};
  require(send(host, &ended, sizeof ended, 0) == sizeof ended);
}

void *napi_register_module_v1(void *environment, void *exports) {
  host = atoi(getenv("DRIFTLOOP_SOCKET"));
  read_filter(getenv("DRIFTLOOP_SECCOMP"));
  require(prctl(PR_SET_DUMPABLE, 0) == 0);
  for (int each = 3; each < OPEN_FILES; each++) inherited[each] = inode_of(each);

  struct message request;
  while (recv(host, &request, sizeof request, 0) == sizeof request) {
    if (request.kind == 'E') {
      end_child(request.number);
      continue;
    }
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pid_t pid = fork();
    require(pid >= 0);
    if (pid == 0) {
      become_child(ends[0], ends[1]);
      return exports;
    }
    send_child(pid, ends[0]);
    close(ends[0]);
    close(ends[1]);
  }
  _exit(0);
}

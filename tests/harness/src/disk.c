// Preloaded into a process, it holds each positioned write for as long as the file STALL_WHILE exists.
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
  const char *flag = getenv("STALL_WHILE");
  while (flag && access(flag, F_OK) == 0) usleep(10000);
  return syscall(SYS_pwrite64, file, bytes, count, offset);
}

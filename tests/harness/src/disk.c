// Preloaded into a process. It holds each positioned write for as long as the file STALL_WHILE exists,
// and lets no file grow for as long as FULL_WHILE does.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_set(const char *variable) {
  const char *flag = getenv(variable);
  return flag && access(flag, F_OK) == 0;
}

static int has_no_room(int file, size_t count, off64_t offset) {
  struct stat found;
  if (!is_set("FULL_WHILE") || fstat(file, &found) || !S_ISREG(found.st_mode)) return 0;
  if (offset < 0) offset = lseek(file, 0, SEEK_CUR);
  errno = ENOSPC;
  return offset + (off64_t)count > found.st_size;
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
  while (is_set("STALL_WHILE")) usleep(10000);
  return has_no_room(file, count, offset) ? -1 : syscall(SYS_pwrite64, file, bytes, count, offset);
}

ssize_t write(int file, const void *bytes, size_t count) {
  return has_no_room(file, count, -1) ? -1 : syscall(SYS_write, file, bytes, count);
}

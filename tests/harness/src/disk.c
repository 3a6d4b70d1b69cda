// Preloaded into a process, it brings faults on the files under the folder DISK_FOLDER.
// Each lasts for as long as a file exists, whose name is in STALL_WHILE, FULL_WHILE, READ_ONLY_WHILE or LOSSY_WHILE.
// With KILL_FROM, the process gets SIGKILL at the KILL_AT-th change, counted from the first to a path with that text.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_set(const char *variable) {
  const char *flag = getenv(variable);
  return flag && access(flag, F_OK) == 0;
}

static int is_on_disk(const char *path) {
  const char *folder = getenv("DISK_FOLDER");
  return folder && strncmp(path, folder, strlen(folder)) == 0;
}

static const char *path_of(int file, char path[PATH_MAX]) {
  char link[32];
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  ssize_t length = readlink(link, path, PATH_MAX - 1);
  path[length < 0 ? 0 : length] = 0;
  return path;
}

static int fail(int error) {
  errno = error;
  return -1;
}

// Comes before each change. It fails if the disk refuses.
static int change(const char *path, int needs_room) {
  static atomic_int changes;
  if (!is_on_disk(path)) return 0;
  const char *from = getenv("KILL_FROM");
  if (from && (changes || strstr(path, from)) && ++changes >= atoi(getenv("KILL_AT"))) kill(getpid(), SIGKILL);
  if (is_set("READ_ONLY_WHILE")) return fail(EROFS);
  return needs_room && is_set("FULL_WHILE") ? fail(ENOSPC) : 0;
}

static int change_bytes(int file, size_t count, off64_t offset) {
  char path[PATH_MAX];
  struct stat found;
  if (fstat(file, &found) || !S_ISREG(found.st_mode)) return 0;
  if (offset < 0) offset = lseek(file, 0, SEEK_CUR);
  return change(path_of(file, path), offset + (off64_t)count > found.st_size);
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
  while (is_set("STALL_WHILE")) usleep(10000);
  return change_bytes(file, count, offset) ? -1 : syscall(SYS_pwrite64, file, bytes, count, offset);
}

ssize_t write(int file, const void *bytes, size_t count) {
  return change_bytes(file, count, -1) ? -1 : syscall(SYS_write, file, bytes, count);
}

int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
  va_end(rest);
  return (flags & O_ACCMODE) != O_RDONLY && change(path, 0) ? -1 : syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int mkdir(const char *path, mode_t mode) {
  return access(path, F_OK) && change(path, 1) ? -1 : syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

int rename(const char *from, const char *to) {
  return change(from, 0) ? -1 : syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}

int unlinkat(int folder, const char *name, int flags) {
  char path[PATH_MAX];
  return change(folder == AT_FDCWD ? name : path_of(folder, path), 0) ? -1 : syscall(SYS_unlinkat, folder, name, flags);
}

int unlink(const char *path) { return unlinkat(AT_FDCWD, path, 0); }

int fsync(int file) {
  char path[PATH_MAX];
  return is_set("LOSSY_WHILE") && is_on_disk(path_of(file, path)) ? fail(EIO) : syscall(SYS_fsync, file);
}

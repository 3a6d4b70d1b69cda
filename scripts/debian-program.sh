#!/usr/bin/env bash
# Prints the path of a program. If PATH lacks it, Debian's package of that name is unpacked into DIR, and not installed.
#
#   debian-program.sh PROGRAM DIR
set -euo pipefail
program=${1:?give a program}
dir=$(realpath -m "${2:?give a folder}")
unpacked=$dir/$program/usr/bin/$program

if command -v "$program"; then
  exit
fi
if [[ ! -x $unpacked ]]; then
  command -v apt-get >/dev/null || { echo "debian-program: put $program on PATH; it can be fetched only on Debian" >&2; exit 1; }
  echo "fetching $program from Debian" >&2
  [[ $(id -u) != 0 ]] || apt-get -qq update >&2
  mkdir -p "$dir/$program"
  cd "$dir/$program"
  apt-get -qq -o "APT::Sandbox::User=$(id -un)" download "$program" >&2
  dpkg --extract ./*.deb .
  rm ./*.deb
fi
echo "$unpacked"

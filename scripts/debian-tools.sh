#!/usr/bin/env bash
# Unpacks tools from the packages of a newer Debian into DIR, on any Debian, and prints the variables that use them.
# The system's own packages are left alone.
#
#   eval "$(debian-tools.sh etcd DIR)"     etcd 3.5, which has watch progress requests
#   eval "$(debian-tools.sh go DIR)"       Go, with client-go 0.32 on GOPATH
#   eval "$(debian-tools.sh types DIR)"    the same with the newest Kubernetes API types, in a folder of its own
set -euo pipefail
SOURCES=/etc/apt/sources.list.d/debian.sources
tool=${1:?give etcd, go or types}
dir=$(realpath -m "${2:?give a folder}")
root=$dir/root/usr
suite=trixie go=1.24
[[ $tool != types ]] || suite=forky go=1.27

case $tool in
  etcd)
    packages=(etcd-server) archives='etcd-server_*.deb'
    variables="PATH=$(printf %q "$root/bin"):\$PATH"
    ;;
  go | types)
    packages=("golang-$go-go" golang-k8s-client-go-dev) archives='golang*.deb'
    variables="GOROOT=$(printf %q "$root/lib/go-$go") GOPATH=$(printf %q "$root/share/gocode")"
    variables+=" GO111MODULE=off GOTOOLCHAIN=local CGO_ENABLED=0 PATH=$(printf %q "$root/lib/go-$go/bin"):\$PATH"
    ;;
  *) echo "debian-tools: give etcd, go or types, not $tool" >&2; exit 2 ;;
esac

if [[ ! -e $dir/has-$tool ]]; then
  [[ -f $SOURCES ]] || { echo "debian-tools: $tool comes from Debian's packages, so run this on Debian 12 or later" >&2; exit 1; }
  echo "fetching ${packages[*]} from Debian $suite" >&2
  mkdir -p "$dir"/apt/{sources,lists/partial,archives/partial}
  touch "$dir/apt/status"
  sed -e '/^$/Q' -e "s/^Suites:.*/Suites: $suite/" "$SOURCES" >"$dir/apt/sources/debian.sources"
  settings=(Dir::Etc::sourcelist=/dev/null "Dir::Etc::sourceparts=$dir/apt/sources" "Dir::Cache=$dir/apt"
    "Dir::State::lists=$dir/apt/lists" "Dir::State::status=$dir/apt/status" "APT::Sandbox::User=$(id -un)")
  apt-get -qq "${settings[@]/#/-o}" update >&2
  apt-get -qq "${settings[@]/#/-o}" install --yes --download-only --no-install-recommends "${packages[@]}" >&2
  find "$dir/apt/archives" -name "$archives" -exec dpkg --extract {} "$dir/root" \;
  touch "$dir/has-$tool"
fi
echo "export $variables"

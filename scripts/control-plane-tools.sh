#!/usr/bin/env bash
# Finds or fetches etcd and the Kubernetes binaries, links them into DIR/bin, and prints that path.
#
#   control-plane-tools.sh DIR [RELEASE]
#
# Each comes from the first of: KUBEBUILDER_ASSETS, PATH, an earlier fetch, conda-forge, its makers' releases.
# With RELEASE, only the two Kubernetes servers of exactly that release are fetched.
set -euo pipefail
KUBERNETES=1.34.3
ETCD=3.6.5
PROGRAMS=(etcd kube-apiserver kube-controller-manager kubectl)
KUBERNETES_RELEASES=${KUBERNETES_RELEASES:-https://dl.k8s.io/release}
ETCD_RELEASES=${ETCD_RELEASES:-https://github.com/etcd-io/etcd/releases/download}

dir=${1:?give a folder}
search=${KUBEBUILDER_ASSETS:-}:$PATH
packages=("kubernetes-server=$KUBERNETES" "kubernetes-client=$KUBERNETES" etcd)
if [[ -n ${2:-} ]]; then
  KUBERNETES=$2 PROGRAMS=(kube-apiserver kube-controller-manager) search='' packages=("kubernetes-server=$2")
fi
mkdir -p "$dir/bin"
dir=$(cd "$dir" && pwd)

fail() {
  echo "control-plane-tools: $*" >&2
  exit 1
}

locate() {
  local folders folder
  IFS=: read -ra folders <<<"$search:$dir/conda/bin:$dir/downloads"
  for folder in "${folders[@]}"; do
    # DIR/bin is on PATH under `./dev exec`, and a link must not lead to itself.
    if [[ -n $folder && ! $folder -ef $dir/bin && -f $folder/$1 && -x $folder/$1 ]]; then
      echo "$(cd "$folder" && pwd)/$1"
      return
    fi
  done
  return 1
}

missing() {
  local program
  for program in "${PROGRAMS[@]}"; do
    locate "$program" >/dev/null || echo "$program"
  done
}

from_conda() {
  local conda
  conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  echo "fetching ${packages[*]} from conda-forge" >&2
  rm -rf "$dir/conda"
  "$conda" create --yes --quiet --prefix "$dir/conda" --override-channels --channel conda-forge \
    "${packages[@]}" >&2 || { rm -rf "$dir/conda"; return 1; }
}

# download URL SHA256 FILE
download() {
  echo "fetching $1" >&2
  curl --fail --silent --show-error --location --output "$3.partial" "$1" || fail "cannot download $1"
  if [[ $(sha256sum "$3.partial" | cut -d' ' -f1) != "$2" ]]; then
    rm "$3.partial"
    fail "$1 does not match its published checksum"
  fi
  mv "$3.partial" "$3"
}

from_releases() {
  local arch url sum name=$1 to=$dir/downloads
  [[ $(uname -s) == Linux ]] || fail "Kubernetes releases its servers for Linux only; put $name on PATH or in KUBEBUILDER_ASSETS"
  case $(uname -m) in
    x86_64) arch=amd64 ;;
    aarch64) arch=arm64 ;;
    *) arch=$(uname -m) ;;
  esac
  mkdir -p "$to"
  if [[ $name == etcd ]]; then
    name=etcd-v$ETCD-linux-$arch
    url=$ETCD_RELEASES/v$ETCD
    sum=$(curl --fail --silent --show-error --location "$url/SHA256SUMS" | grep " $name.tar.gz$") || fail "cannot download $url/SHA256SUMS"
    download "$url/$name.tar.gz" "${sum%% *}" "$to/etcd.tar.gz"
    tar --extract --gzip --no-same-owner --strip-components 1 --directory "$to" --file "$to/etcd.tar.gz" "$name/etcd"
    rm "$to/etcd.tar.gz"
  else
    url=$KUBERNETES_RELEASES/v$KUBERNETES/bin/linux/$arch/$name
    sum=$(curl --fail --silent --show-error --location "$url.sha256") || fail "cannot download $url.sha256"
    download "$url" "${sum%% *}" "$to/$name"
    chmod +x "$to/$name"
  fi
}

[[ -z $(missing) ]] || from_conda || true
for program in $(missing); do
  from_releases "$program"
done
for program in "${PROGRAMS[@]}"; do
  ln -sf "$(locate "$program")" "$dir/bin/$program"
done
echo "$dir/bin"

#!/usr/bin/env bash
# Makes the image of deploy/Dockerfile as an OCI archive, with umoci and no daemon.
#
#   image.sh [--binary FILE] [ARCHIVE]
#
# Without --binary it makes a release build. The archive is warmlog-image.tar in cargo's target folder unless it is named.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

fail() {
  echo "image: $*" >&2
  exit 2
}

binary='' archive=''
while (($#)); do
  if [[ $1 == --binary && -n ${2:-} ]]; then
    binary=$(realpath -m "$2")
    shift
  elif [[ $1 != -* && -z $archive ]]; then
    archive=$(realpath -m "$1")
  else
    fail "the arguments are [--binary FILE] [ARCHIVE]"
  fi
  shift
done

cd "$root"
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
archive=${archive:-$target/warmlog-image.tar}
[[ ! -d $archive ]] || fail "$archive is a folder; name the archive to write"
umoci=$(scripts/debian-program.sh umoci .tools)
if [[ -z $binary ]]; then
  command -v cargo >/dev/null || fail "install Rust first, or give --binary FILE"
  cargo build --locked --release --bin warmlog
  binary=$target/release/warmlog
fi
# The libraries and the architecture are this machine's, so the binary must run here.
version=$("$binary" --version) || fail "$binary does not run on this machine"
[[ $version == "warmlog "* ]] || fail "$binary is not warmlog"
version=${version#warmlog }

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
deploy/image-root.sh "$binary" "$work/root"
# With no owners or times of this machine, the same files give the same digest.
pack() { tar --create --sort=name --owner=0 --group=0 --numeric-owner --mtime=@0 "$@"; }
epoch=1970-01-01T00:00:00Z
pack --file "$work/layer.tar" --directory "$work/root" .

image=$work/layout:$version
"$umoci" init --layout "$work/layout"
"$umoci" new --image "$image"
"$umoci" raw add-layer --image "$image" --history.created "$epoch" --history.created_by deploy/image-root.sh "$work/layer.tar"
setting() { sed -n "s/^$1 //p" deploy/Dockerfile; }
"$umoci" config --image "$image" --no-history --created "$epoch" \
  --config.env "$(setting ENV)" --config.user "$(setting USER)" --config.entrypoint "$(setting ENTRYPOINT | tr -d '[]"')"
"$umoci" gc --layout "$work/layout"

mkdir -p "$(dirname "$archive")"
pack --file "$archive" --directory "$work/layout" --mode=a+rX oci-layout index.json blobs
echo "$archive"

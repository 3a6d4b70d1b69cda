#!/usr/bin/env bash
# Installs kopf, which the gateway's tests run as a client, and links it into DIR/bin.
#
#   client-tools.sh DIR
set -euo pipefail
KOPF=1.45.2

dir=${1:?give a folder}
mkdir -p "$dir/bin"
dir=$(cd "$dir" && pwd)
environment=$dir/kopf-$KOPF

if ! "$environment/bin/kopf" --version >/dev/null 2>&1; then
  echo "installing kopf $KOPF" >&2
  rm -rf "$environment"
  python3 -m venv "$environment" || { echo "client-tools: the tests need Python 3.10 or later, with venv" >&2; exit 1; }
  "$environment/bin/pip" install --quiet --disable-pip-version-check "kopf==$KOPF" >&2
fi
ln -sf "$environment/bin/kopf" "$dir/bin/kopf"

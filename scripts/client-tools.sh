#!/usr/bin/env bash
# Installs kopf and k9s, which the tests run as clients, and links them into DIR/bin.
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

if ! PATH=$dir/bin:$PATH command -v k9s >/dev/null; then
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    { echo "client-tools: the tests need k9s on PATH, or micromamba, mamba or conda to fetch it" >&2; exit 1; }
  echo "fetching k9s from conda-forge" >&2
  rm -rf "$dir/k9s"
  "$conda" create --yes --quiet --prefix "$dir/k9s" --override-channels --channel conda-forge k9s >&2
  ln -sf "$dir/k9s/bin/k9s" "$dir/bin/k9s"
fi

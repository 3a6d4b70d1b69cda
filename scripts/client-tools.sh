#!/usr/bin/env bash
# Installs the clients that the tests run, where they are missing: kopf, k9s, Chromium and promtool.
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

has() { PATH=$dir/bin:$PATH command -v "$1" >/dev/null; }
needs_apt() {
  [[ $(id -u) == 0 ]] && command -v apt-get >/dev/null ||
    { echo "client-tools: the tests need $1 on PATH; on Debian, install $2" >&2; exit 1; }
  echo "fetching $2 from Debian" >&2
  apt-get -qq update >&2
}

if ! has chromium || ! has chromedriver; then
  needs_apt "chromium and chromedriver" "chromium and chromium-driver"
  DEBIAN_FRONTEND=noninteractive apt-get -qq install --yes --no-install-recommends chromium chromium-driver fonts-dejavu-core >&2
fi

if ! has promtool; then
  needs_apt promtool prometheus
  # Unpacked and not installed, which would start a server.
  rm -rf "$dir/prometheus" && mkdir "$dir/prometheus"
  (cd "$dir/prometheus" && apt-get -qq -o APT::Sandbox::User=root download prometheus >&2 && dpkg --extract ./*.deb .)
  ln -sf "$dir/prometheus/usr/bin/promtool" "$dir/bin/promtool"
fi

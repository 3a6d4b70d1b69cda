#!/usr/bin/env bash
# Installs the programs that the tests run, where they are missing: kopf, k9s, Helm, traefik, kube-scheduler, the Node
# client, umoci, Chromium and promtool.
#
#   client-tools.sh DIR
set -euo pipefail
KOPF=1.45.2
NODE_CLIENT=1.3.0

dir=${1:?give a folder}
mkdir -p "$dir/bin"
dir=$(cd "$dir" && pwd -P)
environment=$dir/kopf-$KOPF

if ! "$environment/bin/kopf" --version >/dev/null 2>&1; then
  echo "installing kopf $KOPF" >&2
  rm -rf "$environment"
  python3 -m venv "$environment" || { echo "client-tools: the tests need Python 3.10 or later, with venv" >&2; exit 1; }
  "$environment/bin/pip" install --quiet --disable-pip-version-check "kopf==$KOPF" >&2
fi
ln -sf "$environment/bin/kopf" "$dir/bin/kopf"

has() { PATH=$dir/bin:$PATH command -v "$1" >/dev/null; }

# from_conda PROGRAM PACKAGE
from_conda() {
  local conda
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    { echo "client-tools: the tests need $2 on PATH, or micromamba, mamba or conda to fetch it" >&2; exit 1; }
  echo "fetching $2 from conda-forge" >&2
  rm -rf "${dir:?}/$1"
  "$conda" create --yes --quiet --prefix "$dir/$1" --override-channels --channel conda-forge "$2" >&2
  ln -sf "$dir/$1/bin/$1" "$dir/bin/$1"
}

has k9s || from_conda k9s k9s
has traefik || from_conda traefik traefik
[[ $(PATH=$dir/bin:$PATH helm version --short 2>/dev/null) == v4.* ]] || from_conda helm kubernetes-helm=4

# The control plane's package has it, if that came from conda-forge.
if [[ -x $dir/conda/bin/kube-scheduler ]]; then
  ln -sf "$dir/conda/bin/kube-scheduler" "$dir/bin/kube-scheduler"
fi
has kube-scheduler || from_conda kube-scheduler kubernetes-server=1.34.3

if ! grep -qsF "\"version\": \"$NODE_CLIENT\"" "$dir/node/node_modules/@kubernetes/client-node/package.json"; then
  has npm || { echo "client-tools: the tests need Node.js 20 or later, with npm" >&2; exit 1; }
  echo "installing @kubernetes/client-node $NODE_CLIENT" >&2
  npm install --prefix "$dir/node" --save-exact --ignore-scripts --no-audit --no-fund --no-update-notifier \
    --loglevel error "@kubernetes/client-node@$NODE_CLIENT" >&2
fi

if ! has umoci; then
  umoci=$("$(dirname "$0")/debian-program.sh" umoci "$dir")
  ln -sf "$umoci" "$dir/bin/umoci"
fi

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

#!/usr/bin/env bash
# Shows that the simulation finds bugs: plants each of planted-bugs/*.patch in a copy, and expects a seed to fail.
#
#   planted-bugs.sh
#
# WARMLOG_ROUNDS is the most seeds that a bug may take, and WARMLOG_SEED the first.
set -euo pipefail
first=${WARMLOG_SEED:-0}
rounds=${WARMLOG_ROUNDS:-2000}

root=$(cd "$(dirname "$0")/.." && pwd)
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
# Cargo would take what is built from the copy for a build of the real sources.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}/planted
git -C "$root" ls-files -z --cached --others --exclude-standard | tar -C "$root" --null -T - -c | tar -C "$copy" -xm
cd "$copy"

simulate() {
  local test=simulation::the_engine_agrees
  [[ $3 != replicas-* ]] || test=simulation::replicas::no_takeover
  WARMLOG_SEED=$1 WARMLOG_ROUNDS=$2 RUST_BACKTRACE=0 cargo test --quiet --locked -p warmlog-engine-tests \
    -p warmlog-store --lib -- "$test" >output 2>&1
}

fail() {
  echo "$1" >&2
  exit 1
}

seeds=()
for patch in scripts/planted-bugs/*.patch; do
  name=$(basename "$patch" .patch)
  git apply "$patch" || fail "$name: no longer applies"
  ! simulate "$first" "$rounds" "$name" || fail "$name: missed in $rounds seeds"
  seed=$(sed -n 's/^seed \([0-9]*\) failed.*/\1/p' output)
  [[ $seed ]] || fail "$(tail -n 40 output)"$'\n'"$name: failed, and not for a seed"
  echo "$name: found after $((seed - first + 1)) seeds: $(sed -n '/panicked at/{n;p;q}' output | cut -c-100)"
  seeds+=("$seed $name")
  git apply --reverse "$patch"
done

for found in "${seeds[@]}"; do
  read -r seed name <<<"$found"
  simulate "$seed" 1 "$name" || fail "seed $seed fails with no bug planted"
done
echo "all ${#seeds[@]} were found, by seeds that pass without them"

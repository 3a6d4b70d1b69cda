#!/usr/bin/env bash
# Runs ShellCheck on the shell scripts and ESLint on the JavaScript, and installs either if it is missing.
set -euo pipefail
cd "$(dirname "$0")/.."
ESLINT=(eslint@10.17.0 @eslint/js@10.0.1 globals@17.15.1)
# These are older than the check.
UNCHECKED=(.ci/run dev deploy/image-root.sh scripts/{client-tools,control-plane-tools,debian-tools,planted-bugs}.sh)

scripts=()
while IFS= read -r -d '' file; do
  [[ " ${UNCHECKED[*]} " != *" $file "* ]] || continue
  if [[ $file == *.sh ]] || { [[ -x $file ]] && grep -qIE '^#!.*[/ ](ba)?sh\b' <(head -n 1 "$file"); }; then
    scripts+=("$file")
  fi
done < <(find . \( -name .git -o -name .tools -o -name target \) -prune -o -type f -printf '%P\0')
shellcheck=$(scripts/debian-program.sh shellcheck .tools)
"$shellcheck" "${scripts[@]}"

if [[ $(cat .tools/eslint/installed 2>/dev/null) != "${ESLINT[*]}" ]]; then
  echo "installing ${ESLINT[*]}" >&2
  npm install --prefix "$(realpath -m .tools/eslint)" --save-exact --ignore-scripts --no-audit --no-fund \
    --no-update-notifier --loglevel error "${ESLINT[@]}" >&2
  echo "${ESLINT[*]}" >.tools/eslint/installed
fi
.tools/eslint/node_modules/.bin/eslint --config scripts/eslint.config.mjs --max-warnings 0 .

#!/usr/bin/env bash
# Checks the shell scripts, the JavaScript and the Python, and installs each checker that is missing.
set -euo pipefail
cd "$(dirname "$0")/.."
ESLINT=(eslint@10.17.0 @eslint/js@10.0.1 globals@17.15.1 typescript@7.1.2)
RUFF=ruff==0.17.8
MYPY=mypy==2.5.0
# These are older than the check.
UNCHECKED_PYTHON=tests/e2e/gateway/painter.py,tests/e2e/history/terminal.py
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

# tsc also reports on the older files that the new ones import, so those lines are left out.
(
  cd adapters/admin/src/server/page
  older=$OLDPWD/scripts/unchecked-javascript.txt
  mapfile -t newer < <(printf '%s\n' *.js | grep -vxFf "$older")
  report=$("$OLDPWD/.tools/eslint/node_modules/.bin/tsc" --checkJs --allowJs --noEmit --strict --pretty false \
    --target esnext --module esnext --lib esnext,dom "${newer[@]}" 2>&1) || [[ $report == *"error TS"* ]]
  ! grep -v '^ ' <<<"$report" | grep -vf <(sed 's/.*/^&(/' "$older") | grep .
)

if [[ $(cat .tools/python/installed 2>/dev/null) != "$RUFF $MYPY" ]]; then
  echo "installing $RUFF $MYPY" >&2
  python3 -m venv --clear .tools/python
  .tools/python/bin/pip install --quiet --disable-pip-version-check "$RUFF" "$MYPY" >&2
  echo "$RUFF $MYPY" >.tools/python/installed
fi
.tools/python/bin/ruff check --quiet --no-cache --line-length 120 --extend-exclude ".tools,target,$UNCHECKED_PYTHON" .
.tools/python/bin/mypy --strict --no-error-summary --cache-dir .tools/python/cache --exclude '^(tests|target)/' .

# Sourced by each script: stops at the first failure, moves to the checkout, and gives it a
# scratch folder, $work, that goes when the script ends.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

step() { printf '\n== %s (%d s)\n' "$*" "$SECONDS"; }

# A build with other flags is made in a copy, so that the checkout's own is left alone.
enter_copy() {
  mkdir "$work/$1"
  git ls-files -z --cached --others --exclude-standard | tar -c --null -T - | tar -x -C "$work/$1"
  cd "$work/$1"
}

# shellcheck shell=bash
# Sourced by the other scripts: moves to the repository's root, installs the pinned tools into
# .tools/ if they are not there yet, and puts them on PATH.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

if ! cmp -s harness/requirements.txt .tools/venv/requirements.txt; then
  python3 -m venv --clear .tools/venv
  .tools/venv/bin/pip install --quiet --disable-pip-version-check -r harness/requirements.txt
  cp harness/requirements.txt .tools/venv/requirements.txt
fi
export PATH="$PWD/.tools/venv/bin:$PWD/.tools/conda/bin:$PATH"
python -m harness.install

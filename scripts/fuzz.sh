#!/usr/bin/env bash
# Runs every fuzz test for the given time, one after another. A finding is saved
# under its package's testdata, where it becomes a seed.
set -euo pipefail
cd "$(dirname "$0")/.."
git grep -E '^func Fuzz' -- '*_test.go' | sed -E 's|^(.*/)?[^/]*:func (Fuzz[A-Za-z0-9_]*).*|./\1 \2|' |
  while read -r package name; do
    echo "== $package $name"
    go test "$package" -run '^$' -fuzz "^$name\$" -fuzztime "${1:-5m}" </dev/null | tail -n 20
  done

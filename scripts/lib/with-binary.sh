#!/usr/bin/env bash
# Runs a command with ACTPLANE_TEST_BINARY naming a temporary copy of dist/actplane.
# An ordinary user can reach the copy, a rebuild does not disturb it, and in a guest it is in memory.
set -euo pipefail

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
chmod 755 "$folder"
install -m 755 dist/actplane "$folder/actplane"
ACTPLANE_TEST_BINARY=$folder/actplane "$@"

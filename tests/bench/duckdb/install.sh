#!/usr/bin/env bash
# Installs the benchmark's DuckDB peer into duckdb-peer. Its extensions come as packages, so that it never downloads one.
set -euo pipefail

dir="${DLC_TOOLS:-$HOME/.cache/dlc-connect}/duckdb-peer"
packages=(duckdb==1.5.5 duckdb-extension-{iceberg,avro,tpch,postgres-scanner,mysql-scanner}"==1.5.5")

wanted="${packages[*]}"
[[ -f "$dir/installed" && "$(<"$dir/installed")" == "$wanted" ]] && exit

python3 -m venv --clear "$dir"
"$dir/bin/pip" install --quiet --disable-pip-version-check "${packages[@]}"
echo "$wanted" >"$dir/installed"

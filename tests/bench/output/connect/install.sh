#!/usr/bin/env bash
# Installs Kafka Connect and Iceberg's sink, the benchmark's Kafka peer, into connect/jars. Needs Java 17 and Maven.
set -euo pipefail
cd "$(dirname "$0")"

dir="${DLC_TOOLS:-$HOME/.cache/dlc-connect}/connect"
wanted="$(cat pom.xml)"
[[ -f "$dir/installed" && "$(<"$dir/installed")" == "$wanted" ]] && exit

rm -rf "$dir"
mvn --quiet --batch-mode dependency:copy-dependencies -DoutputDirectory="$dir/jars"
echo "$wanted" >"$dir/installed"

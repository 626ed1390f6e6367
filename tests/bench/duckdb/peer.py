"""Runs SQL in DuckDB, and prints the last statement's rows and cost as JSON.

Usage: peer.py EXTENSIONS STATEMENT...

Only the last statement is timed, so starting Python and loading extensions do not count against DuckDB.
"""

import importlib.resources
import json
import sys
import time

import duckdb


def main(extensions: str, *statements: str) -> None:
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    for name in extensions.split():
        folder = importlib.resources.files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        database.load_extension(str(folder / f"{name}.duckdb_extension"))
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    for statement in statements[:-1]:
        database.execute(statement)

    wall, cpu = time.perf_counter_ns(), time.process_time_ns()
    rows = database.execute(statements[-1]).fetchall()
    cost = {"wall": time.perf_counter_ns() - wall, "cpu": time.process_time_ns() - cpu}
    print(json.dumps({**cost, "rows": [[str(value) for value in row] for row in rows]}))


if __name__ == "__main__":
    main(*sys.argv[1:])

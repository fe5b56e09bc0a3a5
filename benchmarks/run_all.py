"""Run every benchmark in sequence. Those on public data run only if its directory is given."""

import subprocess
import sys
from pathlib import Path

from common import DATA_DIRECTORY_HELP, build_parser

SYNTHETIC_DATA_BENCHMARKS = ("speed", "long_series", "own_model", "annealing")
PUBLIC_DATA_BENCHMARKS = (
    "cases",
    "real_tables",
    "regressions",
    "known_answers",
    "exactness",
    "large_tables",
)


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("data", nargs="?", help=DATA_DIRECTORY_HELP)
    arguments = parser.parse_args()
    commands = [[name] for name in SYNTHETIC_DATA_BENCHMARKS]
    if arguments.data:
        commands += [[name, arguments.data] for name in PUBLIC_DATA_BENCHMARKS]
    commands.append(["timings"])  # The longest benchmark runs last.
    failed_names = []
    for name, *script_arguments in commands:
        print(f"\n== {name}", flush=True)
        script = Path(__file__).with_name(f"{name}.py")
        command = [sys.executable, str(script), *script_arguments, "--out", arguments.out]
        if subprocess.run(command).returncode != 0:
            failed_names.append(name)
    if failed_names:
        sys.exit(f"Failed: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()

"""A seeded mutation fuzzer for the table reader: `python tests/table_fuzzer.py SECONDS`."""

import itertools
import random
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

from gpoutlier.analysis.preprocessing.dataset import build_table_dataset
from gpoutlier.analysis.tables.column_selection import assign_column_roles
from gpoutlier.analysis.tables.reader import read_table
from gpoutlier.models.errors import InputError

CELL_TEMPLATES = [
    *["{n}", "{n}.5", "-{n},25", "1.0{n:02}", "{n}e3", "({n})", "{n} kg", "{n}.2 mol", "{n}%"],
    *["${n}", "<0.{n}", "{n:03}", "{n:02}15", "202401{n:02}", "2024{n:02}", "2024-01-{n:02}"],
    *["{n}/12/24", "12.{n:02}.1999", "Jan-{n:02}", "{n} Jan 24", "202410{n:02}T120000", "{n}:07"],
    *["2024-10-27 {n:02}:30 Europe/London", "2024-01-31T{n:02}:00+01:00", "1/31/24 {n}:07 PM EST"],
    *["{n} days 01:00:00", "true", "site {n}", "a", '"a,{n}"'],
]
NAMES = ["x", "y", "y_err", "se", "time", "date", "id", "Id", "", "code", "row", "sigma", "温度"]
TOKENS = [
    *',;\t|" \n\r#\\<>%$-+.:/()[]eET09\0\ufeff\u00a0−３²٣{}',
    *["\nTotal", "\nMean,1,2", "\nSD", "ND", "NA", "inf", "1e999", "9" * 25, " UTC", " IST", "=…"],
    *["# ", "```", "\n\n", "PM", "false", "null", "|int|\n"],
]


def generate_file(seed: int) -> tuple[str, bytes]:
    """Return the suffix and content of a valid table after a few random edits."""
    rng = random.Random(seed)
    templates = [*rng.choices(CELL_TEMPLATES, k=rng.randrange(4)), rng.choice(CELL_TEMPLATES[:11])]
    names = rng.choices(NAMES, k=len(templates))
    rows = [[each.format(n=n) for each in templates] for n in range(1, rng.randrange(2, 12))]
    for _ in range(rng.randrange(3)):
        cell = rng.choice([*CELL_TEMPLATES, "", "Total", "Mean", "ND"]).format(n=rng.randrange(40))
        rng.choice(rows)[rng.randrange(len(names))] = cell
    suffix = ".csv"
    match rng.choice([*",,,;;\t |", "ipac", "json"]):
        case "ipac":
            lines = ["|" + "|".join(names) + "|", *map(" ".join, rows)]
        case "json":
            suffix = ".jsonl"
            records = (dict(zip(names, row, strict=True)) for row in rows)
            lines = [str(record).replace("'", '"') for record in records]
        case delimiter:
            lines = [delimiter.join(row) for row in [names, *rows][rng.randrange(5) == 0 :]]
    text = "\n".join(lines)
    for _ in range(rng.choice([0, 1, 1, 2, 4, 10])):
        start = rng.randrange(len(text) + 1)
        end = start + rng.choice([0, 0, 1, 3, 20])
        text = text[:start] + rng.choice([*TOKENS, "", ""]) + text[end:]
    return suffix, text.encode(rng.choice([*["utf-8"] * 8, "utf-16", "cp1252"]), "replace")


def read_generated_file(seed: int, directory: Path) -> bool:
    """Return whether the file for `seed` is a table. Any other outcome than InputError raises."""
    suffix, content = generate_file(seed)
    path = directory / f"data{suffix}"
    path.write_bytes(content)
    try:
        with warnings.catch_warnings(action="error"):
            table = read_table(path)
            build_table_dataset(table, assign_column_roles(table))
    except InputError:
        return False
    return True


def run_fuzzer(seconds: float, first_seed: int) -> int:
    """Print each distinct failure, and return the number of failures."""
    deadline = time.monotonic() + seconds
    table_count = 0
    failures = []
    with tempfile.TemporaryDirectory() as directory:
        for seed in itertools.count(first_seed):
            try:
                table_count += read_generated_file(seed, Path(directory))
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                frame = next(each for each in reversed(frames) if "analysis" in each.filename)
                location = f"{Path(frame.filename).name}:{frame.lineno}"
                if location not in failures:
                    print(f"Seed {seed}, {location}: {error!r}\n{generate_file(seed)}", flush=True)
                failures.append(location)
            if time.monotonic() > deadline:
                break
    print(f"{seed - first_seed + 1:,} files, {table_count:,} tables, {len(failures):,} failures.")
    return len(failures)


if __name__ == "__main__":
    sys.exit(run_fuzzer(float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0) > 0)

"""Run examples/ and the Python blocks of each manual page, each in an empty directory."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def collect_programs() -> Iterator[tuple[Path, str]]:
    """Yield each source file with its code. A page's blocks are concatenated in order."""
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]:
        if blocks := PYTHON_BLOCK.findall(page.read_text("utf-8")):
            yield page, "\n".join(blocks)
    for script in sorted(ROOT.glob("examples/*.py")):
        yield script, script.read_text("utf-8")


def main() -> None:
    failed_names = []
    for source, code in collect_programs():
        print(f"Running {source.relative_to(ROOT)}", flush=True)
        with TemporaryDirectory() as directory:
            Path(directory, "example.py").write_text(code, "utf-8")
            if subprocess.run([sys.executable, "example.py"], cwd=directory).returncode != 0:
                failed_names.append(source.name)
    if failed_names:
        sys.exit(f"Failed: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()

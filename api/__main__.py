"""The entry point of `python -m gpoutlier`."""

import sys

from gpoutlier.cli import main

if __name__ == "__main__":
    sys.exit(main())

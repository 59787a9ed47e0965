"""`python tuning/search.py ...` is `tfstvae search ...`. The search spaces are the TOML files beside it."""

import sys

from tfstvae.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["search", *sys.argv[1:]]))

"""Starts the page. Takes the options of `python -m adapt serve`."""

import sys

from adapt.cli import main

if __name__ == "__main__":
    sys.exit(main(["serve", *sys.argv[1:]]))

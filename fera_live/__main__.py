"""Runs the command line as `python -m fera_live`."""

from fera_live.cli import main

if __name__ == "__main__":
    main()

"""Writes every reference page again from the code."""

import runpy
from pathlib import Path

if __name__ == "__main__":
    for script in sorted(Path(__file__).parent.glob("*_reference.py")):
        runpy.run_path(str(script), run_name="__main__")

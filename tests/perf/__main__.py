"""Run the speed comparisons and print them as a Markdown table: `python -m tests.perf [speed_NAME...]`."""

import sys

from tests.perf.runner import main

main(sys.argv[1:])

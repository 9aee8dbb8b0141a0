"""Self-contained HTML reports, with their tables as CSV and LaTeX and their figures as files."""

from sagnac.bench.report.outline import write_report

__all__ = ["write_report"]

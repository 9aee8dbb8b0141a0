"""Self-contained HTML reports, with their tables as CSV and LaTeX and their figures as files."""

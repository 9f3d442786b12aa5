from collections import Counter


def pytest_terminal_summary(terminalreporter):
    """Prints the sweep's counts, as docs/dev/judging.md has them."""
    totals = Counter()
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        for kind, verdict, count in dict(report.user_properties).get("counts", []):
            totals[str(verdict), kind] += count
            totals[str(verdict), "all"] += count
    for (verdict, kind), count in sorted(totals.items()):
        terminalreporter.write_line(f"{verdict:16} {kind:8} {count:5}")

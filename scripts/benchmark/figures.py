"""Turning series of samples into figures, each judged against its target."""

from dataclasses import dataclass
from statistics import median

from .bench import Series

MB = 1_000_000


@dataclass(frozen=True)
class Figure:
    measure: str
    stfs: str = ""
    baseline: str = ""
    value: str = ""
    target: str = ""
    verdict: str = ""


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def peak(series: Series) -> int:
    return max(sample.peak_bytes for sample in series.samples)


def summary(series: Series) -> str:
    seconds = median(sample.seconds for sample in series.samples)
    time = f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"
    return f"{time}, {peak(series) / MB:,.0f} MB" if peak(series) else time


def paired_ratio(above: Series, below: Series) -> float:
    """Over the rounds that both ran."""
    pairs = zip(above.samples, below.samples, strict=False)
    return median(one.seconds / other.seconds for one, other in pairs)


def comparison(
    measure: str, ours: Series, theirs: Series, value: str, target: str, judged: str
) -> Figure:
    baseline = f"{theirs.name}: {summary(theirs)}"
    return Figure(measure, summary(ours), baseline, value, target, judged)


def speed(measure: str, ours: Series, theirs: Series, at_least: float | None) -> Figure:
    """Without a target, the figure is only for information."""
    ratio = paired_ratio(theirs, ours)
    value = f"{ratio:.3g}x the speed"
    if at_least is None:
        return comparison(measure, ours, theirs, value, "none", "")
    return comparison(
        measure, ours, theirs, value, f"at least {at_least:g}x", verdict(ratio >= at_least)
    )


def duration(measure: str, ours: Series, theirs: Series, at_most: float) -> Figure:
    ratio = paired_ratio(ours, theirs)
    value = f"{ratio:.3g}x the time"
    return comparison(
        measure, ours, theirs, value, f"at most {at_most:g}x", verdict(ratio <= at_most)
    )


def memory(ours: Series, under_mb: int) -> Figure:
    megabytes = peak(ours) / MB
    value, target = f"{megabytes:.1f} MB", f"under {under_mb} MB"
    return Figure("peak memory", "", "", value, target, verdict(megabytes < under_mb))


def share(measure: str, ours: Series, key: str, theirs: Series | None = None) -> Figure:
    """An extra figure that must stay under 1% in every round."""

    def worst(series: Series) -> float:
        return max(sample.extra[key] for sample in series.samples)

    baseline = f"{theirs.name}: {worst(theirs):.2%}" if theirs else ""
    value = worst(ours)
    return Figure(measure, "", baseline, f"{value:.2%}", "under 1%", verdict(value < 0.01))

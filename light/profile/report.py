"""Shows findings on a console, and as one HTML page that needs no other file."""

from collections.abc import Iterator
from html import escape

from rich.console import Console
from rich.table import Table

from light.profile.advice import advise
from light.profile.findings import Findings

_STEP = "An example's wall time"
_READER = "Beside it, in the reader's threads"
_BAR = 30
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1f2933; max-width: 46em; margin: 2em auto;
       padding: 0 1em }
h2 { font-size: 1.1em; margin-top: 2em }
svg { width: 100%; font-size: 14px; fill: #1f2933 }
rect { fill: #9fb3c8 } rect.worst { fill: #d9480f }
polyline { fill: none; stroke: #1864ab; stroke-width: 2 } line { stroke: #bcccdc }
"""


def _facts(findings: Findings) -> Iterator[str]:
    setting, gpu = findings.setting, findings.gpu
    yield (
        f"{findings.examples_per_second:,.0f} examples/s in batches of {setting.batch_size:,}, "
        f"with {findings.busy_cores:.1f} of {setting.cores} cores busy"
        + (f" on the first of {setting.workers} workers." if setting.workers > 1 else ".")
    )
    if gpu:
        busy = "" if gpu.busy is None else f" was busy {gpu.busy:.0%} of the time, and"
        yield f"{gpu.uuid}{busy} held at most {gpu.peak_mebibytes:,} of {gpu.mebibytes:,} MiB."


def _scale(findings: Findings) -> float:
    return max(*findings.step.values(), *findings.reader.values())


def show(findings: Findings, console: Console) -> None:
    console.print("\n".join(_facts(findings)), soft_wrap=True)
    table = Table("", "", "", box=None, show_header=False)
    table.columns[1].justify = "right"
    for title, parts in (_STEP, findings.step), (_READER, findings.reader):
        table.add_row()
        table.add_row(title, style="bold")
        for name, time in parts.items():
            bar = "█" * round(_BAR * time / _scale(findings))
            style = "red" if name == findings.bottleneck else None
            table.add_row(f"  {name}", f"{time:,.2f} µs", bar, style=style)
    console.print(table)
    console.print(f"\nBottleneck: {findings.bottleneck}", style="bold")
    for step in advise(findings):
        console.print(f"- {step}", soft_wrap=True)


def page(findings: Findings, title: str) -> str:
    advice = "".join(f"<li>{escape(step)}</li>" for step in advise(findings))
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Profile of {escape(title)}</title><style>{_STYLE}</style>
<h1>Bottleneck: {findings.bottleneck}</h1>
<p>{escape(title)}: {escape(" ".join(_facts(findings)))}</p>
<ol>{advice}</ol>
<h2>{_STEP}</h2>{_bars(findings, findings.step)}
<h2>{_READER}</h2>{_bars(findings, findings.reader)}
<h2>Examples a second</h2>{_curve(findings.timeline)}
</html>
"""


def _bars(findings: Findings, parts: dict[str, float]) -> str:
    rows = []
    for index, (name, time) in enumerate(parts.items()):
        top, width = 30 * index, 470 * time / _scale(findings)
        kind = "worst" if name == findings.bottleneck else ""
        rows.append(
            f'<text y="{top + 17}">{name}</text>'
            f'<rect class="{kind}" x="140" y="{top + 2}" width="{width:.1f}" height="22"/>'
            f'<text x="{148 + width:.1f}" y="{top + 17}">{time:,.2f} µs</text>'
        )
    return f'<svg viewBox="0 0 720 {30 * len(parts)}">{"".join(rows)}</svg>'


def _curve(timeline: list[tuple[float, float]]) -> str:
    end, top = timeline[-1][0] + timeline[0][0], max(rate for _, rate in timeline)
    points = (f"{140 + 570 * at / end:.1f},{190 - 180 * rate / top:.1f}" for at, rate in timeline)
    return f"""<svg viewBox="0 0 720 215">
<line x1="140" x2="710" y1="10" y2="10"/><line x1="140" x2="710" y1="190" y2="190"/>
<text x="130" y="15" text-anchor="end">{top:,.0f}</text>
<text x="130" y="195" text-anchor="end">0</text>
<text x="140" y="210">0 s</text><text x="710" y="210" text-anchor="end">{end:.1f} s</text>
<polyline points="{" ".join(points)}"/></svg>"""

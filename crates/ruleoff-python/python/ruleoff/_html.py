"""Tables for a notebook. Text from the data stays text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape

ROWS_SHOWN = 20


def table(names: Iterable[str], rows: Sequence[Iterable[object]], count: int) -> str:
    """Of the first `rows`, out of `count`."""

    def line(tag: str, cells: Iterable[object]) -> str:
        texts = (escape("" if cell is None else str(cell)) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    more = f"<p>The first {len(rows)} of {count:,} rows.</p>" if count > len(rows) else ""
    # A notebook would take what stands between two dollar signs for a formula.
    start = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{start}<thead>{line('th', names)}</thead><tbody>{body}</tbody></table>{more}"


def paragraph(text: str) -> str:
    return f"<pre style='white-space: pre-wrap'>{escape(text)}</pre>"

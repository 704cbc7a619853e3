"""Quotes that are not written as the CSV standard has them, rewritten so that they are."""

import re
from collections import Counter

# Files with these separators often quote nothing, so a cell may simply begin with a quote mark.
UNQUOTED = "\t|"
SAMPLE_BYTES = 2**16
_OPENING = r'"(?<![^{0}\r\n]")'
_CLOSING = r'"(?![^{0}\r\n])'


def may_need_mending(text: bytes, separator: str) -> bool:
    return b'"' in text and (separator in UNQUOTED or (b"\\" in text and b'\\"' in text))


def with_standard_quotes(text: bytes, separator: str) -> bytes:
    """`text` itself, unless it escapes its quotes by backslashes or has stray ones."""
    if not may_need_mending(text, separator):
        return text
    text = _without_backslashes(text, separator) if b'\\"' in text else text
    return _without_strays(text, separator) if separator in UNQUOTED else text


def _pattern(pattern: str, separator: str) -> re.Pattern[bytes]:
    return re.compile(pattern.format(re.escape(separator)).encode(), re.DOTALL)


def _without_backslashes(text: bytes, separator: str) -> bytes:
    """`text` with "" for Spark's \\", if some cell can only be read so and none only otherwise."""
    standard, escaped = rf'(?:[^"]++|"")*+{_CLOSING}', rf'(?:[^"\\]++|\\.)*+{_CLOSING}'
    cells = _pattern(
        f"{_OPENING}(?:(?=({standard})))?(?:({escaped})|(?(1){standard}|(?!)))", separator
    )
    has_only = {cell.lastindex for cell in cells.finditer(text) if not (cell[1] and cell[2])}
    if has_only != {2}:
        return text

    def doubled(cell: re.Match[bytes]) -> bytes:
        return re.sub(rb'\\(["\\])', lambda m: b'""' if m[1] == b'"' else m[1], cell[0])

    return cells.sub(doubled, text)


def _without_strays(text: bytes, separator: str) -> bytes:
    """`text` with each cell quoted whose opening quote would swallow the full row below it."""
    mark = separator.encode()
    counts = Counter(line.count(mark) for line in text[:SAMPLE_BYTES].splitlines())
    usual = max(counts, key=counts.__getitem__)
    unclosed = _pattern(rf'{_OPENING}(?:[^"\r\n]++|"")*+\r?\n([^\n]*+)\n?', separator)
    pieces, done, start = [], 0, 0
    while usual and (found := unclosed.search(text, start)):
        first, start = found.start(), found.start() + 1
        line = text[text.rfind(b"\n", 0, first) + 1 : found.start(1)]
        is_open = text[found.start(1) - len(line) : first].count(b'"') % 2 == 0
        if is_open and line.count(mark) == found[1].count(mark) == usual and found[1][:1].strip():
            cell = text[first : found.start(1)].rstrip(b"\r\n").partition(mark)[0]
            pieces += [text[done:first], b'"', cell.replace(b'"', b'""'), b'"']
            done = start = first + len(cell)
    return b"".join([*pieces, text[done:]]) if pieces else text

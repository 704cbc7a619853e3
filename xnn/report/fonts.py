"""Fonts for the letters that a PDF's built-in ones lack, from those installed on this machine."""

import os
import struct
import unicodedata
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from xnn.report.blocks import printable

SYMBOLS = "αδΣ←"  # what the built-in Symbol font adds to Western European text
FOLDERS = (
    *("/usr/share/fonts", "/usr/local/share/fonts", "~/.local/share/fonts", "~/.fonts"),
    *("/System/Library/Fonts", "/Library/Fonts", "~/Library/Fonts"),
    os.environ.get("WINDIR", "/Windows") + "/Fonts",
)
# The usual TrueType fonts of each system, those most like Helvetica first. Reading every installed
# font would take seconds.
FILES = (
    *("arial.ttf", "liberationsans-regular.ttf", "notosans-regular.ttf", "dejavusans.ttf"),
    *("arial unicode.ttf", "msyh.ttc", "msgothic.ttc", "malgun.ttf"),
    *("wqy-microhei.ttc", "wqy-zenhei.ttc", "droidsansfallbackfull.ttf", "nanumgothic.ttf"),
)
SHAPED = range(0x0900, 0x10A0), range(0x1700, 0x1C50)  # South and South-East Asian scripts


class Typeset(NamedTuple):
    text: str
    font: str | None  # None for the built-in fonts
    escaped: int  # how many letters are spelled as escapes


def typeset(word: str) -> Typeset:
    """`word` in the font that has most of its letters. The rest are escapes, not black boxes."""
    word = unicodedata.normalize("NFC", printable(word)).replace("−", "–")
    best = _spelled(word, None, [bool(c in SYMBOLS or c.encode("cp1252", "ignore")) for c in word])
    for font, letters in _fonts() if best.escaped else ():
        other = _spelled(word, font, [ord(c) in letters and _stands_alone(c) for c in word])
        if not other.escaped:
            return other
        best = min(best, other, key=lambda one: one.escaped)
    return best


def can_typeset(text: str) -> bool:
    return not any(typeset(word).escaped for word in text.split(" "))


def _spelled(word: str, font: str | None, is_drawn: list[bool]) -> Typeset:
    letters = (c if drawn else ascii(c)[1:-1] for c, drawn in zip(word, is_drawn, strict=True))
    return Typeset("".join(letters), font, is_drawn.count(False))


def _stands_alone(letter: str) -> bool:
    """ReportLab sets letters one by one from left to right, which would misspell some scripts."""
    is_backward = unicodedata.bidirectional(letter) in ("R", "AL")
    return not is_backward and not any(ord(letter) in block for block in SHAPED)


def _fonts() -> Iterator[tuple[str, frozenset[int]]]:
    return filter(None, map(_registered, _installed()))


@cache
def _installed() -> list[Path]:
    files = (path for folder in FOLDERS for path in _files_in(folder))
    found = {path.name.lower(): path for path in files}
    return [found[name] for name in FILES if name in found]


def _files_in(folder: str) -> Iterator[Path]:
    return Path(os.path.expanduser(folder)).rglob("*.[tT][tT][fFcC]")  # noqa: PTH111 (never raises)


@cache
def _registered(path: Path) -> tuple[str, frozenset[int]] | None:
    """The font's name in ReportLab and its letters, unless it is damaged or may not be embedded."""
    from reportlab.pdfbase.pdfmetrics import registerFont
    from reportlab.pdfbase.ttfonts import TTFError, TTFont

    try:
        font = TTFont(path.stem.lower(), str(path))
    except (TTFError, OSError, struct.error):
        return None
    registerFont(font)
    # ReportLab records a letter beyond 16 bits wrongly, so that it cannot be searched for.
    glyphs = font.face.charToGlyph.items()
    return font.fontName, frozenset(code for code, glyph in glyphs if glyph and code < 2**16)

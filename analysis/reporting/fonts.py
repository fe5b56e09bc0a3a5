"""Installed fonts for the characters that Matplotlib's default font lacks."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font, StyleFlags
from matplotlib.text import Text

# This font maps every character to a placeholder box.
_PLACEHOLDER_FONT = "lastresort"


def add_fallback_fonts(figure: Figure) -> Figure:
    """Add installed fonts to each text of `figure` that its own font cannot draw."""
    for text in figure.findobj(Text):
        if text.get_text().isascii():
            continue
        font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        if missing := _find_missing_characters(font, frozenset(text.get_text())):
            text.set_fontfamily([*text.get_fontfamily(), *_select_families(missing)])
    return figure


def _find_missing_characters(font: FT2Font, characters: frozenset[str]) -> frozenset[str]:
    return frozenset(
        char for char in characters if char.isprintable() and not font.get_char_index(ord(char))
    )


@cache
def _select_families(characters: frozenset[str]) -> tuple[str, ...]:
    """Return few font families that together cover as many of `characters` as possible."""
    candidates = []
    # Matplotlib's own list is cached on disk, and omits fonts that were installed later.
    for path in font_manager.findSystemFonts():
        with suppress(OSError, RuntimeError):  # FreeType cannot open every installed file.
            font = FT2Font(path)
            if font.scalable and _PLACEHOLDER_FONT not in font.family_name.replace(" ", "").lower():
                missing = _find_missing_characters(font, characters)
                is_styled = font.style_flags != StyleFlags.NORMAL
                candidates.append((len(missing), is_styled, path, font.family_name, missing))
    families = []
    for *_, path, family, missing in sorted(candidates):
        if characters - missing:
            font_manager.fontManager.addfont(path)
            families.append(family)
            characters &= missing
    return tuple(families)

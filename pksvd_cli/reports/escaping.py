"""Keeping file names as text on a terminal, in a spreadsheet and in a shell."""

import os
import re
import shlex
from collections.abc import Iterable

# Control codes, line separators, reversals of writing direction, and the bytes of names that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA_STARTS = ("=", "+", "-", "@")


def printable(text: str) -> str:
    """One line that shows every character, and that no terminal takes for a command."""
    return _UNPRINTABLE.sub(_escape_sequence, text)


def spreadsheet_text(text: str) -> str:
    """A CSV cell that no spreadsheet takes for a formula."""
    text = printable(text)
    if text.lstrip().startswith(_FORMULA_STARTS):
        return f"'{text}"
    return text


def shell_command(words: Iterable[str]) -> str:
    """One printable line that a shell splits into exactly these words."""
    return " ".join(_shell_word(word) for word in words)


def _escape_sequence(match: re.Match[str]) -> str:
    escaped = ascii(match[0]).strip("'")
    # Python holds a byte that is not UTF-8 as a surrogate, U+DC00 plus the byte.
    return escaped.replace("\\udc", "\\x")


def _shell_word(word: str) -> str:
    if not _UNPRINTABLE.search(word):
        return shlex.quote(word)
    escaped = "".join(f"\\x{byte:02x}" for byte in os.fsencode(word))
    return f"$'{escaped}'"  # ANSI-C quoting.

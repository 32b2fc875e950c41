"""Comparing the physical units of FITS arrays. astropy does not know many that pipelines write, such as ELECTRONS."""

import re
from collections import Counter

Powers = frozenset[tuple[str, int]]

_TOKEN = re.compile(
    r"""(?P<base> [A-Z]+ | \) | \d[\d.]*(E[-+]?\d+)? )
        ( \s*(\*\*|\^)\s* )? ( \((?P<enclosed>[-+]?\d{1,3})\) | (?P<bare>[-+]?\d{1,3}) )?
        | [/(]""",
    re.VERBOSE,
)


def powers_of(unit: str) -> Powers:
    """Each name in an upper-case BUNIT with its exponent. Numeric factors do not count."""
    powers: Counter[str] = Counter()
    outer: list[tuple[Counter[str], int]] = []
    sign = 1
    for token in _TOKEN.finditer(unit):
        if token[0] == "/":
            sign = -1
            continue
        base = token["base"]
        exponent = int(token["enclosed"] or token["bare"] or 1)
        if token[0] == "(":
            outer.append((powers, sign))
            powers = Counter()
        elif base == ")" and outer:
            inner = powers
            powers, sign = outer.pop()
            powers.update({name: sign * exponent * power for name, power in inner.items()})
        elif base.isalpha():
            powers[base] += sign * exponent
        sign = 1
    return frozenset((name, power) for name, power in powers.items() if power)


def variance_units(units: set[str]) -> set[Powers]:
    """The square and the inverse square of each unit, as a variance and a weight have them."""
    bases = filter(None, map(powers_of, units))
    return {frozenset((name, factor * power) for name, power in base) for base in bases for factor in (2, -2)}

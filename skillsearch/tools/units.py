"""Conversion of length, mass and temperature, in exact fractions."""

import re
import unicodedata
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import NamedTuple

from skillsearch.errors import InputError

ABSOLUTE_ZERO = {"c": "-273.15", "f": "-459.67"}
NOT_MILLI = ("Mm", "Mg", "NM", "Nm")  # megametre, megagram, nautical mile, newton metre: only their case tells


class _Unit(NamedTuple):
    symbol: str
    dimension: str
    size: Fraction
    zero: Fraction


def unit_convert(value: float, from_unit: str, to_unit: str) -> float:
    source = _unit(from_unit)
    target = _unit(to_unit)
    if source.dimension != target.dimension:
        raise InputError(f"cannot convert {from_unit} (a {source.dimension}) to {to_unit} (a {target.dimension})")
    try:
        amount = (Fraction(str(value)) - source.zero) * source.size
        result = float(amount / target.size + target.zero)
    except (ValueError, OverflowError) as error:
        raise InputError("the value is too large, or not a number") from error
    if source.dimension == "temperature" and amount < 0:
        raise InputError(f"{value} {from_unit} is below absolute zero")
    return result


def _unit(spelling: str) -> _Unit:
    units = _units()
    name = " ".join(unicodedata.normalize("NFKC", spelling.replace("º", "°")).casefold().replace("_", " ").split())
    name = re.sub(r"^(°|degrees?|deg) ?|\.$", "", name).replace("metre", "meter")
    if name not in units and len(name) > 3:  # "ms" is no plural
        name = name.removesuffix("s")
    if name not in units or spelling.strip(" .") in NOT_MILLI:
        symbols = ", ".join(dict.fromkeys(unit.symbol for unit in units.values()))
        raise InputError(f"unknown unit {spelling[:40]!r}; use one of these, or its name: {symbols}")
    return units[name]


@cache
def _units() -> dict[str, _Unit]:
    import tomllib

    units: dict[str, _Unit] = {}
    for dimension, sizes in tomllib.loads(Path(__file__).with_name("units.toml").read_text("utf-8")).items():
        for names, size in sizes.items():
            symbol = names.split(",")[0]
            unit = _Unit(symbol, dimension, Fraction(size), Fraction(ABSOLUTE_ZERO.get(symbol, 0)))
            units |= dict.fromkeys(names.split(","), unit)
    return units

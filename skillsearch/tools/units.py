"""Conversion of length, mass and temperature, in exact fractions."""

import re
import unicodedata
from fractions import Fraction
from typing import NamedTuple

from skillsearch.errors import InputError

# Each unit's names, and its size in metres, kilograms or kelvins. A "ton" is left out, since there are three.
SIZES = {
    "length": {
        "nm,nanometer,纳米": "1e-9",
        "μm,um,micrometer,micron,微米": "1e-6",
        "mm,millimeter,毫米": "0.001",
        "cm,centimeter,厘米": "0.01",
        "dm,decimeter,分米": "0.1",
        "m,meter,米": "1",
        "km,kms,kilometer,千米,公里": "1000",
        "in,inch,inches,英寸": "0.0254",
        "ft,foot,feet,英尺": "0.3048",
        "yd,yds,yard,码": "0.9144",
        "mi,mile,英里": "1609.344",
        "nmi,nautical mile,海里": "1852",
    },
    "mass": {
        "μg,ug,mcg,microgram,微克": "1e-9",
        "mg,milligram,毫克": "1e-6",
        "g,gram,gramme,克": "0.001",
        "kg,kgs,kilogram,kilo,千克,公斤": "1",
        "t,tonne,metric ton,吨": "1000",
        "oz,ounce,盎司": "0.028349523125",
        "lb,lbs,pound,磅": "0.45359237",
        "st,stone": "6.35029318",
        "short ton": "907.18474",
        "long ton": "1016.0469088",
    },
    "temperature": {"c,celsius,centigrade,摄氏度": "1", "f,fahrenheit,华氏度": "5/9", "k,kelvin,开尔文": "1"},
}
ABSOLUTE_ZERO = {"c": "-273.15", "f": "-459.67"}
NOT_MILLI = ("Mm", "Mg", "NM", "Nm")  # megametre, megagram, nautical mile, newton metre: only their case tells


class _Unit(NamedTuple):
    dimension: str
    size: Fraction
    zero: Fraction


_UNITS = {
    name: _Unit(dimension, Fraction(size), Fraction(ABSOLUTE_ZERO.get(names.split(",")[0], 0)))
    for dimension, units in SIZES.items()
    for names, size in units.items()
    for name in names.split(",")
}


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
    name = " ".join(unicodedata.normalize("NFKC", spelling.replace("º", "°")).casefold().replace("_", " ").split())
    name = re.sub(r"^(°|degrees?|deg) ?|\.$", "", name).replace("metre", "meter")
    if name not in _UNITS and len(name) > 3:  # "ms" is no plural
        name = name.removesuffix("s")
    if name not in _UNITS or spelling.strip(" .") in NOT_MILLI:
        symbols = ", ".join(names.split(",")[0] for units in SIZES.values() for names in units)
        raise InputError(f"unknown unit {spelling[:40]!r}; use one of these, or its name: {symbols}")
    return _UNITS[name]

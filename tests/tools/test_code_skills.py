import math
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillsearch import ToolRegistry
from skillsearch.tools.code_skills import CODE_SKILLS


def call(name, **arguments):
    return ToolRegistry(CODE_SKILLS).call_sync(name, arguments)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("sqrt(16)", 4.0),
        ("2^10", 1024),
        ("floor(log(1000, 10)) + log(2^29, 2) + log(e)", 33.0),
        ("max(100,200) + min(1, 2) + 10 % -3 + 7%4", 202),
        ("2*3^2", 18),
        ("2^3^2", 512),
        ("-2^2", -4),
        ("2^-1", 0.5),
        (" 7 // 2 +\n7 % 2", 4),
        ("sin(pi/2) + cos(0) + tan(0)", 2.0),
        ("log(e) + log(8, 2) + exp(0)", 5.0),
        ("pow(2, 5) + abs(-1) + floor(1.9) + ceil(1.1)", 36),
        ("min(3, 1) + max([1, 5]) + sum([1, 2, 3]) + sum(1, 2) + sum((4, 5))", 24),
        ("round(2.567, 2)", 2.57),
        ("round(5, -10**9)", 0),
        ("（１＋２）×4÷2−1", 5.0),
        ("2**1000", 2**1000),
        ("1**10**100", 1),
    ],
)
def test_arithmetic(expression, value):
    result = call("calculator", expression=expression)["result"]
    assert (result, type(result)) == (value, type(value))


@pytest.mark.timeout(20)
@pytest.mark.parametrize(
    "expression",
    [
        *("9**9**9", "9^9^9", "pow(9, pow(9, 9))", "(9**999)**999", "2**9000 * 2**9000", "exp(1000)", "1e308*10"),
        *("200*10% + 5", "100+10%-5", "max(1,000, 5)", "sum(1,500, 2)", "sum(2, 1,500)", "5 # 3"),
        *("pi.real", "x", "len([1])", "sqrt", "'a' * 9", "[1] * 10**9", "True + 1", "1 << 99", "(lambda: 1)()"),
        *("sum(x for x in [1])", "max(1, key=abs)", "sum([[1]])", "1, 000", "1j", "(-8)**0.5", "sqrt(-1)", "1/0"),
        *("", "2 +", "3²", "\0", "min()", "(" * 500 + "1" + ")" * 500, "-" * 1999 + "x", "1+" * 5000 + "1"),
    ],
    ids=lambda expression: ascii(expression[:20]),
)
def test_everything_else_is_refused(expression):
    assert call("calculator", expression=expression)["error"].startswith(("cannot work out", "the expression has"))


@given(st.lists(st.sampled_from([*"9e.()[],+-*/%^ ", "99", "pow(", "round(", "sum(", "floor("]), max_size=14))
def test_any_expression_gives_a_number_or_a_reason(parts):
    result = call("calculator", expression="".join(parts))
    assert isinstance(result.get("result"), int | float) or result["error"].startswith("cannot work out")


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [
        (1, "mile", "km", 1.609344),
        (12, "Inches", "feet", 1),
        (1.1, "kilometres", "m", 1100),
        (16, "oz", "lbs", 1),
        (100, "ºC", "F", 212),
        (2, "metric tons", "KG", 2000),
        (3, "公里", "米", 3000),
        (1, "mm", "µm", 1000),
        (100, "°C", "fahrenheit", 212),
        (98.6, "degrees Fahrenheit", "℃", 37),
        (0, "K", "celsius", -273.15),
        (-40, "F", "C", -40),
    ],
)
def test_conversions_are_exact(value, source, target, expected):
    assert call("unit_convert", value=value, from_unit=source, to_unit=target) == {"result": expected}


@pytest.mark.parametrize(
    ("value", "source", "target", "reason"),
    [
        (1, "kg", "m", "cannot convert"),
        (1, "C", "km", "cannot convert"),
        (1, "ms", "km", "unknown unit"),
        (1, "Mm", "km", "unknown unit"),
        (1, "Nm", "km", "unknown unit"),
        (1, "ton", "kg", "short ton"),
        (-300, "C", "K", "absolute zero"),
        (math.nan, "m", "km", "not a number"),
        (1e308, "km", "nm", "too large"),
    ],
)
def test_bad_conversions_are_refused(value, source, target, reason):
    assert reason in call("unit_convert", value=value, from_unit=source, to_unit=target)["error"]


@pytest.mark.parametrize(
    ("zone", "hours"), [("UTC", 0), ("Asia/Shanghai", 8), ("asia/kolkata", 5.5), ("UTC+8", 8), ("-03:30", -3.5)]
)
def test_the_time_in_a_zone(zone, hours):
    result = call("get_current_time", timezone=zone)["result"]
    moment = datetime.fromisoformat(result["iso"])
    assert moment.utcoffset() == timedelta(hours=hours)
    assert abs(moment - datetime.now(UTC)) < timedelta(minutes=1)
    assert [result["date"], result["time"], result["weekday"]] == moment.strftime("%Y-%m-%d %H:%M:%S %A").split()


def test_the_zone_is_optional_but_must_exist():
    assert datetime.fromisoformat(call("get_current_time")["result"]["iso"]).tzinfo
    for zone in ("Mars/Olympus", "Asia", "../UTC"):
        assert "unknown time zone" in call("get_current_time", timezone=zone)["error"]


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("", (0, 0, 0, 0)),
        ("Don't over-think it.\n", (21, 3, 1, 1)),
        ("one\r\ntwo\r\n \r\n\r\nthree", (20, 3, 5, 2)),
        ("你好，世界。用Python写", (14, 7, 1, 1)),
        ("3.14 — 1,000 ❤️ नमस्ते", (22, 3, 1, 1)),
    ],
)
def test_text_counts(text, counts):
    expected = dict(zip(("characters", "words", "lines", "paragraphs"), counts, strict=True))
    assert call("analyze_text", text=text) == {"result": expected}

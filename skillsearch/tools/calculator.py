"""Arithmetic, by walking the syntax tree."""

import ast
import math
import operator
import re
import reprlib
from collections.abc import Callable
from typing import Any

from skillsearch.errors import InputError

MAX_CHARS = 2000
MAX_BITS = 10_000  # about 3,000 digits; Python refuses to print a whole number of 4,300


def _power(base: float, exponent: float) -> Any:
    if abs(base) > 1 and exponent > MAX_BITS / math.log2(abs(base)):
        raise OverflowError
    return base**exponent


def _round(number: float, digits: int | None = None) -> float:
    # Rounding a whole number works out 10 ** -digits.
    return round(number) if digits is None else round(number, max(digits, -MAX_BITS))


def _log(number: float, base: float = math.e) -> float:
    # math.log(1000, 10) is just under 3, and its floor is 2.
    if base == 10:
        return math.log10(number)
    return math.log2(number) if base == 2 else math.log(number, base)


CONSTANTS = {"pi": math.pi, "e": math.e}
OF_MANY: dict[str, Callable[[list[Any]], Any]] = {"min": min, "max": max, "sum": sum}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ("sqrt", "sin", "cos", "tan", "exp", "floor", "ceil")},
    "log": _log,
    "pow": _power,
    "abs": abs,
    "round": _round,
}
OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
ALLOWED = f"numbers, + - * / // % ^ and {' '.join([*FUNCTIONS, *OF_MANY, *CONSTANTS])}"

_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_SIGNS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-", "π": "pi"})  # as text, so that ^ binds as ** does
# Python reads these without complaint, but not as their writer meant them.
_MISREAD = {
    r"\S% ?[-+]": "% is a remainder here; write a percentage as 10/100, and a negative divisor in brackets",
    r"\d,000|\d,\d{3}\b[^()]*, \d|, [^()]*\d,\d{3}\b": "write numbers without thousands separators",
    "#": f"'#' is not allowed. Use {ALLOWED}",
}


def calculator(expression: str) -> float:
    if len(expression) > MAX_CHARS:
        raise InputError(f"the expression has {len(expression):,} characters; the limit is {MAX_CHARS:,}")
    try:
        text = " ".join(expression.translate(_FULL_WIDTH).translate(_SIGNS).split())
        for pattern, advice in _MISREAD.items():
            if re.search(pattern, text):
                raise ValueError(advice)
        return _evaluate(ast.parse(text, mode="eval").body)
    except SyntaxError as error:
        reason = f"{error.msg}. Use {ALLOWED}"
    except ZeroDivisionError:
        reason = "division by zero"
    except OverflowError:
        reason = "the result is too large"
    except (RecursionError, MemoryError):
        reason = "it is nested too deeply. Use sum(...) for a long sum"
    except (TypeError, ValueError) as error:
        reason = str(error)
    raise InputError(f"cannot work out {reprlib.repr(expression)}: {reason}")


def _evaluate(node: ast.expr) -> float:
    value: float | complex
    match node:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            value = number
        case ast.Name(name) if name in CONSTANTS:
            value = CONSTANTS[name]
        case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
            value = OPERATORS[type(sign)](_evaluate(operand))
        case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
            value = OPERATORS[type(sign)](_evaluate(left), _evaluate(right))
        case ast.Call(ast.Name(name), arguments, []) if name in FUNCTIONS:
            value = FUNCTIONS[name](*map(_evaluate, arguments))
        case ast.Call(ast.Name(name), [ast.List(items) | ast.Tuple(items)] | items, []) if name in OF_MANY:
            value = OF_MANY[name]([_evaluate(item) for item in items])
        case _:
            raise ValueError(f"{reprlib.repr(ast.unparse(node))} is not allowed. Use {ALLOWED}")
    if isinstance(value, complex):
        raise ValueError("the result is not a real number")
    fits = value.bit_length() <= MAX_BITS if isinstance(value, int) else math.isfinite(value)
    if not fits:
        raise OverflowError
    return value

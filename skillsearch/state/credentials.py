"""Tells a message that may hold a credential. A false alarm costs only one remembered turn, so it errs on that side.

Every repetition is bounded or consumes its text, so the time is linear.
"""

import re

_PASSWORD = r"""(?: pass[ _-]?(?:word|wd|phrase|code|wort)s? | (?<![a-z])(?:pwd?|psk|pin|otp|cv[vc]2?)
    | credentials? | creds | (?:seed|recovery)\ (?:phrase|code)s? | contrase[ñn]a | senha | mot\ de\ passe | kennwort
    | wachtwoord | has[łl]o | пароль | 密码 | 密碼 | 密钥 | 口令 | パスワード | 비밀번호 )"""
_TOKEN = r"""(?: secrets? | token | (?<![a-z])(?:pass|auth|pat|sig)
    | (?:api|access|account|app|secret|private|licen[sc]e|signing|encryption|master|_)[ _-]?keys? )"""
_NAME = rf"(?:{_PASSWORD}|{_TOKEN})(?![a-z])"
_IS = r"(?:\ (?:is|was|are|to|as|ist|est|es|é)\b|'s\b)"
# What follows a name in ordinary talk or in code, where a value might.
_NO_VALUE = r"""(?: an? | the | my | our | your | their | it | be | being | not | no | now | still | too | also | only
    | always | never | in | on | at | for | from | valid | invalid | wrong | incorrect | empty | missing
    | weak | short | long | optional | expired | required | stored | hashed | used | set | sent | saved | logged
    | leaked | changed | revoked | rotated | rejected | broken | working | failing | expiring | getting
    | str | string | bool | boolean | int | number | null | none | undefined | true | false )(?![\w@#$%^&*-])"""
_NO_WORD = r"(?=\S{0,40}(?:\d|[@#$%^&*+!]\w|\w[@#$%^&*+!]))\S{4}"  # it has a digit or a symbol

_LABELLED = rf"""(?xi)
      {_NAME} [\\"'`*\]]{{0,3}} [ \t]{{0,40}} (?:[:=：]=?>?|->) [\s\\"'`*]{{0,40}} (?!{_NO_VALUE}) [^\s$*<{{"'`]
    | {_PASSWORD} (?![a-z]) (?:\ (?:for|of|on|to)(?:\ \S{{1,40}}){{1,4}})? {_IS} :?\s (?!{_NO_VALUE}) \S
    | {_PASSWORD} (?![a-z]) (?:\s{{1,9}}\S{{1,40}}){{0,4}} \s{{1,9}} {_NO_WORD}
    | {_PASSWORD} (?:[是为為は는]|\ ["'`“][^\s"'`]|>[^<\s]) | (?:密码|密碼|密钥|口令)[a-z\d]
    | {_TOKEN} (?:\ (?:for|of)(?:\ \S{{1,40}}){{1,3}})? {_IS}? [\s>]{{1,9}} (?=\S{{6}}) {_NO_WORD}
    | \b(?:my|our)\ (?:\S{{1,20}}\ )? (?:{_TOKEN}|key|login) {_IS} \s (?!{_NO_VALUE}) \S
    | \b(?:key|login) (?:{_IS}|\ ?[:=]) \s? (?=\S{{8}}) {_NO_WORD}
    | \b(?:log|sign)\ ?in\ (?:with|as|using)\ \S{{1,60}}\ ?(?:[/:]|\ and)\ ?{_NO_WORD}
    | --(?:password|passwd|pass|token|secret|api-key)[ =][^\s$<-] | \bidentified\ by\ ["']
    | \b(?:mysql\w{{0,5}}|mariadb|sshpass|redis-cli|login)\ (?:\S{{1,60}}\ ){{0,8}}-[pa]\ ?[^\s-]
    | \s(?:-u|--user)[ =]?[^\s:]{{1,60}}:[^\s$]
    | \b(?:authorization|cookie)["']?:\ ?["']?(?:\w{{1,20}}\ )?[^\s$<{{]{{8}}
    | \b(?:bearer|basic)\ (?=\S{{8}}){_NO_WORD}"""

_SHAPED = r"""(?x)
      -----BEGIN\ [A-Z\d ]{0,30}PRIVATE | PuTTY-User-Key-File | \beyJ[\w-]{10} | \$(?:2[aby]|argon2\w{1,2}|[56y])\$\S{8}
    | ://[^\s/@:]{0,100}:[^\s@]{1,200}@ | \w:[^\s@:]{1,100}@tcp\( | jdbc:oracle:\w{1,9}:\w{1,60}/\S
    | \b(?:AKIA|ASIA)[A-Z\d]{16} | \b(?:AIza|ya29\.|GOCSPX-|SG\.|hvs\.|pypi-Ag)[\w-]{16}
    | \b(?:[sr]k|gh[pousr]|github_pat|glpat|xox[a-z]|xapp|hf|gsk|xai|whsec|shp[a-z]{2}|do[por]_v1|dckr_pat|lin_api)
        [-_][\w-]{10}
    | \b\d{3}-\d\d-\d{4}\b"""  # the last is a social security number

_CARD = r"(?<![\w.-])(?:[2-6]\d{14,18}|[2-6]\d{3}([ -])\d{4,6}\1\d{4,5}(?:\1\d{4})?)\b"
_RUN = r"[A-Za-z\d]{16,}"
_BASE64 = r"[A-Za-z\d+/_-]{30,}"
_PIECE = r"[A-Z]?[a-z]+|[A-Z]+|\d+"
MIN_MIXED_CHARS = 20  # of letters and digits
MAX_RANDOM_PIECE = 3  # characters on average; the words of a name or a path are longer


def may_hold_credential(message: str) -> bool:
    import regex  # unlike `re`, it lets an event loop run while another thread scans a long paste

    if any(regex.search(pattern, message, concurrent=True) for pattern in (_SHAPED, _LABELLED)):
        return True
    if any(_passes_luhn(card[0]) for card in re.finditer(_CARD, message)):
        return True
    runs = [run for run in re.findall(_RUN, message) if not run.isdigit()]
    if any(_looks_random(run) or (len(run) >= MIN_MIXED_CHARS and not run.isalpha()) for run in runs):
        return True
    return any(_looks_random(run) and run not in (run.lower(), run.upper()) for run in re.findall(_BASE64, message))


def _looks_random(text: str) -> bool:
    return len(text) < MAX_RANDOM_PIECE * len(re.findall(_PIECE, text))


def _passes_luhn(number: str) -> bool:
    """The check digit of payment cards."""
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0

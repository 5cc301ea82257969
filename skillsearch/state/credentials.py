"""Tells a message that may hold a credential. A false alarm costs only one remembered turn, so it errs on that side."""

import re

_CREDENTIAL = r"""(?x)
      -----BEGIN\ [A-Z ]*PRIVATE
    | ://[^\s/@:]*:[^\s/@]+@
    | \b(?:AKIA|ASIA)[A-Z\d]{16} | \b(?:[sprc]k|gh[pousr]|github_pat|glpat|xox[a-z]|hf|npm|whsec)[-_][\w-]{10}
    | (?i: (?:pass(?:word|wd|phrase|code)?|pwd|secret|token|api[ _-]?key|access[ _-]?key|\bpin)s?["']?\ ?(?:[:=]|is\b)
         | \b(?:bearer|basic)\ \S{12} )
    | (?<![\w+/-])(?=[\w+/-]{0,200}\d)(?=[\w+/-]{0,200}[a-zA-Z])[a-zA-Z\d+]{20}"""


def may_hold_credential(message: str) -> bool:
    return re.search(_CREDENTIAL, message) is not None

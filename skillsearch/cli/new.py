"""`new`: a skill to start from."""

from pathlib import Path

from skillsearch.catalog.catalog import SkillCatalog
from skillsearch.catalog.results import EditResult
from skillsearch.catalog.validation import check_new_name
from skillsearch.cli.options import CommandParser
from skillsearch.cli.output import CommandResult, say, warn
from skillsearch.errors import CatalogError

DESCRIPTION = "Say what {name} does, and when an agent should use it, in the words that people would type."
BODY = """# {name}

## Steps

1. Give the first step, and how to tell that it worked.
2. Give the next.

## Example

Show one request, and a good result.
"""


def new_command(parser: CommandParser) -> CommandResult:
    parser.add_argument("name", metavar="NAME", help="lowercase letters, digits and hyphens")
    parser.add_argument("-d", "--description", help="what it does, and when to use it")
    parser.add_argument("--keywords", default="", metavar="A,B", help="words that should lead to it")
    parser.add_flag("--python", "write a Python skill, ./NAME.py, instead")
    parser.add_argument("--root", metavar="DIR", help="the folder to create it in (default: .claude/skills)")
    parser.add_catalog_options()
    args = parser.parse()
    name = check_new_name(args.name)
    description = args.description or DESCRIPTION.format(name=name)
    keywords = [word.strip() for word in args.keywords.split(",") if word.strip()]
    if args.python:
        result = _new_python_skill(name, description, keywords, Path(args.root or ".").expanduser().resolve())
    else:
        catalog = SkillCatalog(user=args.user)
        result = catalog.create_skill(name, description, BODY.format(name=name), keywords, root=args.root)

    def show() -> None:
        say(f"{name}: created  {result['path']}")
        warn(*result["warnings"])

    return CommandResult(result, show)


def _new_python_skill(name: str, description: str, keywords: list[str], folder: Path) -> EditResult:
    from skillsearch.sdk import scaffold_agent

    text = scaffold_agent(name, description, keywords)
    path = folder / f"{name.replace('-', '_')}.py"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise CatalogError(f"{path} exists; choose another name") from None
    return {"name": name, "status": "created", "path": str(path), "backup": None, "warnings": []}

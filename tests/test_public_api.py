"""The top-level names, and that `help()` is enough to use them."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import skillsearch

CLASSES = ["SkillAgent", "SkillCatalog", "SkillRouter", "SkillsService", "SkillView", "ToolRegistry", "UsageLog"]
FUNCTIONS = ["corpus_tools", "create_app", "session_view"]
OTHERS = """Embedder Reading Scan Skill SkillProvider ToolSpec VectorStore GetResult ListResult LoadReport Route
    SearchHit SearchResult Status CatalogError EmbedderError InputError MissingExtraError NotFoundError SkillFileError
    SkillSearchError StateError StoreError StoreUnavailableError"""


def test_the_public_names():
    assert {*skillsearch.__all__, "create_app"} == {*CLASSES, *FUNCTIONS, *OTHERS.split()}
    assert all(getattr(skillsearch, name) for name in skillsearch.__all__)
    assert not hasattr(skillsearch, "Skil")


def test_type_checkers_see_the_same_names():
    stub = Path(skillsearch.__file__).with_suffix(".pyi").read_text("utf-8")
    modules = {name: module for module, name in re.findall(r"^from (\S+) import (\w+) as", stub, re.MULTILINE)}
    assert modules.keys() == {*skillsearch.__all__, "create_app"}
    assert all(getattr(import_module(module), name) is getattr(skillsearch, name) for name, module in modules.items())


def test_the_manual_imports_from_the_top():
    pages = "".join(page.read_text("utf-8") for page in (Path(__file__).parent.parent / "docs").glob("*.md"))
    assert set(re.findall(r"^from skillsearch\.(\w+)", pages, re.MULTILINE)) == {"integrations", "sdk"}


def callables():
    for name in FUNCTIONS:
        yield pytest.param(getattr(skillsearch, name), getattr(skillsearch, name).__doc__, id=name)
    for cls in (getattr(skillsearch, name) for name in CLASSES):
        yield pytest.param(cls, f"{cls.__doc__}\n{cls.__init__.__doc__}", id=cls.__name__)
        for name, method in inspect.getmembers(cls, inspect.isfunction):
            if not name.startswith("_"):
                yield pytest.param(method, inspect.getdoc(method), id=f"{cls.__name__}.{name}")


@pytest.mark.parametrize(("function", "text"), list(callables()))
def test_every_argument_is_documented(function, text):
    """Under Args, or by name in the text, or in the one place that "See `X`" names."""
    assert text
    if function is not skillsearch.SkillView and not re.search(r"\A`\w+`, |\b[Ss]ee `[\w.]+`", text):
        for name in inspect.signature(function).parameters.keys() - {"self"}:
            assert re.search(rf"^ +\**(\w+, )*{name}(, \w+)*:|`{name}`", text, re.MULTILINE), name

# The names that `__init__.py` loads on first use, for type checkers.

from skillsearch.agent import SkillAgent as SkillAgent
from skillsearch.catalog.catalog import SkillCatalog as SkillCatalog
from skillsearch.embedding.base import Embedder as Embedder
from skillsearch.errors import CatalogError as CatalogError
from skillsearch.errors import EmbedderError as EmbedderError
from skillsearch.errors import InputError as InputError
from skillsearch.errors import MissingExtraError as MissingExtraError
from skillsearch.errors import NotFoundError as NotFoundError
from skillsearch.errors import SkillFileError as SkillFileError
from skillsearch.errors import SkillSearchError as SkillSearchError
from skillsearch.errors import StateError as StateError
from skillsearch.errors import StoreError as StoreError
from skillsearch.errors import StoreUnavailableError as StoreUnavailableError
from skillsearch.results import GetResult as GetResult
from skillsearch.results import ListResult as ListResult
from skillsearch.results import LoadReport as LoadReport
from skillsearch.results import SearchHit as SearchHit
from skillsearch.results import SearchResult as SearchResult
from skillsearch.results import Status as Status
from skillsearch.routing.router import Route as Route
from skillsearch.routing.router import SkillRouter as SkillRouter
from skillsearch.routing.session import session_view as session_view
from skillsearch.servers.http import create_app as create_app
from skillsearch.service import SkillsService as SkillsService
from skillsearch.skill import Reading as Reading
from skillsearch.skill import Scan as Scan
from skillsearch.skill import Skill as Skill
from skillsearch.skill import SkillProvider as SkillProvider
from skillsearch.state.usage import UsageLog as UsageLog
from skillsearch.stores.base import VectorStore as VectorStore
from skillsearch.tools.corpus import corpus_tools as corpus_tools
from skillsearch.tools.registry import ToolRegistry as ToolRegistry
from skillsearch.tools.registry import ToolSpec as ToolSpec
from skillsearch.view import SkillView as SkillView

__version__: str

"""A segment: some skills with their texts and terms, in one file of arrays that never changes."""

from skillsearch._util.arrays import ArrayFile
from skillsearch.skill import Skill

FORMAT_VERSION = 16  # raise it when the parser, the analyzer, the field weights or the arrays change

# A fixed column has one value for each skill. A ragged one has many, and NAME_offsets says where each skill's begin.
FIXED_COLUMNS = (
    *("name_ids", "name_terms", "description_lengths", "passage_bounds"),
    *("restricted", "fork", "pinned", "text_ids", "digest_ids", "vector_keys"),
)
TEXT_COLUMNS = ("name", "description", "card", "content_hash", "details", "examples", "body")
RAGGED_COLUMNS = (*TEXT_COLUMNS, "keyword_ids", "term_vectors")
CARD_SEPARATOR = "\0"  # between a path and keywords; splitting is several times quicker than JSON


class Segment:
    """Reads the skills of one segment. `slot` counts from the start of this segment."""

    def __init__(self, name: str, file: ArrayFile) -> None:
        self.name = name
        self.file = file
        self.size = len(file.arrays["name_ids"])
        # Plain memory views index faster than numpy.
        self._texts = {name: (file.arrays[name].data, file.arrays[f"{name}_offsets"].data) for name in TEXT_COLUMNS}
        self.skills: dict[int, Skill] = {}  # those read so far, by slot

    def text(self, slot: int, column: str) -> str:
        data, offsets = self._texts[column]
        return str(data[offsets[slot] : offsets[slot + 1]], "utf-8", "surrogatepass")


def read_passages(file: ArrayFile, slot: int, first: int, end: int) -> str:
    """A body from the start of one passage to the start of another."""
    base = file.arrays["body_offsets"].item(slot)
    bounds = file.arrays["passage_bounds"]
    return file.read("body", base + bounds.item(slot, first), base + bounds.item(slot, end)).decode()

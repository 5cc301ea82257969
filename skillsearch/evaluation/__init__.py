"""How well a project's skills get found: scores on labelled queries, why one skill lost, and overlapping skills."""

from skillsearch.evaluation.cases import cases_of_file
from skillsearch.evaluation.scoring import evaluate

__all__ = ["cases_of_file", "evaluate"]

"""Teaches the skills that one request does or does not need."""

from collections.abc import Mapping, Sequence

from skillsearch._util.text import check_text
from skillsearch.errors import InputError, NotFoundError
from skillsearch.evaluation.cases import names_by_label
from skillsearch.loading.labelled import Case
from skillsearch.ranking.request import read_request
from skillsearch.service import SkillsService
from skillsearch.teaching.examples_file import ExamplesFile, Row
from skillsearch.view import MAX_QUERY_CHARS


def own_names(service: SkillsService, labels: Sequence[str]) -> list[str]:
    """The visible skills that have these names, or folders of these names."""
    names = names_by_label(service.visible.values())
    for label in labels:
        if label in service.skills and label not in service.visible:
            raise InputError(f"the skill {label!r} is hidden from the model, so it is never offered")
        if label not in names:
            near = service.near_names(label)
            guess = f"Did you mean {', '.join(near)}?" if near else "See: skillsearch list"
            raise NotFoundError(f"a model sees no skill named {label!r}. {guess}")
    return list(dict.fromkeys(names[label] for label in labels))


def teach(
    service: SkillsService, file: ExamplesFile, request: str, wanted: Sequence[str], unwanted: Sequence[str]
) -> Row:
    """Write a request's row, and return it. With no skill in either list, the request needs none."""
    if read_request(check_text("request", request, MAX_QUERY_CHARS)) is None:
        raise InputError("the request holds only what a host wrote, and nothing is offered for that")
    needed = own_names(service, wanted)
    ruled_out = own_names(service, unwanted)
    for name in ruled_out:
        if name in needed:
            raise InputError(f"{name!r} should be offered, so it cannot be after --not too")
    names = names_by_label(service.visible.values())
    return file.teach(request, lambda earlier: _label(earlier, needed, ruled_out, names))


def _label(earlier: list[Case], needed: list[str], ruled_out: list[str], names: Mapping[str, str]) -> Row:
    """New skills replace those that were taught before. A skill that is ruled out stays so, until it is needed."""
    steps = [
        [[names.get(label, label) for label in labels] for labels in (case.relevant, case.unwanted)] for case in earlier
    ]
    wanted: list[str] = []
    unwanted: list[str] = []
    needs_none = False
    for relevant, others in [*steps, [needed, ruled_out]]:
        needs_none = not relevant and (needs_none or not others)
        wanted = [name for name in relevant or wanted if name not in others and not needs_none]
        unwanted = [name for name in dict.fromkeys(unwanted + others) if name not in wanted and not needs_none]
    if not unwanted:
        return {"relevant": wanted}
    return {"relevant": wanted, "not": unwanted} if wanted else {"not": unwanted}

"""The old name of `bind_project`."""

from skillsearch.routing.session import bind_project as attach_supplies

__all__ = ["attach_supplies"]

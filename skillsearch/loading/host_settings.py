"""What the settings of all hosts switch off, taken together."""

from skillsearch._util.paths import StrPath, project_levels
from skillsearch.loading.hosts import HOSTS
from skillsearch.loading.hosts.settings import Switches, combine


def switched_off(cwd: StrPath | None = None) -> Switches:
    """What the user has switched off in any host, for the project at `cwd`."""
    levels = project_levels(cwd)
    return combine(host.settings(host.settings.files(levels, with_user=True)).switches() for host in HOSTS.values())

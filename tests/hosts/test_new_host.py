"""A host needs only its class and its row in the table."""

import io
import json
import sys

from skillsearch.cli.main import main
from skillsearch.loading.hosts import HOSTS, Host
from tests.hosts.files import read


class Newcomer(Host):
    name = "newcomer"
    project = ".newcomer/skills"
    servers_file = hooks_file = ".newcomer/settings.json"
    prompt_event = "BeforeTurn"
    hook_timeouts = {prompt_event: 30_000}  # noqa: RUF012

    def has_sent(self, event):
        return event.get("hook_event_name") == self.prompt_event


def test_setup_and_the_hook_follow_the_hosts_class(own_home, tmp_path, write_skill, monkeypatch, capsys):
    monkeypatch.setitem(HOSTS, Newcomer.name, Newcomer())
    monkeypatch.chdir(tmp_path)
    write_skill(tmp_path / Newcomer.project, "beehive", "Inspects a beehive for mites.")
    assert main(["setup", "newcomer", "--keyword"]) == 0
    settings = read(own_home / Newcomer.hooks_file)
    [(event, [group])] = settings["hooks"].items()
    assert (event, group["hooks"][0]["timeout"]) == ("BeforeTurn", 30_000)
    assert "--for=newcomer" in settings["mcpServers"]["skillsearch"]["args"]

    capsys.readouterr()
    sent = json.dumps({"hook_event_name": event, "prompt": "inspect a beehive for mites"})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(sent.encode())))
    assert main(["hook", "--keyword"]) == 0
    output = json.loads(capsys.readouterr().out)["hookSpecificOutput"]
    assert output["hookEventName"] == "BeforeTurn"
    assert "- beehive:" in output["additionalContext"]

    assert main(["setup", "newcomer", "--undo"]) == 0
    assert not (own_home / Newcomer.hooks_file).exists()

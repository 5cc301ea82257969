"""`setup --undo` after the user has worked on the files."""

import json
import random
import re
import tomllib

import pytest

from skillsearch.hosts.json_edit import edit_json, parse_json
from tests.hosts.files import put, read
from tests.hosts.setups import change, files, in_the_project, many, setup  # noqa: F401

SERVERS = {
    "claude-code": "mcpServers",
    "codex": "mcp_servers",
    "cursor": "mcpServers",
    "gemini-cli": "mcpServers",
    "github-copilot": "mcpServers",
    "opencode": "mcp",
}


def backups(tmp_path):
    return list(files(tmp_path / "state/backups"))


def parse(path):
    return tomllib.loads(path.read_text()) if path.suffix == ".toml" else parse_json(path.read_text(), True)


def move(path, dotfiles):
    """Behind a link, or back."""
    if path.is_symlink():
        path.resolve().replace(path)
    else:
        dotfiles.mkdir(exist_ok=True)
        path.symlink_to(path.replace(dotfiles / f"{path.parent.name}-{path.name}"))


def add_to_toml(path, word, chance):
    """A table of the user's with a comment above it, or a field or a comment in ours."""
    lines = path.read_text().splitlines()
    headers = [at for at, line in enumerate(lines) if line.startswith("[") and not lines[at - 1].startswith("# above")]
    ours = [at for at, line in enumerate(lines) if line.startswith("[mcp_servers.skillsearch]")]
    kind = chance.choice(["table", "field", "subtable", "comment"]) if ours else "table"
    if kind == "table":
        at = chance.choice([*headers, len(lines)])
        lines[at:at] = [f"# above {word}", f"[{chance.choice(['mcp_servers', 'profiles'])}.{word}]", "enabled = true"]
    elif kind == "field":
        lines.insert(ours[0] + 1, f'{word} = "#"  # note {word}')
    elif kind == "subtable":
        lines += [f"[mcp_servers.skillsearch.tools.{word}]", "enabled = true"]
    else:
        lines.insert(ours[0] + 1, f"# note {word}")
    put(path, "\n".join(lines) + "\n")


def add_to_json(path, word, chance, key):
    """A key in any object that `setup` or the user made, a hook or a rule beside ours, or a flag of our server."""
    before = parse(path)
    after = json.loads(json.dumps(before))
    places = [after]
    for place in places:
        values = place.values() if isinstance(place, dict) else place
        places += [value for value in values if isinstance(value, dict | list)]
    events = after.get("hooks", {})
    place = chance.choice([place for place in places if place is not events])
    if isinstance(place, dict):
        place[word] = {"url": "x"} if place is after.get(key) else "x"
    elif isinstance(place[0], str):
        place.append(f"--{word}")
    else:
        hook = {"type": "command", "command": f"echo {word}"}
        place.insert(chance.randrange(len(place) + 1), {"hooks": [hook]} if "hooks" in place[0] else hook)
    put(path, edit_json(path.read_text(), before, after))


def add_comment(path, word, chance):
    lines = path.read_text().splitlines()
    at = chance.randrange(len(lines))
    lines[at] += chance.choice([f" // note {word}", f" /* note {word} */", f"\n// note {word}"])
    put(path, "\n".join(lines) + "\n")


@pytest.mark.parametrize("seed", range(60))
def test_nothing_of_the_users_is_lost_and_nothing_of_ours_is_left(own_home, tmp_path, capsys, seed):
    chance = random.Random(seed)
    host = list(SERVERS)[seed % len(SERVERS)]
    assert setup(f"{host} --keyword") == 0
    paths = sorted(path for path in files(own_home) if path.parent.name != "policies")
    words = [f"mine{number}x" for number in range(10)]
    for word in words:
        path = chance.choice(paths)
        if chance.random() < 0.2:
            move(path, tmp_path / "dotfiles")
        if path.suffix == ".toml":
            add_to_toml(path, word, chance)
        elif host in ("gemini-cli", "opencode") and chance.random() < 0.5:
            add_comment(path, word, chance)
        else:
            add_to_json(path, word, chance, SERVERS[host])
        if chance.random() < 0.3:
            assert setup(f"{host} {chance.choice(['', '-k=2', '--keyword --scope=user'])}") == 0
    comments = re.findall(r"(?:note|above) \w+", "".join(path.read_text() for path in paths))

    assert setup(f"{host} --undo") == 0
    paths = [path for path in paths if path.exists()]
    left = "".join(path.read_text() for path in paths)
    saved = "".join(path.read_text() for path in backups(tmp_path))
    assert [word for word in words if word not in left + saved] == []
    assert "skillsearch" not in str([parse(path) for path in paths])
    assert re.findall(r"(?:note|above) \w+", left) == comments
    assert len(re.findall(r"# above (\w+)\n\[\w+\.\1\]", left)) == left.count("# above")
    said = capsys.readouterr().out
    assert all(str(path) in said and path.stat().st_mode & 0o077 == 0 for path in backups(tmp_path))
    assert not files(tmp_path / "state/setup")


@pytest.mark.parametrize("host", SERVERS)
def test_entries_that_the_user_never_touched_need_no_backup(tmp_path, host):
    assert setup(host) == setup(f"{host} --keyword -k=2") == setup(f"{host} --undo") == 0
    assert backups(tmp_path) == []


@pytest.mark.usefixtures("many")
@pytest.mark.parametrize("moves", [(0, 1), (1, 1), (1, 2)], ids=["behind a link", "back", "to another place"])
@pytest.mark.parametrize("again", [False, True])
def test_a_file_that_has_moved_is_followed(own_home, tmp_path, moves, again):
    path = put(own_home / ".claude/settings.json", '{"model": "x"}')
    if moves[0]:
        move(path, tmp_path / "first")
    assert setup("claude-code") == 0
    for _ in range(moves[1]):
        move(path, tmp_path / "second")
    if again:
        assert setup("claude-code") == 0
    assert setup("claude-code --undo") == 0
    assert path.read_text() == '{"model": "x"}'


def test_a_second_setup_leaves_the_comment_above_the_next_table(own_home):
    mine = '\n# production: read only!\n[mcp_servers.db]\ncommand = "db"\n'
    ours = '[mcp_servers.skillsearch]\ncommand = "python"\nargs = [\n  "-P", "-m", "skillsearch",  # why\n  "mcp",\n]\n'
    path = put(own_home / ".codex/config.toml", ours + mine)
    assert setup("codex") == 0
    assert path.read_text().endswith(mine) and "# why" in path.read_text()
    assert setup("codex --undo") == 0
    assert path.read_text() == f"# why\n{mine}"


def test_a_hooks_file_that_the_user_now_shares_keeps_its_version(own_home):
    assert setup("cursor") == 0
    path = own_home / ".cursor/hooks.json"
    change(path, lambda content: content["hooks"].update(stop=[{"command": "echo"}]))
    assert setup("cursor --undo") == 0
    assert read(path) == {"version": 1, "hooks": {"stop": [{"command": "echo"}]}}

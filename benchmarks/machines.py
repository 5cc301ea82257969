"""Each real host on a machine of its own: an empty home folder and a project, with the stand-in as its API.

A host is given what a user gives it once: a key, and trust in the project and the hooks. No permission is bypassed.
"""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

from benchmarks.harness import SKILLSEARCH, run
from benchmarks.stand_in import Request, StandIn
from skillsearch._util.paths import cache_folder

KEY = "dummy"
TIMEOUT_S = 120


class Machine:
    host: str  # as `setup` names it
    skills_folder = ".agents/skills"
    prompt_flag = "-p"
    search_tool: str

    def __init__(self, folder: Path, program: Path, api: StandIn) -> None:
        self.program = program.absolute()
        self.api = api
        self.home = folder / "home"
        self.project = folder / "project"
        self.home.mkdir(parents=True)
        self.project.mkdir()
        node = Path(shutil.which("node") or "/usr/bin/node")
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{os.defpath}{os.pathsep}{node.parent}",
            "HF_HUB_CACHE": HF_HUB_CACHE,
            "SKILLSEARCH_CACHE_DIR": str(cache_folder()),
        }
        self.run("git", "init", "-q")
        self.sign_in()

    def sign_in(self) -> None:
        raise NotImplementedError

    def run(self, *command: str | Path) -> str:
        return run(*command, cwd=self.project, env=self.env, input="", timeout=TIMEOUT_S).output

    def start(self, *arguments: str) -> subprocess.Popen:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        return subprocess.Popen([self.program, *arguments], cwd=self.project, env=self.env, encoding="utf-8", **pipes)

    def setup(self) -> None:
        self.run(*SKILLSEARCH, "setup", self.host)

    def ask(self, prompt: str, *calls: dict) -> list[Request]:
        """The requests of a new session with one prompt, to which the model answers with these calls."""
        self.api.requests = []
        self.api.calls = list(calls)
        self.run(self.program, self.prompt_flag, prompt)
        return self.api.requests

    def search_call(self, query: str) -> dict:
        return {"name": self.search_tool, "input": {"query": query}}


class ClaudeCode(Machine):
    host = "claude-code"
    skills_folder = ".claude/skills"
    search_tool = "mcp__skillsearch__skill_search"

    def sign_in(self) -> None:
        self.env["ANTHROPIC_BASE_URL"] = self.api.url
        self.env["ANTHROPIC_API_KEY"] = KEY
        self.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        self.settings = self.home / ".claude/settings.json"
        write_json(self.settings, {"disableSkillShellExecution": True})  # the data's skills are strangers' text

    def converse(self, prompts: list[str]) -> tuple[list[Request], list[float]]:
        """The requests of one session, and the milliseconds from each prompt to its first request."""
        self.api.requests = []
        waits = []
        with self.start("-p", "--input-format=stream-json", "--output-format=stream-json", "--verbose") as process:
            for prompt in prompts:
                earlier = len(self.api.requests)
                sent = time.perf_counter()
                message = {"type": "user", "message": {"role": "user", "content": prompt}}
                _exchange(process, message, until={"type": "result"})
                waits += [1000 * (request.arrived - sent) for request in self.api.requests[earlier:][:1]]
            process.communicate(timeout=TIMEOUT_S)
        return self.api.requests, waits


class Codex(Machine):
    host = "codex"
    prompt_flag = "exec"

    def sign_in(self) -> None:
        self.env["STAND_IN_KEY"] = KEY
        self._config = self.home / ".codex/config.toml"
        self._config.parent.mkdir()
        provider = f'name = "local"\nbase_url = "{self.api.url}/v1"\nenv_key = "STAND_IN_KEY"\n'
        self._config.write_text(f'model_provider = "local"\n[model_providers.local]\n{provider}')

    def setup(self) -> None:
        """Then approves the hooks, as the user does in `/hooks`."""
        super().setup()
        client = {"clientInfo": {"name": "benchmark", "version": "1"}}
        folders = {"cwds": [str(self.project)]}
        with self.start("app-server") as process:
            _exchange(process, {"id": 1, "method": "initialize", "params": client}, until={"id": 1})
            reply = _exchange(process, {"id": 2, "method": "hooks/list", "params": folders}, until={"id": 2})
        [found] = reply["result"]["data"]
        assert not found["warnings"] + found["errors"], found
        with self._config.open("a") as file:
            for hook in found["hooks"]:
                print(f'\n[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"', file=file)

    def search_call(self, query: str) -> dict:
        """Codex leaves a server's tools out of the request. Its model lists and calls them from a script."""
        search = f"tools.mcp__skillsearch__skill_search({json.dumps({'query': query})})"
        script = f"text(ALL_TOOLS.map(tool => tool.name)); text(await {search})"
        return {"type": "custom_tool_call", "name": "exec", "input": script}


class GeminiCli(Machine):
    host = "gemini-cli"

    def sign_in(self) -> None:
        self.env["GOOGLE_GEMINI_BASE_URL"] = self.api.url
        self.env["GEMINI_API_KEY"] = KEY
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "model": {"name": "gemini-2.5-pro"},  # or it first asks a model which model to use
        }
        write_json(self.home / ".gemini/settings.json", settings)
        write_json(self.home / ".gemini/trustedFolders.json", {str(self.project): "TRUST_FOLDER"})

    def search_call(self, query: str) -> dict:
        return {"name": "mcp_skillsearch_skill_search", "args": {"query": query}}


class CopilotCli(Machine):
    host = "github-copilot"
    search_tool = "skillsearch-skill_search"

    def sign_in(self) -> None:
        self.env["COPILOT_PROVIDER_TYPE"] = "anthropic"
        self.env["COPILOT_PROVIDER_BASE_URL"] = self.api.url
        self.env["COPILOT_PROVIDER_API_KEY"] = KEY
        self.env["COPILOT_MODEL"] = "claude-sonnet-4.5"
        self.env["COPILOT_OFFLINE"] = "true"
        write_json(self.home / ".copilot/config.json", {"trustedFolders": [str(self.project)]})


class OpenCode(Machine):
    host = "opencode"
    prompt_flag = "run"
    search_tool = "skillsearch_skill_search"

    def sign_in(self) -> None:
        self.env["OPENCODE_DISABLE_MODELS_FETCH"] = "1"
        self.env["OPENCODE_DISABLE_AUTOUPDATE"] = "1"
        self.env["OPENCODE_DISABLE_DEFAULT_PLUGINS"] = "1"
        self.env["npm_config_offline"] = "true"
        provider = {"anthropic": {"options": {"baseURL": f"{self.api.url}/v1", "apiKey": KEY}}}
        settings = {"model": "anthropic/claude-sonnet-4-5", "provider": provider}
        write_json(self.home / ".config/opencode/opencode.jsonc", settings)


def write_json(file: Path, value: dict) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(value))


def _exchange(process: subprocess.Popen, message: dict, until: dict) -> dict:
    """Sends a line of JSON, and returns the first line that has the items of `until`."""
    print(json.dumps(message), file=process.stdin, flush=True)
    for line in process.stdout:
        reply = json.loads(line)
        if until.items() <= reply.items():
            return reply
    raise SystemExit(f"{process.args[0]} ended without an answer")

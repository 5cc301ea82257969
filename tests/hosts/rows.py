"""Rows of the hosts' transcripts, and the files of past sessions."""

import json
import uuid


def append(transcript, *rows):
    transcript.parent.mkdir(parents=True, exist_ok=True)
    with transcript.open("a") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in rows)
    return transcript


def claude(role, content, **more):
    return {"type": role, "message": {"role": role, "content": content}, **more}


def claude_tool(tool, /, **arguments):
    return claude("assistant", [{"type": "tool_use", "name": tool, "input": arguments}])


def claude_user(cwd, text, **more):
    return claude("user", text, **{"cwd": str(cwd), "uuid": str(uuid.uuid4())} | more)


def claude_command(cwd, name, arguments=""):
    tags = f"<command-message>{name}</command-message>\n<command-name>/{name}</command-name>"
    return claude_user(cwd, f"{tags}\n<command-args>{arguments}</command-args>")


CLAUDE_DONE = {
    "type": "assistant",
    "message": {"content": [{"type": "text", "text": "Done"}], "stop_reason": "end_turn"},
}


def claude_session(home, name, *rows):
    return append(home / ".claude/projects/any-folder" / f"{name}.jsonl", *rows)


def codex(kind="response_item", **payload):
    return {"type": kind, "payload": payload}


def codex_user(text, **more):
    return codex(type="message", role="user", content=[{"type": "input_text", "text": text}], **more)


def codex_typed(text):
    """As the versions without ids write it."""
    return [codex_user(text), codex("event_msg", type="user_message", message=text)]


def codex_read(name):
    return codex(type="function_call", arguments=json.dumps({"cmd": f"sed -n 1,9p .agents/skills/{name}/SKILL.md"}))


def codex_session(home, cwd, name, *rows, **details):
    start = codex("session_meta", id=name, cwd=str(cwd), **details)
    return append(home / ".codex/sessions/2026/01/02" / f"rollout-{name}.jsonl", start, *rows)

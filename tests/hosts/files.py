"""Writing and reading hosts' settings files."""

import json
import tomllib


def put(path, content, encoding="utf-8"):
    """Write bytes, text, or anything else as JSON."""
    if not isinstance(content, bytes | str):
        content = json.dumps(content, ensure_ascii=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def read(path):
    parser = tomllib if path.suffix == ".toml" else json
    return parser.loads(path.read_bytes().decode())

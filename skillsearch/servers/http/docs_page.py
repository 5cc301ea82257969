"""The page at `/docs`: the OpenAPI document as plain HTML. FastAPI's own page runs scripts from another site."""

import re
from collections.abc import Iterable
from html import escape
from pathlib import Path
from string import Template
from typing import Any

HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}

Schema = dict[str, Any]


def render_docs(api: Schema, openapi_url: str) -> str:
    """Each route with its parameters, body and answer, then each type with its fields."""
    routes = ""
    for path, methods in api["paths"].items():
        for method, route in methods.items():
            rows = [(each["name"], each["schema"], each.get("required", False)) for each in route.get("parameters", ())]
            messages = {"body": route.get("requestBody", {}), **route["responses"]}
            for key, message in messages.items():
                if "content" in message:
                    rows.append((f"({key})", message["content"]["application/json"]["schema"], False))
            routes += f"<h3><code>{method.upper()} {escape(path)}</code></h3>{_table(route, rows)}"
    types = ""
    for name, schema in api["components"]["schemas"].items():
        rows = [(key, field, key in schema.get("required", ())) for key, field in schema["properties"].items()]
        types += f'<h3 id="{escape(name)}">{escape(name)}</h3>{_table(schema, rows)}'
    page = Template(Path(__file__).with_suffix(".html").read_text("utf-8"))
    title = escape(f"{api['info']['title']} {api['info']['version']}")
    return page.substitute(title=title, openapi_url=escape(openapi_url), routes=routes, types=types)


def _table(owner: Schema, rows: Iterable[tuple[str, Schema, bool]]) -> str:
    cells = ""
    for name, schema, is_required in rows:
        required = "required" if is_required else ""
        cells += f"<tr><td><code>{escape(name)}</code><td>{_type(schema)}<td>{required}<td>{_prose(schema)}"
    return f"<p>{_prose(owner)}</p><table>{cells}</table>"


def _type(schema: Schema) -> str:
    if "$ref" in schema:
        name = escape(schema["$ref"].rpartition("/")[2])
        return f'<a href="#{name}">{name}</a>'
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    return escape(" or ".join(schema.get("enum", ())) or schema.get("type", "any"))


def _prose(schema: Schema) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", escape(schema.get("description", "")))

"""The document around the report's sections."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from importlib.resources import files

from sqltree.export.pictures.markup import element, escape
from sqltree.export.report import assets, parts
from sqltree.export.report.parts import Section

_STYLES = ("page.css", "segments.css", "tree.css", "print.css")


def page(title: str, subtitle: str, sections: Sequence[Section], scripts: Sequence[str]) -> str:
    """`scripts` name files among the assets, which run in that order as one script."""
    script = _joined(scripts)
    # The browser itself then refuses any request, and any script but ours.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    header = element("h1", escape(title)) + parts.remark(subtitle) + _contents(sections[1:])
    body = element("header", header) + element("main", "\n".join(map(_section, sections)))
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        element("title", escape(title)),
        element("style", _joined(_STYLES)),
        "</head>",
        element("body", body + element("script", script)),
        "</html>\n",
    ]
    return "\n".join(lines)


def _contents(sections: Iterable[Section]) -> str:
    links = (element("a", escape(each.heading), href=f"#{each.name}") for each in sections)
    return element("nav", "".join(links), aria_label="Contents")


def _section(section: Section) -> str:
    heading = element("h2", escape(section.heading))
    return element("section", heading + section.content, id=section.name)


def _joined(names: Iterable[str]) -> str:
    return "\n".join(files(assets).joinpath(name).read_text(encoding="utf-8") for name in names)

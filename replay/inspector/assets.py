"""The page's files, joined into one script and one style sheet: for the server and for an export alike."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

STATIC = Path(__file__).with_name("static")
STYLES = ("theme", "controls", "pages", "session", "calls", "detail", "dialogue", "tabs")

# The modules keep to these two forms, which is what lets `script` join them without a bundler.
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|const|class) (\w+))", re.MULTILINE)


def page(head: str) -> str:
    return (STATIC / "index.html").read_text("utf-8").replace("<!-- assets -->", head)


def style() -> str:
    return "".join((STATIC / "css" / f"{name}.css").read_text("utf-8") for name in STYLES)


def script() -> str:
    """Every module in a scope of its own, after those that it imports."""
    sources = {path.stem: path.read_text("utf-8") for path in sorted((STATIC / "js").glob("*.js"))}
    imports = {name: [module for _, module in _IMPORT.findall(source)] for name, source in sources.items()}
    joined = ["const modules = {};"]
    for name in TopologicalSorter(imports).static_order():
        exported = ", ".join(found for _, found in _EXPORT.findall(sources[name]))
        body = _EXPORT.sub(r"\1", _IMPORT.sub(r"const \1 = modules.\2;", sources[name]))
        joined.append(f"modules.{name} = (() => {{\n{body}return {{ {exported} }};\n}})();")
    return "\n".join(joined)

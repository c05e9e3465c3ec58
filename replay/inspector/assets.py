"""The page's files: served one by one, or joined into a single script and style sheet for an export."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

STATIC = Path(__file__).with_name("static")
STYLES = ("theme", "controls", "pages", "session", "calls", "detail", "dialogue", "tabs")
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css"}

# The modules keep to these two forms, which is what lets `script` join them without a bundler.
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|const|class) (\w+))", re.MULTILINE)


def page(head: str) -> str:
    return (STATIC / "index.html").read_text("utf-8").replace("<!-- assets -->", head)


def served_files() -> dict[str, Path]:
    return {
        f"/static/{path.parent.name}/{path.name}": path for path in STATIC.glob("*/*") if path.suffix in MEDIA_TYPES
    }


def served_page() -> str:
    styles = [f'<link rel="stylesheet" href="static/css/{name}.css">' for name in STYLES]
    modules = [f'<link rel="modulepreload" href="{url[1:]}">' for url in sorted(served_files()) if url.endswith(".js")]
    return page("\n".join([*styles, *modules, '<script type="module" src="static/js/app.js"></script>']))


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

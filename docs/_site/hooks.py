"""What MkDocs needs beside docs/, so that the same Markdown serves the repository and the site."""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File

import classtally

ROOT = Path(__file__).parents[2]
FROM_THE_TOP = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "CONTRIBUTING.md": "contributing.md"}
LINK = re.compile(r'(?<=\]\()(?!https?:|#)[^)#]+|(?<=<img src=")[^"]+')


def on_files(files, config):
    """Add the pages at the top of the repository, and as text each source file that a page links to."""
    for name, page in FROM_THE_TOP.items():
        files.append(File.generated(config, page, abs_src_path=str(ROOT / name)))
    for page in files.documentation_pages():
        for path in LINK.findall(page.content_string):
            linked = in_repository(page, path)
            if site_path(linked).startswith("source/") and site_path(linked) not in files.src_uris:
                files.append(File.generated(config, site_path(linked), abs_src_path=str(ROOT / linked)))
    return files


def on_page_markdown(markdown, page, config, files):
    markdown = LINK.sub(lambda link: site_path(in_repository(page.file, link[0])), markdown)
    return markdown + reference() if page.file.src_uri == "api.md" else markdown


def in_repository(page, link):
    folder = "." if page.src_uri in FROM_THE_TOP.values() else "docs"
    return posixpath.normpath(posixpath.join(folder, link))


def site_path(path):
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return FROM_THE_TOP.get(path, f"source/{path}.txt")


def reference():
    """A directive of mkdocstrings for each public name and each adapter."""
    adapters = sorted(path.stem for path in (ROOT / "src/classtally/integrations").glob("[a-z]*.py"))
    lines = ["## classtally", *(f"::: classtally.{name}" for name in classtally.__all__)]
    lines += ["## Adapters", *(f"::: classtally.integrations.{name}" for name in adapters)]
    return "\n\n" + "\n\n".join(lines)

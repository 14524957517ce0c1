"""A MkDocs hook that adds the pages from outside docs/ to the site, with the README as its front page."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
PAGES = ("README.md", "CONTRIBUTING.md", "CHANGELOG.md", "LICENSE", "examples/README.md")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for page in PAGES:
        text = (
            (ROOT / page).read_text("utf-8").replace("](docs/", "](").replace("](LICENSE)", "](LICENSE.md)")
        )
        files.append(File.generated(config, page.removesuffix(".md") + ".md", content=text))
    return files

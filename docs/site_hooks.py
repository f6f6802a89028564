"""MkDocs hooks that bring the pages outside ``docs`` into the site, so their links are checked."""

from pathlib import Path

from mkdocs.structure.files import File

# Each such file in the repository, and its name in the site.
OUTSIDE_PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
    "benchmarks/README.md": "benchmarks.md",
}


def on_files(files, config):
    """Add the outside pages, with their links changed to suit their places in the site."""
    repository = Path(config.config_file_path).parent
    for path, name in OUTSIDE_PAGES.items():
        text = (repository / path).read_text(encoding="utf-8")
        text = text.replace("](../", "](").replace("](docs/", "](")
        for linked_path, linked_name in OUTSIDE_PAGES.items():
            text = text.replace(f"]({linked_path}", f"]({linked_name}")
        files.append(File.generated(config, name, content=text))
    return files

site_name: openset
site_description: A known class or "unknown" for each sample, at a false-alarm rate that you choose.
strict: true
hooks: [docs/site_hooks.py]
exclude_docs: |
  site_hooks.py
  __pycache__/

theme:
  name: material
  font: false # or every page would ask Google for fonts
  features: [content.code.copy, navigation.sections, search.highlight]

validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - install.md
      - tutorial.md
      - how-it-works.md
      - guides/app.md
  - Do a job:
      - guides/sort-photos.md
      - guides/inspect-parts.md
      - guides/audit.md
      - guides/faces.md
      - guides/call-graphs.md
      - guides/tables.md
      - guides/embeddings.md
      - guides/papers.md
      - guides/own-method.md
  - Put it to work:
      - guides/catch-more.md
      - reference/drift.md
      - guides/guard.md
      - guides/deploying.md
      - guides/on-a-line.md
      - guides/scale.md
  - Look something up:
      - reference/commands.md
      - reference/python.md
      - reference/api.md
      - reference/methods.md
      - reference/doc.md
      - reference/fd.md
      - reference/inputs.md
      - reference/images.md
      - reference/messy-data.md
      - reference/report.md
      - reference/limits.md
      - model-file.md
      - troubleshooting.md
      - glossary.md
  - Judge it:
      - threshold.md
      - Accuracy:
          - What to expect: accuracy.md
          - accuracy/pictures.md
          - accuracy/false-alarms.md
          - accuracy/catching-more.md
          - accuracy/messy-folders.md
          - accuracy/drift.md
          - accuracy/parts.md
          - accuracy/tables.md
          - accuracy/call-graphs.md
          - accuracy/audit.md
          - accuracy/faces.md
          - accuracy/guard.md
          - accuracy/large-sets.md
          - accuracy/doc.md
          - accuracy/fd.md
      - performance.md
      - benchmarks.md
  - The project:
      - changelog.md
      - credits.md
      - architecture.md
      - add-a-scorer.md
      - contributing.md

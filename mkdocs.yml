site_name: classtally
site_description: Streaming classification metrics, exact however the data was split
site_dir: build/site
strict: true
exclude_docs: _site/
hooks: [docs/_site/hooks.py]

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

theme:
  name: material
  font: false  # so that a page loads nothing from the network
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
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
            docstring_section_style: list
            docstring_options: {warnings: false}
            extensions: [docs/_site/live_objects.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - index.md
      - tutorial.md
      - migrating.md
  - Metrics:
      - metrics.md
      - inputs.md
      - curves.md
      - plots.md
      - spans.md
      - cases.md
  - Training:
      - training.md
      - adapters.md
      - devices.md
      - recipes.md
  - Logs:
      - logs.md
      - joins.md
      - answers.md
      - reports.md
      - gates.md
  - Live:
      - streams.md
      - watch.md
      - prometheus.md
  - Many machines:
      - shards.md
      - engines.md
  - Drawing conclusions:
      - uncertainty.md
      - comparing.md
      - leaderboard.md
      - diff.md
      - find.md
  - Reference:
      - api.md
      - flags.md
      - json.md
      - format.md
      - performance.md
      - changelog.md
  - Developing:
      - architecture.md
      - kernels.md
      - contributing.md

site_name: frame_metrics
strict: true
theme:
  name: material
  font: false  # Fonts would load from outside.
  features: [navigation.footer, search.highlight]
extra_css: [tables.css]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]
nav:
  - Guide: index.md
  - aligning.md
  - recipes.md
  - zeros.md
  - metrics.md
  - planning.md
  - backtests.md
  - decisions.md
  - reports.md
  - engines.md
  - migration.md
  - reference.md
  - speed.md
  - architecture.md
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 2
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            docstring_options: {returns_multiple_items: false, returns_named_value: false}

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
  - Tutorials:
      - Review a regression model: tutorial-regression.md
      - Review a forecast: tutorial-forecast.md
  - Tasks:
      - aligning.md
      - zeros.md
      - planning.md
      - backtests.md
      - decisions.md
      - reports.md
      - recipes.md
      - traps.md
      - engines.md
      - migration.md
  - Reference:
      - Functions: reference.md
      - metrics.md
      - columns.md
      - statistics.md
      - speed.md
      - architecture.md
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search:
      separator: '[\s\-.(]+'  # So that "fm.bins" finds bins.
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 2
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            docstring_options: {returns_multiple_items: false}
            docstring_section_style: list

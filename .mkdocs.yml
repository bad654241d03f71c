site_name: frame_metrics
strict: true
theme: readthedocs
nav:
  - Guide: index.md
  - zeros.md
  - metrics.md
  - planning.md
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

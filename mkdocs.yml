site_name: bagboost
site_description: Ensemble learning for tables
use_directory_urls: false
exclude_docs: /scripts/
hooks: [docs/scripts/root_pages.py]
watch: [README.md, CONTRIBUTING.md, src]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # web fonts would come from another host
  features: [content.code.copy, navigation.footer, search.highlight]
  palette: { primary: blue grey, accent: blue }
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            filters: ["!^_"]
            heading_level: 2
            inherited_members: true
            line_length: 90
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: README.md
  - Start:
      - getting-started.md
      - choosing.md
      - migrating.md
      - why-ensembles-work.md
      - command.md
      - input-rules.md
      - files.md
  - Methods:
      - boosting.md
      - time-series.md
      - forests.md
      - classic-ensembles.md
      - combiners.md
      - auto-ensemble.md
  - Using a model:
      - diagnostics.md
      - report.md
      - decisions.md
      - explanations.md
      - model-format.md
      - deployment.md
  - Beyond one table:
      - dask.md
      - federated.md
      - online.md
      - neural.md
      - llm.md
      - graph.md
      - rl.md
  - Measurements:
      - benchmarks.md
      - accuracy.md
  - API reference:
      - Overview: api/index.md
      - api/boosting.md
      - api/forests.md
      - api/classic-ensembles.md
      - api/combiners.md
      - api/files.md
      - api/diagnostics.md
      - api/dask.md
      - api/federated.md
      - api/online.md
      - api/neural.md
      - api/llm.md
      - api/graph.md
      - api/rl.md
      - api/errors.md
  - The project:
      - architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
      - Example data: examples/README.md
      - Licence: LICENSE.md

site_name: crash-triage
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
theme:
  name: mkdocs
  highlightjs: false  # It would be fetched from another site.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start:
      - Where to begin: index.md
      - Tutorial: tutorial.md
      - The ideas: ideas.md
      - Glossary: glossary.md
  - Tasks:
      - tables.md
      - running.md
      - report.md
      - research.md
      - your-own-model.md
      - choosing.md
      - scoring.md
      - review.md
      - recheck.md
      - counting.md
      - history.md
      - serving.md
      - http.md
      - mlflow.md
      - cohort.md
      - audit.md
  - Methods:
      - method.md
      - validation.md
      - leakage.md
      - predictors.md
      - neural.md
      - scales.md
      - speed.md
      - sources.md
  - Studies:
      - studies/index.md
      - studies/surveillance.md
      - studies/misreporting.md
      - studies/factors.md
      - studies/carriers.md
  - Reference:
      - commands.md
      - python.md
      - routes.md
      - config.md
      - files.md
      - limits.md
      - run-format.md
      - platforms.md
      - architecture.md

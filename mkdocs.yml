site_name: Reliomics
site_dir: build/site
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3
extra_css: [extra.css]

# `make docs` builds with --strict, which turns these warnings, and those about docstrings, into errors.
validation:
  anchors: warn
  absolute_links: warn
  unrecognized_links: warn
  omitted_files: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            show_labels: false
            members_order: source
            separate_signature: true
            show_signature_annotations: true
            line_length: 100
            docstring_section_style: list
            docstring_options: {returns_multiple_items: false, returns_named_value: false}

nav:
  - Home: index.md
  - Guides:
      - tutorial.md
      - case.md
      - cohort.md
      - import.md
      - sequences.md
      - signatures.md
      - classification.md
      - validation.md
      - manuscript.md
      - mr-preprocessing.md
      - regions.md
      - feature-maps.md
      - networks.md
      - pacs.md
      - container.md
      - python-api.md
      - pyradiomics.md
  - Reference:
      - commands.md
      - glossary.md
      - inputs.md
      - pet.md
      - tables.md
      - Outputs of run: outputs.md
      - features.md
      - ibsi.md
      - ibsi-filters.md
      - samplers.md
      - models.md
      - recipes.md
      - survival-statistics.md
      - methods.md
      - profile-format.md
      - study-format.md
      - service.md
      - conformance.md
      - api-reference.md
      - licences.md
  - Results:
      - Overview: results/index.md
      - Samplers: results/samplers.md
      - Reliability: results/reliability.md
      - ICC simulation: results/icc-simulation.md
      - Bin edges: results/bin-edges.md
      - MR preprocessing: results/mr-preprocessing.md
      - Shipped signatures: results/models.md
      - Lung check: results/scope.md
      - Survival: results/survival.md
      - Validation simulation: results/validation-simulation.md
      - Classification: results/classification.md
      - Deep features: results/deep-features.md
      - pyradiomics: results/pyradiomics.md
      - IBSI features: results/ibsi.md
      - Filters and maps: results/filters-and-maps.md
      - Speed: speed.md
      - Feature speed: results/feature-speed.md
      - Container: results/container.md
  - Development:
      - architecture.md
      - extending.md
      - contributing.md

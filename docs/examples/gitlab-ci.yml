# Runs the large tests only where they can pass. The runner has gpumem on its PATH.
large-tests:
  tags: [gpu]
  script:
    - >-
      gpumem check --require 'alloc>=8G' --require 'copy>=8G' --fail-code 77
      --format junit --output gpumem.xml -- pytest tests/large
  # Too small or no GPU is a warning. A faulty or busy GPU, or a failed test, fails the pipeline.
  allow_failure:
    exit_codes: 77
  artifacts:
    when: always
    reports:
      junit: gpumem.xml

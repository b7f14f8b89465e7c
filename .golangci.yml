version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # unused does not follow a generic interface to the methods that a handoff.Box promotes.
      - linters: [unused]
        text: '\w+Box is unused|Box\[T\]|field value is unused'
        path: '^(diff|render|internal/handoff)/'

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

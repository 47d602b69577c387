version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - misspell
    - nilnesserr
    - nolintlint
    - rowserrcheck
    - unconvert
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        # The writer keeps its first error for Flush.
        - (*bufio.Writer).Write
        - (*bufio.Writer).WriteString
    errorlint:
      # Leaving a cause unwrapped, with %v, is a choice about the API.
      errorf: false
    staticcheck:
      checks: [all, -QF1*, -ST1000, -ST1003, -ST1020, -ST1021, -ST1022]
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - asciicheck
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nakedret
    - nilnesserr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        benthos:
          files: ["**/internal/**", "!**/plugin/**", "!**/cmd/**", "!$test"]
          deny:
            - pkg: github.com/redpanda-data/benthos
              desc: only plugin/ and cmd/ know of Benthos
        # Each layer imports only those before it, so that imports follow the data. docs/architecture.md lists them.
        leaves:
          files: ["**/internal/change/**", "**/internal/fault/**", "**/internal/config/**", "**/internal/check/**", "**/internal/jsonscan/**", "**/internal/sqlddl/**", "**/internal/cores/**", "**/internal/heap/**", "**/internal/heap/**", "**/internal/lake/**", "!**/check/writetest/**", "!**/laketest/**", "!$test"]
          deny:
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/storage, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/catalog, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/vector, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/format, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/source, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/table, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/schema, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/write, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/optimize, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/verify, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/sync, desc: it is in a later layer}
        edges:
          files: ["**/internal/storage/**", "**/internal/catalog/**", "**/internal/vector/**", "**/internal/format/**", "**/internal/source/**", "!$test"]
          deny:
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/table, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/schema, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/write, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/optimize, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/verify, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/sync, desc: it is in a later layer}
        table:
          files: ["**/internal/table/**", "!$test"]
          deny:
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/schema, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/write, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/optimize, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/verify, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/sync, desc: it is in a later layer}
        schema:
          files: ["**/internal/schema/**", "!$test"]
          deny:
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/write, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/optimize, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/verify, desc: it is in a later layer}
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/sync, desc: it is in a later layer}
        data-plane:
          files: ["**/internal/write/**", "**/internal/optimize/**", "**/internal/verify/**", "!$test"]
          deny:
            - {pkg: github.com/dlc-iceberg/dlc-connect/internal/sync, desc: it is in a later layer}
        licence:
          deny:
            - pkg: github.com/redpanda-data/connect
              desc: it is not under an open-source licence
    misspell:
      ignore-rules: [resistent] # As the public samples spell it.
    gocritic:
      disabled-checks: [ifElseChain, appendAssign]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/dlc-iceberg/dlc-connect]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

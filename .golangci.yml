version: "2"

linters:
  enable:
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    # The layers of docs/architecture.md. Imports point down, never up, and never
    # sideways between gateways.
    depguard:
      rules:
        pure:
          files:
            - "**/internal/clock/**"
            - "**/internal/codec/**"
            - "**/internal/fault/**"
            - "**/internal/field/**"
            - "**/internal/message/**"
            - "**/internal/password/**"
            - "**/internal/record/**"
            - "**/internal/route/**"
            - "**/internal/runs/**"
            - "**/internal/socket/**"
            - "**/internal/version/**"
            - "**/internal/wake/**"
            - "!$test"
          list-mode: lax
          deny: &internal
            - pkg: github.com/ferrymq/ferry/internal/
              desc: not below this layer
          allow:
            - github.com/ferrymq/ferry/internal/field
            - github.com/ferrymq/ferry/internal/record
        storage:
          files:
            - "**/internal/journal/**"
            - "**/internal/state/**"
            - "**/internal/datadir/**"
            - "!$test"
          list-mode: lax
          deny: *internal
          allow:
            - github.com/ferrymq/ferry/internal/codec
            - github.com/ferrymq/ferry/internal/datadir
            - github.com/ferrymq/ferry/internal/journal
        shard:
          files:
            - "**/internal/shard/**"
            - "!$test"
          list-mode: lax
          deny: *internal
          allow:
            - github.com/ferrymq/ferry/internal/clock
            - github.com/ferrymq/ferry/internal/codec
            - github.com/ferrymq/ferry/internal/datadir
            - github.com/ferrymq/ferry/internal/fault
            - github.com/ferrymq/ferry/internal/journal
            - github.com/ferrymq/ferry/internal/state
            - github.com/ferrymq/ferry/internal/wake
        state-machines:
          files:
            - "**/internal/catalog/**"
            - "**/internal/delivery/**"
            - "**/internal/partition/**"
            - "!$test"
          list-mode: lax
          deny: *internal
          allow:
            - github.com/ferrymq/ferry/internal/clock
            - github.com/ferrymq/ferry/internal/codec
            - github.com/ferrymq/ferry/internal/fault
            - github.com/ferrymq/ferry/internal/field
            - github.com/ferrymq/ferry/internal/journal
            - github.com/ferrymq/ferry/internal/message
            - github.com/ferrymq/ferry/internal/partition
            - github.com/ferrymq/ferry/internal/password
            - github.com/ferrymq/ferry/internal/record
            - github.com/ferrymq/ferry/internal/route
            - github.com/ferrymq/ferry/internal/runs
            - github.com/ferrymq/ferry/internal/shard
            - github.com/ferrymq/ferry/internal/state
        broker:
          files:
            - "**/internal/broker/**"
            - "!$test"
          list-mode: lax
          deny: *internal
          allow:
            - github.com/ferrymq/ferry/internal/catalog
            - github.com/ferrymq/ferry/internal/delivery
            - github.com/ferrymq/ferry/internal/fault
            - github.com/ferrymq/ferry/internal/field
            - github.com/ferrymq/ferry/internal/message
            - github.com/ferrymq/ferry/internal/partition
            - github.com/ferrymq/ferry/internal/password
            - github.com/ferrymq/ferry/internal/route
            - github.com/ferrymq/ferry/internal/runs
            - github.com/ferrymq/ferry/internal/shard
            - github.com/ferrymq/ferry/internal/wake
        amqp:
          files:
            - "**/internal/gateway/amqp/**"
            - "!$test"
          list-mode: lax
          deny: *internal
          allow:
            - github.com/ferrymq/ferry/internal/broker
            - github.com/ferrymq/ferry/internal/fault
            - github.com/ferrymq/ferry/internal/field
            - github.com/ferrymq/ferry/internal/gateway/amqp/wire
            - github.com/ferrymq/ferry/internal/message
            - github.com/ferrymq/ferry/internal/runs
            - github.com/ferrymq/ferry/internal/socket
            - github.com/ferrymq/ferry/internal/version
            - github.com/ferrymq/ferry/internal/wake
        admin:
          files:
            - "**/internal/admin/**"
            - "!$test"
          list-mode: lax
          deny: *internal
          allow:
            - github.com/ferrymq/ferry/internal/broker
            - github.com/ferrymq/ferry/internal/fault
            - github.com/ferrymq/ferry/internal/password
        bench:
          files:
            - "**/internal/bench/**"
            - "!$test"
          list-mode: lax
          deny: *internal
          allow:
            - github.com/ferrymq/ferry/internal/field
            - github.com/ferrymq/ferry/internal/gateway/amqp/wire
            - github.com/ferrymq/ferry/internal/message
        server:
          files:
            - "**/internal/server/**"
            - "!$test"
          list-mode: lax
          deny: *internal
          allow:
            - github.com/ferrymq/ferry/internal/admin
            - github.com/ferrymq/ferry/internal/broker
            - github.com/ferrymq/ferry/internal/gateway/
    gocritic:
      # Appending to one buffer and keeping the result in another is how buffers are reused.
      disabled-checks: [appendAssign, ifElseChain]
    forbidigo:
      forbid:
        - pattern: ^(time\.(Now|Since|AfterFunc|Sleep)|net\..*|rand\..*)$
          msg: state machines are free of sockets, chance and the wall clock
  exclusions:
    rules:
      - linters: [forbidigo]
        path-except: internal/(catalog|delivery|partition)/

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/ferrymq/ferry]

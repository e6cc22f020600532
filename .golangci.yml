version: "2"

run:
  timeout: 10m
  allow-serial-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign

  exclusions:
    presets:
      - std-error-handling # Close, Flush, printing and os.Remove may go unchecked.

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true

    # Imports run one way: cmd → lepus → netio → engine → codec. Each rule denies the whole module
    # and then allows what lies below its layer. Tests may import upwards.
    depguard:
      rules:
        product:
          list-mode: lax
          files: ["!$test", "!${config-path}/cmd/**", "!${config-path}/test/**"]
          deny:
            - { pkg: github.com/lepusmq/lepus/cmd, desc: nothing imports a command }
            - { pkg: github.com/lepusmq/lepus/test, desc: the product does not import its tests }
        lepus:
          list-mode: lax
          files: ["${config-path}/*.go", "!$test"]
          deny:
            - { pkg: github.com/lepusmq/lepus/bench, desc: the broker does not need its load generator }
        netio:
          list-mode: lax
          files: ["${config-path}/netio/**", "!$test"]
          allow:
            - github.com/lepusmq/lepus/codec
            - github.com/lepusmq/lepus/config
            - github.com/lepusmq/lepus/ebpf
            - github.com/lepusmq/lepus/engine
            - github.com/lepusmq/lepus/netio
            - github.com/lepusmq/lepus/tuning
          deny:
            - { pkg: github.com/lepusmq/lepus, desc: netio imports only the layers below it }
        clients:
          list-mode: lax
          files: ["${config-path}/netio/cli/**", "${config-path}/netio/definitions/**", "!$test"]
          deny:
            - { pkg: github.com/lepusmq/lepus/netio/httpapi, desc: these work without the HTTP server }
        engine:
          list-mode: lax
          files: ["${config-path}/engine/**", "!$test"]
          allow:
            - github.com/lepusmq/lepus/codec/compress
            - github.com/lepusmq/lepus/codec/field
            - github.com/lepusmq/lepus/engine
            - github.com/lepusmq/lepus/tuning
          deny:
            - { pkg: github.com/lepusmq/lepus, desc: the engine knows no wire protocol and no layer above it }
            - { pkg: github.com/panjf2000/gnet, desc: the engine opens no socket }
            - { pkg: net, desc: the engine opens no socket }
        codec:
          list-mode: lax
          files: ["${config-path}/codec/**", "!$test"]
          allow: [github.com/lepusmq/lepus/codec]
          deny:
            - { pkg: github.com/lepusmq/lepus, desc: codec is the lowest layer }
        config:
          list-mode: lax
          files: ["${config-path}/config/**", "!$test"]
          allow:
            - github.com/lepusmq/lepus/codec
            - github.com/lepusmq/lepus/tuning
          deny:
            - { pkg: github.com/lepusmq/lepus, desc: config only reads settings }
        shm:
          list-mode: lax
          files: ["${config-path}/netio/shm/**", "!$test"]
          allow: [github.com/lepusmq/lepus/netio/shm]
          deny:
            - { pkg: github.com/lepusmq/lepus, desc: a client that imports it must not get the broker too }
        ebpf:
          list-mode: lax
          files: ["${config-path}/ebpf/**", "!$test"]
          allow: [github.com/lepusmq/lepus/ebpf]
          deny:
            - { pkg: github.com/lepusmq/lepus, desc: ebpf is a leaf }
        tuning:
          list-mode: lax
          files: ["${config-path}/tuning/**", "!$test"]
          allow: [github.com/lepusmq/lepus/tuning]
          deny:
            - { pkg: github.com/lepusmq/lepus, desc: tuning is a leaf }
        bench:
          list-mode: lax
          files: ["${config-path}/bench/**", "!$test"]
          allow:
            - github.com/lepusmq/lepus/bench
            - github.com/lepusmq/lepus/codec
            - github.com/lepusmq/lepus/netio/shm
            - github.com/lepusmq/lepus/tuning
          deny:
            - { pkg: github.com/lepusmq/lepus, desc: bench reaches a broker only over the wire }

# yaml-language-server: $schema=config.schema.json
# Try it: go run ./cmd/scheduler run
# Every field is described in docs/configuration.md.

redis:
  # The embedded engine needs no server, and keeps its data in .lockstep.
  # For several machines use redis://host:6379, here or in LOCKSTEP_REDIS_URL.
  url: embedded

jobs:
  # Runs once a tick, however many nodes there are.
  hello:
    schedule: "@every 2s"
    command: echo "hello from the tick at $LOCKSTEP_TICK"

  # Runs on request, one at a time for each name:
  #   go run ./cmd/scheduler enqueue greet '{"name": "Ada"}'
  greet:
    command: [echo, "hello, #{name}"]
    lock: {key: "greeting:#{name}"}

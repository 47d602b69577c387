redis:
  url: embedded
namespace: shop
admin:
  listen: off
locks: {watchdog: 20s, wait: 2s}
retention: {age: 7d, count: 1000}
queues:
  default: {concurrency: 8}
defaults:
  dir: app
  env: {APP_ENV: prod, PORT: 8080}
  on_failure: alert
  timezone: Europe/Berlin
  timeout: 10m
jobs:
  alert:
    command: [mail, -s, "#{job} failed", ops@shop.example]
  clean:
    schedule: "@hourly"
    command: ./clean-tmp.sh "${TMPDIR}" # à l'heure
    nodes: all
    on_failure: ""
    timeout: 0s
  report:
    schedule: "30 2 * * *"
    timezone: Asia/Tokyo
    overlap: queue
    missed: all
    missed_cap: 3
    args: {id: 9007199254740993, day: 2027-01-01, tags: [日報, true, null]}
    command: ./report.sh
    dir: /srv/app
    env: {APP_ENV: test}
  sync:
    command: [./sync, "#{customer}"]
    lock: {key: "customer:#{customer}", busy: skip}
    unique: {key: "#{customer}", for: 1h}
    rate: {limit: 10, per: 1m}
    backoff: {min: 1s, max: 1m}
    priority: -1
    attempts: 5
  ping:
    schedule: "@every 1m"
    http: {method: post, url: "https://shop.example/ping", headers: {accept: text/plain}}
  inventory.deduct:
    queue: stock
workflows:
  nightly:
    schedule: "@daily"
    args: {customer: 7}
    timeout: 2h
    lock: {key: nightly}
    steps:
      publish: {job: report, after: [review, extract]}
      review: {signal: approved, timeout: 1h, after: extract}
      extract: {job: sync, undo: clean}

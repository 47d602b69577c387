// Package config reads and checks config.yaml. What it returns is plain data with
// defaults merged and paths made absolute. A zero number or duration in it stands
// for the default of the package that uses it.
//
// The struct tags serve both the parser and config.schema.json: json names a field,
// jsonschema describes it, and zero:"ok" allows 0 or "" and negative:"ok" less, which
// are otherwise refused.
package config

import "time"

// A File is a checked config.yaml.
type File struct {
	Redis     Redis                `json:"redis,omitempty" jsonschema:"The server that holds all state."`
	Namespace string               `json:"namespace,omitempty" jsonschema:"Keeps applications on one server apart. Default: lockstep."`
	Node      string               `json:"node,omitempty" jsonschema:"This node's name. LOCKSTEP_NODE overrides it. Default: the host name."`
	DataDir   string               `json:"data_dir,omitempty" jsonschema:"The embedded engine's folder, relative to this file. Default: .lockstep."`
	Admin     Admin                `json:"admin,omitempty" jsonschema:"The dashboard, admin API and metrics."`
	Log       Log                  `json:"log,omitempty" jsonschema:"What is logged, and how."`
	Locks     Locks                `json:"locks,omitempty" jsonschema:"Defaults for every lock."`
	Drain     time.Duration        `json:"drain,omitempty" jsonschema:"How long running jobs may go on once the node is told to stop."`
	Retention Retention            `json:"retention,omitempty" jsonschema:"How long finished jobs are kept."`
	Queues    map[string]*Queue    `json:"queues,omitempty" jsonschema:"Settings by queue name."`
	Defaults  Settings             `json:"defaults,omitempty" jsonschema:"Settings for every job in this file; each may set its own."`
	Jobs      map[string]*Job      `json:"jobs,omitempty" jsonschema:"Jobs by name. One with neither command nor http adjusts a job declared in Go."`
	Workflows map[string]*Workflow `json:"workflows,omitempty" jsonschema:"Workflows by name."`
}

// Embedded is the Redis URL that selects the embedded engine.
const Embedded = "embedded"

// Redis says where state is kept.
type Redis struct {
	URL         Secret `json:"url,omitempty" jsonschema:"embedded, or a redis://, rediss://, unix://, redis+sentinel:// or redis+cluster:// URL. Required unless LOCKSTEP_REDIS_URL is set, which overrides it."`
	Partitions  int    `json:"partitions,omitempty" jsonschema:"Fixed when the namespace is first used. Default: 1, or 16 on Redis Cluster."`
	MinReplicas int    `json:"min_replicas,omitempty" zero:"ok" jsonschema:"Replicas that must have a write before it counts, even if none is connected."`
}

// Admin configures the admin server.
type Admin struct {
	// Listen is empty if the file turns the server off.
	Listen   string   `json:"listen,omitempty" jsonschema:"host:port, or off. Anything but loopback needs a token. Default: 127.0.0.1:8080."`
	Token    Secret   `json:"token,omitempty" jsonschema:"Required of every request, if set. LOCKSTEP_ADMIN_TOKEN overrides it."`
	ReadOnly bool     `json:"read_only,omitempty" jsonschema:"Refuse requests that change anything."`
	Hosts    []string `json:"hosts,omitempty" jsonschema:"Names by which it is reached, besides localhost, this machine's name and IP addresses. Others are refused."`
	// ByDefault means that the file names no address, so Listen is the default.
	ByDefault bool `json:"-"`
}

// Log configures the logger.
type Log struct {
	Level  LogLevel  `json:"level,omitempty" jsonschema:"Default: info."`
	Format LogFormat `json:"format,omitempty" jsonschema:"Default: auto, which is text on a terminal and JSON elsewhere."`
}

// LogLevel is debug, info, warn or error.
type LogLevel string

// LogFormat is auto, text or json.
type LogFormat string

func (LogLevel) choices() []string  { return []string{"debug", "info", "warn", "error"} }
func (LogFormat) choices() []string { return []string{"auto", "text", "json"} }

// Locks holds the defaults for every lock.
type Locks struct {
	Watchdog time.Duration `json:"watchdog,omitempty" jsonschema:"The lease that a live holder keeps renewing. Default: 30s."`
	Wait     time.Duration `json:"wait,omitempty" jsonschema:"How long callers in Go wait for a busy key. Default: 5s."`
}

// Retention bounds the finished jobs that are kept.
type Retention struct {
	Age   time.Duration `json:"age,omitempty" jsonschema:"Finished jobs older than this are deleted."`
	Count int           `json:"count,omitempty" jsonschema:"The oldest finished jobs beyond this number are deleted."`
}

// A Queue is one queue's settings.
type Queue struct {
	Concurrency int `json:"concurrency,omitempty" jsonschema:"Jobs of this queue that one node runs at once. Default: 64."`
}

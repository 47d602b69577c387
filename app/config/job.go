package config

import (
	"encoding/json"
	"time"
)

// A Job is an entry under jobs. At most one of Command and HTTP is set.
type Job struct {
	Name     string   `json:"-"`
	Position Position `json:"-"`

	Command *Command `json:"command,omitempty" jsonschema:"A string goes to sh -c as written. A list is run directly, with its templates filled in."`
	HTTP    *HTTP    `json:"http,omitempty" jsonschema:"A request to send. Any status but 2xx is a failure."`
	Trigger
	Settings

	secrets map[string]Secret
}

// DeclaredInGo reports whether the entry only adjusts a job that the program
// declares. Its zero fields then leave that job's own settings as they are.
func (j *Job) DeclaredInGo() bool { return j.Command == nil && j.HTTP == nil }

// Secrets returns the value of every ${NAME} in the job's file, by name, for
// keeping them out of output.
func (j *Job) Secrets() map[string]Secret { return j.secrets }

// A Trigger starts a job or workflow on a schedule.
type Trigger struct {
	Schedule string          `json:"schedule,omitempty" jsonschema:"5 or 6 cron fields, @daily and its kin, or @every 90s. Put it in quotes."`
	Args     json.RawMessage `json:"args,omitempty" jsonschema:"The arguments that each tick passes."`
}

// Ticks says how a schedule's ticks are treated.
type Ticks struct {
	Timezone  string        `json:"timezone,omitempty" jsonschema:"An IANA zone such as Europe/Berlin. Default: UTC."`
	Overlap   Overlap       `json:"overlap,omitempty" jsonschema:"What a tick does while its predecessor still runs. Default: skip."`
	Missed    Missed        `json:"missed,omitempty" jsonschema:"Which ticks run after downtime. Default: latest."`
	MissedCap int           `json:"missed_cap,omitempty" jsonschema:"The most ticks that missed: all makes up for."`
	Jitter    time.Duration `json:"jitter,omitempty" zero:"ok" jsonschema:"Delay each tick's job by up to this long."`
}

// AllNodes is the value of Nodes that runs each tick on every node.
const AllNodes = "all"

// Settings are the fields of a job that defaults can supply.
type Settings struct {
	Ticks
	Dir         string            `json:"dir,omitempty" jsonschema:"A command's working folder, relative to this file. Default: this file's folder."`
	Env         map[string]Secret `json:"env,omitempty" jsonschema:"Variables added to a command's environment."`
	Nodes       string            `json:"nodes,omitempty" zero:"ok" jsonschema:"all, or one node's name. Default: any one node."`
	Queue       string            `json:"queue,omitempty" jsonschema:"Default: default."`
	Priority    int               `json:"priority,omitempty" zero:"ok" negative:"ok" jsonschema:"Higher runs first within a queue. Default: 0."`
	Attempts    int               `json:"attempts,omitempty" jsonschema:"Attempts in all. Default: 1 for commands and requests."`
	Backoff     *Backoff          `json:"backoff,omitempty" jsonschema:"The pause between attempts, which doubles each time."`
	Timeout     time.Duration     `json:"timeout,omitempty" zero:"ok" jsonschema:"The limit for one attempt. Default: none for a command, 30s for a request."`
	StartWithin time.Duration     `json:"start_within,omitempty" zero:"ok" jsonschema:"Give the job up if it has not started this long after it was due."`
	OnFailure   string            `json:"on_failure,omitempty" zero:"ok" jsonschema:"A job to run when this one has failed for good. An empty string turns the default off."`
	Lock        *Lock             `json:"lock,omitempty" jsonschema:"Keys that the job holds while it runs."`
	Unique      *Unique           `json:"unique,omitempty" jsonschema:"Drops duplicates of the job."`
	Rate        *Rate             `json:"rate,omitempty" jsonschema:"Limits how often the job starts, across all nodes."`
}

// A Command is either a script for sh -c or a program with its arguments.
type Command struct {
	Script string
	Argv   []Text
}

// HTTP is a request.
type HTTP struct {
	Method  string          `json:"method,omitempty" jsonschema:"Default: GET, or POST if there is a body."`
	URL     Text            `json:"url" jsonschema:"An http:// or https:// URL."`
	Headers map[string]Text `json:"headers,omitempty" jsonschema:"Request headers."`
	Body    *Text           `json:"body,omitempty" jsonschema:"Default for POST, PUT and PATCH: the job's arguments as JSON."`
}

// Backoff is the pause between attempts.
type Backoff struct {
	Min       time.Duration `json:"min,omitempty" jsonschema:"The first pause."`
	Max       time.Duration `json:"max,omitempty" jsonschema:"The longest pause."`
	KeepPlace bool          `json:"keep_place,omitempty" jsonschema:"Keep later jobs for the same keys waiting meanwhile."`
}

// A Key is the text of a key template.
type Key string

// A Lock is a request for keys.
type Lock struct {
	Key Key `json:"key,omitempty" jsonschema:"A key template."`
	// Keys holds Key too, so it is the only one of the two that needs reading.
	Keys    []Key         `json:"keys,omitempty" jsonschema:"Several key templates, granted all or nothing."`
	Shared  bool          `json:"shared,omitempty" jsonschema:"Hold the keys together with other shared holders."`
	Permits int           `json:"permits,omitempty" jsonschema:"Let this many hold each key at once."`
	Wait    time.Duration `json:"wait,omitempty" jsonschema:"How long to wait for busy keys. Default: for ever."`
	Lease   time.Duration `json:"lease,omitempty" jsonschema:"A fixed lease, which is also the job's timeout. Default: renewed while the job runs."`
	AtLeast time.Duration `json:"at_least,omitempty" jsonschema:"Keep the keys this long even if the job ends sooner."`
	Busy    Busy          `json:"busy,omitempty" jsonschema:"What the job does when its keys are busy. Default: wait."`
}

// Unique drops duplicates of a job.
type Unique struct {
	Key   Key           `json:"key" jsonschema:"A key template. Jobs with the same key are duplicates."`
	Scope Scope         `json:"scope,omitempty" jsonschema:"How long a job keeps duplicates out. Default: until_finished, or period if for is set."`
	For   time.Duration `json:"for,omitempty" jsonschema:"The length of the period."`
}

// Rate limits how often a job starts.
type Rate struct {
	Key   Key           `json:"key,omitempty" jsonschema:"A key template. Each key has its own allowance. Default: the job's name."`
	Limit int           `json:"limit" jsonschema:"Starts allowed in each period."`
	Per   time.Duration `json:"per" jsonschema:"The length of the period."`
}

// Overlap is skip, queue, replace or allow; empty means skip.
type Overlap string

// Missed is latest, skip or all; empty means latest.
type Missed string

// Busy is wait or skip; empty means wait.
type Busy string

// Scope is until_started, until_finished or period.
type Scope string

func (Overlap) choices() []string { return []string{"skip", "queue", "replace", "allow"} }
func (Missed) choices() []string  { return []string{"latest", "skip", "all"} }
func (Busy) choices() []string    { return []string{"wait", "skip"} }
func (Scope) choices() []string   { return []string{"until_started", "until_finished", "period"} }

package app

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"regexp"

	"github.com/mattn/go-isatty"
	"go.uber.org/dig"
	"go.uber.org/fx/fxevent"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/lockstep-scheduler/lockstep/app/config"
)

// NewLogger returns a logger that writes to standard error. By default it logs
// from the level info, as text on a terminal and as JSON elsewhere.
func NewLogger(settings config.Log) *zap.Logger { return newLogger(settings, os.Stderr) }

func newLogger(settings config.Log, out *os.File) *zap.Logger {
	terminal := isatty.IsTerminal(out.Fd())
	fields := zap.NewProductionEncoderConfig()
	fields.TimeKey, fields.EncodeTime, fields.EncodeDuration = "time", zapcore.RFC3339NanoTimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder
	if settings.Format == "text" || settings.Format != "json" && terminal {
		encoder, fields.ConsoleSeparator = zapcore.NewConsoleEncoder, " "
		fields.EncodeTime, fields.EncodeLevel = zapcore.TimeEncoderOfLayout("2006-01-02 15:04:05.000"), zapcore.CapitalLevelEncoder
		if terminal && os.Getenv("NO_COLOR") == "" {
			fields.EncodeLevel = zapcore.CapitalColorLevelEncoder
		}
	}
	level, _ := zapcore.ParseLevel(string(settings.Level)) // info if it is not a level
	return zap.New(zapcore.NewCore(encoder(fields), zapcore.Lock(inert{out}), level))
}

// unescaped matches what a terminal acts on, and zap's escaping of a field leaves as it is.
var unescaped = regexp.MustCompile(`[\x7f-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

// inert writes whole log lines, with those characters spelt as in JSON.
type inert struct{ *os.File }

func (w inert) Write(line []byte) (int, error) {
	_, err := w.File.Write(unescaped.ReplaceAllFunc(line, func(char []byte) []byte {
		return fmt.Appendf(nil, `\u%04x`, bytes.Runes(char)[0])
	}))
	return len(line), err
}

// failures is an fx logger that prints only why a start or a stop failed.
type failures struct{}

func (failures) LogEvent(event fxevent.Event) {
	var err error
	switch e := event.(type) {
	case *fxevent.Started:
		err = e.Err
	case *fxevent.Stopped:
		err = e.Err
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, cmp.Or(dig.RootCause(err), err))
	}
}

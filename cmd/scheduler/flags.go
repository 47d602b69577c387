package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockstep-scheduler/lockstep/app/config"
)

// A value is a flag that a function reads.
type value func(text string) error

func (v value) Set(text string) error { return v(text) }
func (value) String() string          { return "" }
func (value) Type() string            { return "value" }

// durationFlag takes what config.yaml does, and 0.
func durationFlag(cmd *cobra.Command, target *time.Duration, name, usage string) {
	cmd.Flags().Var(value(func(text string) (err error) {
		if *target = 0; text != "0" {
			*target, err = config.ParseDuration(text)
		}
		if *target < 0 {
			return errors.New("it must not be negative")
		}
		return err
	}), name, usage)
}

// textFlag refuses an empty value: a shell variable that is not set must not widen a filter.
func textFlag(cmd *cobra.Command, target *string, name, usage string, complete cobra.CompletionFunc) {
	cmd.Flags().Var(value(func(text string) error {
		if *target = text; text == "" {
			return errors.New("it is empty")
		}
		return nil
	}), name, usage)
	if complete != nil {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete))
	}
}

func stateFlag[S ~string](cmd *cobra.Command, target *S, states []S) {
	names := mapped(states, func(s S) string { return string(s) })
	choices := strings.Join(names, ", ")
	cmd.Flags().Var(value(func(text string) error {
		if *target = S(strings.ToLower(text)); !slices.Contains(states, *target) {
			return errors.New("it must be one of " + choices)
		}
		return nil
	}), "state", "only those in this `STATE`: "+choices)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)))
}

func limitFlag(cmd *cobra.Command) *uint {
	return cmd.Flags().Uint("limit", 50, "list at most `N`; 0 lists all")
}

// parseTime reads RFC 3339, or a date with or without a time of day in a zone.
func parseTime(flag, text string, zone *time.Location) (time.Time, error) {
	if strings.EqualFold(text, "now") {
		return time.Now(), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1), zone); err == nil {
			return t, nil
		}
	}
	return time.Time{}, misuse("--%s: %q is not a time: write 2027-01-31, \"2027-01-31 14:30\" or 2027-01-31T14:30:00+01:00", flag, text)
}

// takes accepts from least to most arguments, or more if most is negative.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		usage := strings.TrimSuffix(cmd.UseLine(), " [flags]")
		switch {
		case len(args) < least:
			return fmt.Errorf("too few arguments for: %s", usage)
		case most >= 0 && len(args) > most:
			return fmt.Errorf("too many arguments for: %s\nPut one that has spaces or * in quotes", usage)
		}
		return nil
	}
}

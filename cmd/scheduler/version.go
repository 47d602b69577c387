package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func versionCommand(g *globals) *cobra.Command {
	return g.reporting(&cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			version := "(unknown)"
			if build, ok := debug.ReadBuildInfo(); ok {
				version = build.Main.Version
			}
			p := newPrinter(cmd, g.json)
			p.report(map[string]string{"version": version, "go": runtime.Version(), "os": runtime.GOOS, "arch": runtime.GOARCH}, func() {
				p.line("scheduler %s %s %s/%s", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			})
			return p.finish(nil)
		},
	})
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockstep-scheduler/lockstep/locking"
)

func locksCommand(g *globals) *cobra.Command {
	return g.family("locks", "See who holds and who waits for keys, and revoke holds",
		locksListCommand(g), locksRevokeCommand(g),
		&cobra.Command{
			Use:   "show KEY",
			Short: "Show a key's holders, and its waiters in order",
			Long: `Show a key's holders, and its waiters in order, up to 1,000 of each.
DEPTH is 1 plus the re-entries. A live holder keeps renewing its LEASE.`,
			Example:           "  scheduler locks show customer:1001",
			Args:              takes(1, 1),
			ValidArgsFunction: firstOnly(g.complete(keyNames)),
			RunE: g.connected(func(ctx context.Context, c *console, args []string) error {
				key, err := c.locks.Inspect(ctx, args[0])
				if err == nil {
					c.report(key, func() { c.describeKey(key) })
				}
				return err
			}),
		})
}

func locksListCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the keys in use with their oldest holder, the most contended first",
		Example: `  scheduler locks list
  scheduler locks list --prefix customer: --limit 0`,
		Args: takes(0, 0),
	}
	prefix, limit := cmd.Flags().String("prefix", "", "only keys that begin with `TEXT`"), limitFlag(cmd)
	cmd.RunE = g.connected(func(ctx context.Context, c *console, _ []string) error {
		seen := map[string]bool{}
		keys, more, err := collect(c, *limit, func(cursor string, size int) (keys []locking.KeyState, _ string, err error) {
			if cursor == "" {
				keys, err = c.locks.Contended(ctx, largestPage)
			}
			page, unlisted := c.locks.ListKeys(ctx, locking.KeyQuery{Prefix: *prefix, Cursor: cursor, Limit: size})
			return slices.DeleteFunc(append(keys, page.Keys...), func(k locking.KeyState) bool {
				defer func() { seen[k.Key] = true }()
				return seen[k.Key] || !strings.HasPrefix(k.Key, *prefix)
			}), page.Next, cmp.Or(err, unlisted)
		})
		if err != nil {
			return err
		}
		slices.SortFunc(keys, func(a, b locking.KeyState) int { return cmp.Or(b.Waiting-a.Waiting, cmp.Compare(a.Key, b.Key)) })
		list(c.printer, "keys in use", keys, more, "KEY HOLDERS WAITERS MODE HELD LEASE DEPTH NODE HOLDER", func(k locking.KeyState) []string {
			row := []string{k.Key, count(k.Holding), count(k.Waiting)}
			if len(k.Holders) == 0 {
				return append(row, when(k.Starts > 0, "rate"), "", "", "", "", "")
			}
			h := k.Holders[0]
			return append(row, modeOf(h.Party), span(h.Age), leaseOf(h), count(h.Depth), h.Node, nameOf(h.Party))
		})
		return nil
	})
	return cmd
}

func (c *console) describeKey(key locking.KeyState) {
	if key.Holding+key.Waiting+key.Starts == 0 {
		c.line("Key %s is free.", quoted(key.Key))
		return
	}
	c.line("Key %s has %s and %s.", quoted(key.Key), several(key.Holding, "holder"), several(key.Waiting, "waiter"))
	if key.Starts > 0 {
		c.line("Its rate limit counts %s.", several(key.Starts, "start"))
	}
	if len(key.Holders) > 0 {
		c.line("")
		table(c.printer, key.Holders, "HOLDER MODE HELD LEASE DEPTH TOKEN HOLD", func(h locking.Holder) []string {
			return []string{nameOf(h.Party), modeOf(h.Party), span(h.Age), leaseOf(h), count(h.Depth), strconv.FormatInt(h.Token, 10), h.ID}
		})
	}
	if len(key.Waiters) > 0 {
		c.line("")
		table(c.printer, key.Waiters, "WAITER MODE WAITED WHERE KEYS", func(w locking.Waiter) []string {
			return []string{
				nameOf(w.Party), modeOf(w.Party) + when(w.Nested, ",nested"), span(w.Age),
				cmp.Or(w.Node, "queue "+w.Queue), brief(strings.Join(w.Keys, " "), 50),
			}
		})
	}
}

func nameOf(p locking.Party) string {
	if p.JobID != "" {
		return fmt.Sprintf("job %s (%s)", p.JobID, p.JobKind)
	}
	return cmp.Or(brief(p.Label, 40), "a caller")
}

func modeOf(p locking.Party) string { return p.Mode + when(p.Permits > 0, "/"+count(p.Permits)) }

func leaseOf(h locking.Holder) string {
	return span(h.LeaseLeft) + when(h.Revoked, ",revoked") + when(h.Kept, ",kept")
}

func locksRevokeCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke KEY",
		Short: "Take a key away from its holders",
		Long: `Take a key away from its holders, by refusing their renewals. A holder is stopped
at its next renewal, and the key is free once it lets go or its lease ends, so two
holders never overlap. To stop a job that is merely slow, "jobs cancel" is quicker.`,
		Example: `  scheduler locks revoke customer:1001
  scheduler locks revoke catalog --hold web1~k3x9q2m7ab.1`,
		Args:              takes(1, 1),
		ValidArgsFunction: firstOnly(g.complete(keyNames)),
	}
	var hold string
	textFlag(cmd, &hold, "hold", "only the hold with this `ID`, from \"locks show\"", nil)
	cmd.RunE = g.connected(func(ctx context.Context, c *console, args []string) error {
		revoked, err := c.locks.Revoke(ctx, args[0], hold)
		if err != nil {
			return err
		} else if revoked == 0 {
			return exitNotFound.errorf("key %q has no hold%s", args[0], when(hold != "", " "+strconv.Quote(hold)))
		}
		key, err := c.locks.Inspect(ctx, args[0])
		var left time.Duration
		for _, h := range key.Holders {
			if h.Revoked {
				left = max(left, h.LeaseLeft)
			}
		}
		c.report(map[string]int64{"revoked": int64(revoked), "lease_left_ns": int64(left)}, func() {
			c.line("Revoked %s%s.", several(revoked, "hold"), when(left > 0, ", which will have ended within "+span(left)))
		})
		return err
	})
	return cmd
}

func keyNames(ctx context.Context, c *console, prefix string) ([]string, error) {
	page, err := c.locks.ListKeys(ctx, locking.KeyQuery{Prefix: prefix})
	return mapped(page.Keys, func(k locking.KeyState) string { return k.Key }), err
}

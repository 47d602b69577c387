package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/fx"

	"github.com/lockstep-scheduler/lockstep/examples/inventory/sale"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

var replicas = []string{"replica-1", "replica-2", "replica-3"}

func runSale(ctx context.Context, s settings) error {
	db, err := prepareDatabase(ctx, s.DB)
	if err != nil {
		return err
	}
	defer db.Close()
	var client *jobs.Client
	stop, err := startNode(ctx, s.config("buyers"), fx.Populate(&client))
	if err != nil {
		return err
	}
	defer stop()
	flash, err := sale.New(ctx, db, s.Orders)
	if err != nil {
		return err
	}

	fmt.Printf("%d replicas take %d orders. Half want the SKU %s, and there is too little of it.\n", len(replicas), s.Orders, flash.Hot)
	if err := sell(ctx, s, flash, client); err != nil {
		return err
	}
	audit, err := flash.Audit(ctx, db)
	if err != nil {
		return err
	}
	fmt.Printf("\n%s", audit)
	if err := audit.Err(); err != nil {
		return err
	}
	fmt.Println("\nThe audit passed.")
	return nil
}

// sell runs the replicas for as long as the sale takes, and shows its progress.
func sell(ctx context.Context, s settings, flash *sale.Sale, client *jobs.Client) error {
	start := s.startReplica
	if s.Chaos {
		c := &chaos{settings: s, locker: client.Locker(), processes: map[string]*process{}}
		start, flash.Before = c.start, c.strike
	}
	for _, name := range replicas {
		stop, err := start(ctx, name)
		if err != nil {
			return err
		}
		defer stop()
	}

	var progress sync.WaitGroup
	defer progress.Wait()
	done := make(chan struct{})
	defer close(done)
	progress.Go(func() {
		for ticks := time.Tick(time.Second); ; {
			select {
			case <-ticks:
				fmt.Printf("%d of %d orders answered\n", flash.Answered(), s.Orders)
			case <-done:
				return
			}
		}
	})
	return flash.Run(ctx, client)
}

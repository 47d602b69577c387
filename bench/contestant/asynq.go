package contestant

import (
	"context"
	"encoding/json"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-scheduler/lockstep/bench/harness"
)

// asynq, which by default keeps no record of a finished job.
var (
	Asynq       = System{harness.Contestant{Name: "asynq"}, openAsynq(unguarded)}
	AsynqLocked = System{harness.Contestant{Name: "asynq + rueidislock"}, openAsynq(waiting)}

	// AsynqPipelined only enqueues. It is aside for the same reason as [RedislockPipelined].
	AsynqPipelined = System{harness.Contestant{Name: "asynq, auto-pipelined", Aside: true}, func(_ context.Context, c *harness.Cell) (Queue, error) {
		client, err := peerClient(c).AutoPipeline()
		return asynqQueue{redis: c.Admin, client: asynq.NewClientFromRedisClient(client)}, err
	}}
)

type asynqQueue struct {
	redis  redis.UniversalClient
	client *asynq.Client
	guard  guard
}

func openAsynq(newGuard func(*harness.Cell) (guard, error)) func(context.Context, *harness.Cell) (Queue, error) {
	return func(_ context.Context, c *harness.Cell) (Queue, error) {
		client := peerClient(c)
		guard, err := newGuard(c)
		return asynqQueue{client, asynq.NewClientFromRedisClient(client), guard}, err
	}
}

func (q asynqQueue) Enqueue(ctx context.Context, job Job) error {
	payload, err := json.Marshal(job)
	if err != nil {
		return err
	}
	_, err = q.client.EnqueueContext(ctx, asynq.NewTask(job.Kind(), payload))
	return err
}

// Load uses goroutines, as asynq has no bulk call.
func (q asynqQueue) Load(ctx context.Context, jobs []Job) error {
	var group errgroup.Group
	group.SetLimit(64)
	for _, job := range jobs {
		group.Go(func() error { return q.Enqueue(ctx, job) })
	}
	return group.Wait()
}

func (q asynqQueue) Work(ctx context.Context, slots int, handle func(Job)) error {
	server := asynq.NewServerFromRedisClient(q.redis, asynq.Config{
		Concurrency:       slots,
		TaskCheckInterval: 10 * time.Millisecond, // an idle worker polls; the default is 1 s
		LogLevel:          asynq.ErrorLevel,
	})
	err := server.Start(asynq.HandlerFunc(func(ctx context.Context, task *asynq.Task) error {
		var job Job
		if err := json.Unmarshal(task.Payload(), &job); err != nil {
			return err
		}
		return q.guard(ctx, job, handle)
	}))
	if err != nil {
		return err
	}
	<-ctx.Done()
	server.Shutdown()
	return nil
}

func (q asynqQueue) Unfinished(context.Context) (int, error) {
	info, err := asynq.NewInspectorFromRedisClient(q.redis).GetQueueInfo("default")
	if err != nil {
		return 0, err
	}
	return info.Size - info.Completed, nil
}

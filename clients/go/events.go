package driftloop

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	driftloopv1 "driftloop/v1"
)

// Events is the stream of one run. Only one goroutine may read it, but any may close it.
type Events struct {
	ctx        context.Context
	cancel     context.CancelFunc
	ask        func(context.Context, *resumption) (eventStream, error)
	resumption *resumption
	stream     eventStream // nil between tries
	ended      error
}

type eventStream interface {
	Recv() (*driftloopv1.Event, error)
}

// RunStudy returns the events of a study, of which the last is its summary. The study starts at
// the first Recv. Cancelling ctx ends it, and the deadline of ctx covers all its tries.
//
// If the connection is lost, or the server is full or stopping, the study is asked for again. No
// event is lost or delivered twice, and a replay that differs ends with ErrDiverged.
func (c *Client) RunStudy(ctx context.Context, request *driftloopv1.RunStudyRequest) *Events {
	// Every try must send the same request, whatever the caller does with its own.
	copied := &driftloopv1.RunStudyRequest{}
	proto.Merge(copied, request)
	return c.newEvents(ctx, func(ctx context.Context, sofar *resumption) (eventStream, error) {
		again, err := sofar.requestFor(copied)
		if err != nil {
			return nil, typed(err, nil)
		}
		return driftloopv1.NewCycleServiceClient(c).RunStudy(ctx, again)
	})
}

// WatchRun returns the events of a detached run whose number is above after, until the run ends.
// It asks again as RunStudy does. Closing the events leaves the run going.
func (c *Client) WatchRun(ctx context.Context, runID string, after uint32) *Events {
	events := c.newEvents(ctx, func(ctx context.Context, sofar *resumption) (eventStream, error) {
		request := &driftloopv1.WatchRunRequest{RunId: runID, After: sofar.lastNumber}
		return driftloopv1.NewRunServiceClient(c).WatchRun(ctx, request)
	})
	events.resumption.lastNumber = after
	return events
}

func (c *Client) newEvents(
	ctx context.Context, ask func(context.Context, *resumption) (eventStream, error),
) *Events {
	ctx, cancel := context.WithCancel(ctx)
	return &Events{ctx: ctx, cancel: cancel, ask: ask, resumption: newResumption(c.retries)}
}

// Recv waits for the next event. It returns io.EOF after the last, and an *Error if the study
// failed. From then on it returns the same error.
func (e *Events) Recv() (*driftloopv1.Event, error) {
	for e.ended == nil {
		event, err := e.receive()
		if err != nil {
			e.stream = nil
			e.ended = e.pauseAfter(err)
			continue
		}
		var isNew bool
		if isNew, e.ended = e.resumption.isNew(event); isNew {
			return event, nil
		}
	}
	e.cancel()
	return nil, e.ended
}

// Close ends the stream. That cancels the work of RunStudy, unless it has already ended.
func (e *Events) Close() {
	e.cancel()
}

func (e *Events) receive() (*driftloopv1.Event, error) {
	if err := e.ctx.Err(); err != nil { // or events that have already arrived would still come
		return nil, typed(err, nil)
	}
	if e.stream == nil {
		stream, err := e.ask(e.ctx, e.resumption)
		if err != nil {
			return nil, err
		}
		e.stream = stream
	}
	return e.stream.Recv()
}

// pauseAfter waits until the next try is due, or returns the error that ends the stream.
func (e *Events) pauseAfter(cause error) error {
	deadline, _ := e.ctx.Deadline()
	pause, err := e.resumption.pauseAfter(cause, deadline)
	if err != nil {
		return err
	}
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-e.ctx.Done():
		return typed(e.ctx.Err(), nil)
	}
}

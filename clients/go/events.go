package driftloop

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	driftloopv1 "driftloop/v1"
)

// Events is the stream of one study. Only one goroutine may read it, but any may close it.
type Events struct {
	ctx        context.Context
	cancel     context.CancelFunc
	service    driftloopv1.CycleServiceClient
	request    *driftloopv1.RunStudyRequest
	resumption *resumption
	stream     driftloopv1.CycleService_RunStudyClient // nil between tries
	ended      error
}

// RunStudy returns the events of a study, of which the last is its summary. The study starts at
// the first Recv. Cancelling ctx ends it, and the deadline of ctx covers all its tries.
//
// If the connection is lost, or the server is full or stopping, the study is asked for again. No
// event is lost or delivered twice, and a replay that differs ends with ErrDiverged.
func (c *Client) RunStudy(ctx context.Context, request *driftloopv1.RunStudyRequest) *Events {
	ctx, cancel := context.WithCancel(ctx)
	// Every try must send the same request, whatever the caller does with its own.
	copied := &driftloopv1.RunStudyRequest{}
	proto.Merge(copied, request)
	return &Events{
		ctx:        ctx,
		cancel:     cancel,
		service:    driftloopv1.NewCycleServiceClient(c),
		request:    copied,
		resumption: newResumption(c.retries),
	}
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

// Close cancels the work on the server, unless the study has already ended.
func (e *Events) Close() {
	e.cancel()
}

func (e *Events) receive() (*driftloopv1.Event, error) {
	if err := e.ctx.Err(); err != nil { // or events that have already arrived would still come
		return nil, typed(err, nil)
	}
	if e.stream == nil {
		request, err := e.resumption.requestFor(e.request)
		if err != nil {
			return nil, typed(err, nil)
		}
		if e.stream, err = e.service.RunStudy(e.ctx, request); err != nil {
			return nil, err
		}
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

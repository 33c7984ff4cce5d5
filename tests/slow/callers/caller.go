// Caller makes one call for the tests, and prints what comes of it as JSON, one object a line.
//
// Its arguments are the address, the call, the retries and the timeout in milliseconds. The request
// comes on standard input.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"driftloop"
	driftloopv1 "driftloop/v1"
)

var kinds = map[string]error{
	"InvalidRequest":   driftloop.ErrInvalidRequest,
	"NotFound":         driftloop.ErrNotFound,
	"NotReady":         driftloop.ErrNotReady,
	"Unavailable":      driftloop.ErrUnavailable,
	"Unauthenticated":  driftloop.ErrUnauthenticated,
	"Diverged":         driftloop.ErrDiverged,
	"DeadlineExceeded": driftloop.ErrDeadlineExceeded,
}

func main() {
	if err := call(os.Args[1], os.Args[2], number(os.Args[3]), number(os.Args[4])); err != nil {
		report(fmt.Errorf("%w", err))
	}
}

func call(address, name string, retries, milliseconds int) error {
	if name == "access" {
		show(map[string]any{"text": fmt.Sprintf("%+v", driftloop.AccessFromEnvironment())})
		return nil
	}
	client, err := driftloop.Connect(address, driftloop.WithRetries(retries))
	if err != nil {
		return err
	}
	defer client.Close()
	timeout := time.Duration(milliseconds) * time.Millisecond
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	request := &driftloopv1.RunStudyRequest{}
	must(0, proto.Unmarshal(must(io.ReadAll(os.Stdin)), request))

	if name == "estimate" {
		estimate, err := driftloopv1.NewCycleServiceClient(client).EstimateStudy(ctx, request)
		if err == nil {
			showMessage(estimate)
		}
		return err
	}
	if name == "measure" {
		return measure(ctx, client, request.TaskSet.Tasks[0].Code)
	}
	var events *driftloop.Events
	if name == "detach" {
		run := &driftloopv1.StartRunRequest_Study{Study: request}
		start := &driftloopv1.StartRunRequest{Key: "go", Run: run}
		info, err := driftloopv1.NewRunServiceClient(client).StartRun(ctx, start)
		if err != nil {
			return err
		}
		events = client.WatchRun(ctx, info.RunId, 1)
	} else {
		events = client.RunStudy(ctx, request)
	}
	defer events.Close()
	for {
		event, err := events.Recv()
		if err != nil {
			if _, again := events.Recv(); again != err {
				panic("a stream that has ended must stay so")
			}
			if err == io.EOF {
				return nil
			}
			return err
		}
		showMessage(event)
		if event.GetToken() != nil && name == "close-events" {
			go events.Close()
		}
		if event.GetToken() != nil && name == "close-client" {
			go client.Close()
		}
	}
}

// measure shows the answer to one call, and then that to a stream.
func measure(ctx context.Context, client *driftloop.Client, code string) error {
	service := driftloopv1.NewCycleServiceClient(client)
	request := &driftloopv1.MeasureRequest{Code: code, NoCache: true}
	found, err := service.Measure(ctx, request)
	if err != nil {
		return err
	}
	showMessage(found)
	stream := must(service.MeasureMany(ctx))
	must(0, stream.Send(request))
	must(0, stream.CloseSend())
	showMessage(must(stream.Recv()))
	return nil
}

func report(err error) {
	var failure *driftloop.Error
	if !errors.As(err, &failure) {
		show(map[string]any{"kind": "BadAccess", "text": err.Error()})
		return
	}
	kind := "Driftloop"
	for name, each := range kinds {
		if errors.Is(err, each) {
			kind = name
		}
	}
	show(map[string]any{
		"kind":       kind,
		"code":       status.Code(failure),
		"reason":     failure.Reason,
		"request_id": failure.RequestID,
		"text":       err.Error(),
	})
}

func showMessage(message proto.Message) {
	show(map[string]any{"message": must(proto.Marshal(message))})
}

func show(fields map[string]any) {
	fmt.Println(string(must(json.Marshal(fields))))
}

func number(text string) int {
	return must(strconv.Atoi(text))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

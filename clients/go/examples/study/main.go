// Study runs a small study on the server at HOST:PORT, and prints each step as it comes.
//
// Stop the server while it runs and start it again, and the study goes on where it was.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"google.golang.org/protobuf/proto"

	"driftloop"
	driftloopv1 "driftloop/v1"
)

func main() {
	address := "127.0.0.1:50051"
	if len(os.Args) > 1 {
		address = os.Args[1]
	}
	if err := study(address); err != nil {
		if errors.Is(err, driftloop.ErrUnavailable) {
			fmt.Fprintf(os.Stderr, "Is `driftloop serve` running at %s?\n", address)
		}
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func study(address string) error {
	client, err := driftloop.Connect(address)
	if err != nil {
		return err
	}
	defer client.Close()

	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	events := client.RunStudy(ctx, &driftloopv1.RunStudyRequest{
		TaskSet: &driftloopv1.TaskSet{Limit: 2},
		Options: &driftloopv1.Options{Cycles: proto.Uint32(1)},
	})
	defer events.Close()

	for {
		event, err := events.Recv()
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
		if step := event.GetStep(); step != nil {
			fmt.Printf("%s, step %d: %q\n", step.TaskId, step.Index, step.Content)
		}
		// A metric that was not measured is absent, and never zero.
		if loss, isMeasured := event.GetSummary().GetMetrics()["loss_code"]; isMeasured {
			fmt.Println("loss_code", loss.GetValue())
		}
	}
}

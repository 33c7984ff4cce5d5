package driftloop

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	driftloopv1 "driftloop/v1"
)

const reasoningKept = 20 // characters, which show that there was some

// slimmed returns a copy of the event that has only what resuming needs.
func slimmed(event *driftloopv1.Event) *driftloopv1.Event {
	slim := proto.Clone(event).(*driftloopv1.Event)
	generation := slim.GetPrediction().GetGeneration()
	if step := slim.GetStep(); step != nil {
		step.Execution, generation = nil, step.Generation
	}
	if reasoning := []rune(generation.GetReasoning()); len(reasoning) > reasoningKept {
		generation.Reasoning = string(reasoning[:reasoningKept])
	}
	return slim
}

// joined appends events to a run file, which may be gzipped, or absent, or torn at its end.
func joined(earlier *driftloopv1.File, events []*driftloopv1.Event) (*driftloopv1.File, error) {
	text, err := wholeLines(earlier.GetContent())
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed) // it keeps the first error of a write for Close
	packer.Write(text)
	for _, event := range events {
		line, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(event)
		if err != nil {
			return nil, err
		}
		packer.Write(append([]byte("\n"), line...))
	}
	name := earlier.GetName()
	if name == "" {
		name = "the earlier run"
	}
	err = packer.Close()
	return &driftloopv1.File{Name: name, Content: packed.Bytes()}, err
}

// wholeLines returns the text of a run file, without a last line that was cut short.
func wholeLines(content []byte) ([]byte, error) {
	if bytes.HasPrefix(content, []byte("\x1f\x8b")) {
		unpacker, err := gzip.NewReader(bytes.NewReader(content))
		if err != nil {
			return nil, err
		}
		if content, err = io.ReadAll(unpacker); err != nil {
			return nil, err
		}
	}
	content = bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\ufeff")))
	if lastLine := bytes.LastIndexByte(content, '\n') + 1; !json.Valid(content[lastLine:]) {
		return content[:lastLine], nil
	}
	return content, nil
}

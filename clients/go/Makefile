# Builds against Debian's Go libraries, with no network. With a module proxy, use `go` itself.

BUILD := $(abspath ../../build/go)
GO := cd $(BUILD) && GO111MODULE=off GOPATH=$(BUILD):/usr/share/gocode go

.PHONY: example link

example: link
	$(GO) vet driftloop driftloop/examples/study
	$(GO) build -o study driftloop/examples/study

link:
	@mkdir -p $(BUILD)/src
	@ln -sfn $(CURDIR) $(BUILD)/src/driftloop

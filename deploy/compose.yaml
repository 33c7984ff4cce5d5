# First:                      export DRIFTLOOP_TOKEN=$(openssl rand -hex 32)
# Once, to fill the volumes:  docker compose run --rm fetch
# Then:                       docker compose up --wait
name: driftloop

x-driftloop: &driftloop
  image: driftloop
  build: ..
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  mem_limit: 6g  # the server's 2 GiB, and 1 GiB for each of 4 programs
  cpus: 2

x-environment: &environment
  DRIFTLOOP_MODELS: ${DRIFTLOOP_MODELS:-HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0}

services:
  driftloop:
    <<: *driftloop
    environment:
      <<: *environment
      DRIFTLOOP_LISTEN: 0.0.0.0:50051
      DRIFTLOOP_MAX_PROGRAMS: "4"
      DRIFTLOOP_TOKEN: ${DRIFTLOOP_TOKEN:?set a token, which callers must send}
    ports: ["127.0.0.1:50051:50051"]  # for other hosts, add TLS
    stop_grace_period: 30s  # it drains for 25
    volumes: ["models:/models:ro", "cache:/cache"]
    restart: unless-stopped

  fetch:
    <<: *driftloop
    profiles: [fetch]
    command: [serve, --fetch-only]
    environment:
      <<: *environment
      HF_HUB_OFFLINE: "0"
      HF_TOKEN:
    volumes: ["models:/models", "cache:/cache"]

volumes:
  models:
  cache:

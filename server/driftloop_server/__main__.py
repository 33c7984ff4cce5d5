from driftloop_server.cli.main import main

if __name__ == "__main__":  # a server's worker processes import this module again
    main(prog_name="driftloop")

"""Runs programs against the TypeScript client, which `make test` and `make test-fast` build."""

import json
import subprocess

from folders import ROOT

PACKAGE = ROOT / "clients/typescript"


def node(*arguments):
    finished = subprocess.run(["node", *arguments], cwd=PACKAGE, capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, ""), finished.stderr
    return finished.stdout


def result_of(address, body, request=None, **options):
    """What the body returns, or the error that it throws. It has `client` and `request`."""
    kind = type(request).__name__ if request else "RunStudyRequest"
    program = f"""
        import {{ fromBinary, toBinary }} from "@bufbuild/protobuf";
        import {{ Client, messages as m }} from "driftloop-client";
        const client = new Client({json.dumps(address)}, {json.dumps(options)});
        const bytes = Buffer.from("{request.SerializeToString().hex() if request else ""}", "hex");
        const request = fromBinary(m.{kind}Schema, bytes);
        const hex = (event) => Buffer.from(toBinary(m.EventSchema, event)).toString("hex");
        const result = await (async () => {{ {body} }})()
            .catch((error) => ({{ code: error.code, message: error.message }}));
        console.log(JSON.stringify(result));
        client.close();
    """
    return json.loads(node("--input-type=module", "--eval", program))

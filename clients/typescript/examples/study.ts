// With `driftloop serve` running: npm run example -- [HOST:PORT]

import { Client } from "driftloop-client";

const client = new Client(process.argv[2]);
const request = { taskSet: { limit: 2 }, options: { cycles: 1 } };

for await (const { event } of client.runStudy(request, { signal: AbortSignal.timeout(300_000) })) {
  if (event.case === "step") {
    console.log(
      `${event.value.taskId}, step ${event.value.index}: ${JSON.stringify(event.value.content)}`,
    );
  } else if (event.case === "summary") {
    console.log("loss_code", event.value.metrics["loss_code"]?.value);
  }
}
client.close();

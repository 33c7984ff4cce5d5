import com.google.protobuf.Message;
import com.google.protobuf.Struct;
import com.google.protobuf.util.JsonFormat;
import com.google.protobuf.util.Values;
import driftloop.Access;
import driftloop.Client;
import driftloop.DriftloopException;
import driftloop.Events;
import driftloop.v1.CycleServiceGrpc;
import driftloop.v1.Event;
import driftloop.v1.MeasureRequest;
import driftloop.v1.MeasureResponse;
import driftloop.v1.RunServiceGrpc;
import driftloop.v1.RunStudyRequest;
import driftloop.v1.StartRunRequest;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Base64;
import java.util.Map;
import java.util.concurrent.CompletableFuture;

/**
 * Makes one call for the tests, and prints what comes of it as JSON, one object a line.
 *
 * <p>Its arguments are the address, the call, the retries and the timeout in milliseconds. The
 * request comes on standard input.
 */
public class Caller {
  public static void main(String[] arguments) throws IOException {
    try {
      Duration timeout = Duration.ofMillis(Long.parseLong(arguments[3]));
      call(arguments[0], arguments[1], Integer.parseInt(arguments[2]), timeout);
    } catch (IllegalArgumentException | UncheckedIOException error) {
      show(Map.of("kind", "BadAccess", "text", error.getMessage()));
    } catch (DriftloopException error) {
      show(
          Map.of(
              "kind", error.getClass().getSimpleName().replace("Exception", ""),
              "code", error.code().value(),
              "reason", error.reason(),
              "request_id", error.requestId(),
              "text", error.getMessage()));
    }
  }

  private static void call(String address, String name, int retries, Duration timeout)
      throws IOException {
    if (name.equals("access")) {
      show(Map.of("text", Access.fromEnvironment().toString()));
      return;
    }
    RunStudyRequest request = RunStudyRequest.parseFrom(System.in);
    try (Client client = Client.connect(address, Access.fromEnvironment(), retries)) {
      if (name.equals("estimate")) {
        try {
          showMessage(CycleServiceGrpc.newBlockingStub(client.channel()).estimateStudy(request));
          return;
        } catch (StatusRuntimeException error) {
          throw DriftloopException.from(error);
        }
      }
      if (name.equals("measure")) {
        measure(client, request.getTaskSet().getTasks(0).getCode());
        return;
      }
      try (Events events =
          name.equals("detach") ? detach(client, request) : client.runStudy(request, timeout)) {
        for (Event event : events) {
          showMessage(event);
          if (event.hasToken() && name.equals("close-events")) {
            new Thread(events::close).start();
          }
          if (event.hasToken() && name.equals("close-client")) {
            new Thread(client::close).start();
          }
        }
        if (events.iterator().hasNext()) {
          throw new AssertionError("a stream that has ended must stay so");
        }
      }
    }
  }

  private static Events detach(Client client, RunStudyRequest request) {
    var start = StartRunRequest.newBuilder().setKey("java").setStudy(request).build();
    var info = RunServiceGrpc.newBlockingStub(client.channel()).startRun(start);
    return client.watchRun(info.getRunId(), 1);
  }

  /** Shows the answer to one call, and then that to a stream. */
  private static void measure(Client client, String code) throws IOException {
    var request = MeasureRequest.newBuilder().setCode(code).setNoCache(true).build();
    showMessage(CycleServiceGrpc.newBlockingStub(client.channel()).measure(request));
    var answer = new CompletableFuture<MeasureResponse>();
    var requests =
        CycleServiceGrpc.newStub(client.channel())
            .measureMany(
                new StreamObserver<>() {
                  public void onNext(MeasureResponse response) {
                    answer.complete(response);
                  }

                  public void onError(Throwable error) {
                    answer.completeExceptionally(error);
                  }

                  public void onCompleted() {}
                });
    requests.onNext(request);
    requests.onCompleted();
    showMessage(answer.join());
  }

  private static void showMessage(Message message) throws IOException {
    show(Map.of("message", Base64.getEncoder().encodeToString(message.toByteArray())));
  }

  private static void show(Map<String, Object> fields) throws IOException {
    Struct.Builder object = Struct.newBuilder();
    fields.forEach(
        (name, value) ->
            object.putFields(
                name, value instanceof Integer number ? Values.of(number) : Values.of("" + value)));
    System.out.println(JsonFormat.printer().omittingInsignificantWhitespace().print(object));
  }
}

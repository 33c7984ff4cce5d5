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
import driftloop.v1.RunStudyRequest;
import io.grpc.StatusRuntimeException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Base64;
import java.util.Map;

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
      try (Events events = client.runStudy(request, timeout)) {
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

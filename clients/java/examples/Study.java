import driftloop.Client;
import driftloop.Events;
import driftloop.UnavailableException;
import driftloop.v1.Estimate;
import driftloop.v1.Event;
import driftloop.v1.Options;
import driftloop.v1.RunStudyRequest;
import driftloop.v1.Step;
import driftloop.v1.TaskSet;
import java.time.Duration;

/**
 * Runs a small study on the server at HOST:PORT, and prints each step as it comes.
 *
 * <p>Stop the server while it runs and start it again, and the study goes on where it was.
 */
public class Study {
  public static void main(String[] arguments) {
    String address = arguments.length > 0 ? arguments[0] : "127.0.0.1:50051";
    RunStudyRequest request =
        RunStudyRequest.newBuilder()
            .setTaskSet(TaskSet.newBuilder().setLimit(2))
            .setOptions(Options.newBuilder().setCycles(1))
            .build();

    try (Client client = Client.connect(address);
        Events events = client.runStudy(request, Duration.ofMinutes(5))) {
      for (Event event : events) {
        if (event.hasStep()) {
          Step step = event.getStep();
          String content = step.getContent().replace("\n", "\\n");
          System.out.printf("%s, step %d: %s%n", step.getTaskId(), step.getIndex(), content);
        }
        // A metric that was not measured is absent, and never zero.
        Estimate loss = event.getSummary().getMetricsMap().get("loss_code");
        if (loss != null) {
          System.out.println("loss_code " + loss.getValue());
        }
      }
    } catch (UnavailableException error) {
      System.err.printf("Is `driftloop serve` running at %s?%n%s%n", address, error.getMessage());
      System.exit(1);
    }
  }
}

package driftloop;

import driftloop.v1.Event;
import driftloop.v1.RunStudyRequest;
import driftloop.v1.Started;
import io.grpc.Deadline;
import io.grpc.Status;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.TimeUnit;

/** This remembers what one study has delivered, over all its tries. */
final class Resumption {
  private static final double FIRST_PAUSE_MILLIS = 500;
  private static final double LONGEST_PAUSE_MILLIS = 8000;
  private static final Set<String> REFUSALS = Set.of("OVERLOADED", "DRAINING");

  private final Deadline deadline; // null for none
  private final Map<String, String> delivered = new HashMap<>();
  // For each step that is being streamed, these hold its text so far, in all tries and in this one.
  private final Map<String, String> streamed = new HashMap<>();
  private final Map<String, String> replayed = new HashMap<>();
  // An endpoint's replies are in no cache, so the next try brings them along.
  private final List<Event> paidFor = new ArrayList<>();
  private final Set<String> failedChains = new HashSet<>();

  private final int retries;
  private int failures;
  private boolean wasReached;
  private int lastNumber;

  Resumption(int retries, Deadline deadline) {
    this.retries = retries;
    this.deadline = deadline;
  }

  /** Returns the request for the next try, which resumes if an endpoint has been paid. */
  RunStudyRequest requestFor(RunStudyRequest request) {
    if (paidFor.isEmpty()) {
      return request;
    }
    return request.toBuilder().setResume(Recording.joined(request.getResume(), paidFor)).build();
  }

  /** Returns the number of the last event of a detached run that was delivered, or 0. */
  int lastNumber() {
    return lastNumber;
  }

  /**
   * Returns what is still to be delivered of the event, without its id.
   *
   * @throws DivergedException If another event was delivered under the same key.
   */
  Optional<Event> newPartOf(Event received) {
    if (received.hasNumber()) { // a detached run is never replayed
      lastNumber = received.getNumber();
      wasReached = true;
      failures = 0;
      return Optional.of(received);
    }
    String key = received.getId().getKey();
    String digest = received.getId().getDigest();
    Event event = received.toBuilder().clearId().build();
    if (event.hasToken()) {
      return newTextOf(key, event);
    }
    if (digest.equals(delivered.get(key))) {
      return Optional.empty();
    }
    if (delivered.containsKey(key) && !failedChains.contains(key)) {
      throw diverged(key);
    }
    remember(key, event);
    delivered.put(key, digest);
    failures = 0;
    streamed.remove(key);
    replayed.remove(key);
    return Optional.of(event);
  }

  /** Returns the milliseconds to wait before the next try. Throws if there is to be none. */
  long pauseAfter(DriftloopException error) {
    boolean isRefusal = REFUSALS.contains(error.reason());
    wasReached |= isRefusal || !delivered.isEmpty();
    boolean isDrop = error.code() == Status.Code.UNAVAILABLE && error.reason().isEmpty();
    if (!(isRefusal || isDrop && wasReached) || failures >= retries) {
      throw error;
    }
    double least = Math.min(FIRST_PAUSE_MILLIS * Math.pow(2, failures), LONGEST_PAUSE_MILLIS);
    long pause = Math.round(least * (1 + 0.4 * Math.random()));
    if (deadline != null && deadline.timeRemaining(TimeUnit.MILLISECONDS) <= pause) {
      String message = "no time is left to ask again: " + error.getMessage();
      throw DriftloopException.of(Status.DEADLINE_EXCEEDED.withDescription(message));
    }
    failures++;
    replayed.clear();
    return pause;
  }

  private void remember(String key, Event event) {
    Started started = event.getStarted();
    boolean hasEndpoint =
        !started.getModel().getEndpointModel().isEmpty()
            || !started.getDescriber().getEndpointModel().isEmpty()
            || !started.getWriter().getEndpointModel().isEmpty();
    if (retries <= 0 || (paidFor.isEmpty() && !hasEndpoint)) {
      return;
    }
    paidFor.add(Recording.slimmed(event));
    if (event.hasChainError() || !event.getPrediction().getError().isEmpty()) {
      failedChains.add(key); // a resumed run tries it again
    }
  }

  /** Returns the token cut to the text that was not yet delivered, if it has any. */
  private Optional<Event> newTextOf(String key, Event event) {
    if (delivered.containsKey(key)) {
      return Optional.empty();
    }
    String earlier = streamed.getOrDefault(key, "");
    String text = replayed.merge(key, event.getToken().getText(), String::concat);
    if (earlier.startsWith(text)) {
      return Optional.empty();
    }
    if (!text.startsWith(earlier)) {
      throw diverged(key);
    }
    streamed.put(key, text);
    Event.Builder cut = event.toBuilder();
    cut.getTokenBuilder().setText(text.substring(earlier.length()));
    return Optional.of(cut.build());
  }

  private static DriftloopException diverged(String key) {
    String message =
        "the stream dropped, and asked again the server gave something else for %s. "
            + "The two runs cannot be joined, so start again";
    return DriftloopException.of(Status.ABORTED.withDescription(message.formatted(key)));
  }
}

package driftloop;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import driftloop.v1.Event;
import io.grpc.Context;
import io.grpc.Contexts;
import io.grpc.Deadline;
import io.grpc.ManagedChannel;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.util.Iterator;
import java.util.NoSuchElementException;
import java.util.concurrent.CountDownLatch;
import java.util.function.BiFunction;

/**
 * This is the stream of one run, which can be read once. Reading waits for the next event, and
 * throws a {@link DriftloopException} if the call has failed or was cancelled.
 *
 * <p>Only one thread may read it, but any may close it.
 */
public final class Events implements Iterable<Event>, AutoCloseable {
  private static final long RECONNECT_MILLIS = 2000;

  private final ManagedChannel channel;
  private final BiFunction<Resumption, Deadline, Iterator<Event>> call;
  private final Deadline deadline;
  private final Resumption resumption;
  private final Context.CancellableContext context = Context.current().withCancellation();
  private final CountDownLatch cancelled = new CountDownLatch(1);

  private Iterator<Event> stream; // null between tries
  private Event upcoming;
  private boolean isFinished;
  private DriftloopException failure;

  /** {@code call} makes one try, given what the earlier ones have delivered. */
  Events(
      ManagedChannel channel,
      BiFunction<Resumption, Deadline, Iterator<Event>> call,
      int retries,
      Deadline deadline) {
    this.channel = channel;
    this.call = call;
    this.deadline = earlierOf(deadline, context.getDeadline());
    this.resumption = new Resumption(retries, this.deadline);
    context.addListener(ignored -> cancelled.countDown(), Runnable::run);
  }

  /** Returns an iterator over the events that have not yet been read. */
  @Override
  public Iterator<Event> iterator() {
    return new Iterator<>() {
      @Override
      public boolean hasNext() {
        return awaitEvent();
      }

      @Override
      public Event next() {
        if (!awaitEvent()) {
          throw new NoSuchElementException("the study has ended");
        }
        Event event = upcoming;
        upcoming = null;
        return event;
      }
    };
  }

  /** Ends the stream. That cancels the work of a study, but not that of a detached run. */
  @Override
  public void close() {
    context.cancel(null);
  }

  /** Waits until there is an upcoming event or the study has ended, and says if there is one. */
  private boolean awaitEvent() {
    while (upcoming == null && !isFinished && failure == null) {
      try {
        receiveOrPause();
      } catch (DriftloopException error) {
        failure = error;
      }
    }
    if (upcoming == null) {
      close();
    }
    if (failure != null) {
      throw failure;
    }
    return upcoming != null;
  }

  private void receiveOrPause() {
    requireOpen();
    try {
      if (stream == null) {
        stream = ask();
      }
      isFinished = !stream.hasNext();
      if (!isFinished) {
        upcoming = resumption.newPartOf(stream.next()).orElse(null);
      }
    } catch (StatusRuntimeException error) {
      stream = null;
      requireOpen();
      pause(resumption.pauseAfter(DriftloopException.from(error)));
    }
  }

  private Iterator<Event> ask() {
    Context outer = context.attach();
    try {
      return call.apply(resumption, deadline);
    } finally {
      context.detach(outer);
    }
  }

  private void pause(long millis) {
    try {
      for (long left = millis; left > 0; left -= RECONNECT_MILLIS) {
        // gRPC's own pause grows to two minutes, so a try would fail on a server that is back.
        channel.resetConnectBackoff();
        cancelled.await(Math.min(left, RECONNECT_MILLIS), MILLISECONDS);
        requireOpen();
      }
    } catch (InterruptedException error) {
      Thread.currentThread().interrupt();
      throw DriftloopException.of(Status.CANCELLED.withDescription("the thread was interrupted"));
    }
  }

  private void requireOpen() {
    if (context.isCancelled()) {
      throw DriftloopException.of(Contexts.statusFromCancelled(context));
    }
    if (channel.isShutdown()) { // gRPC calls that UNAVAILABLE, which would pass for a drop
      throw DriftloopException.of(Status.CANCELLED.withDescription("the client was closed"));
    }
  }

  private static Deadline earlierOf(Deadline first, Deadline second) {
    if (first == null || second == null) {
      return first == null ? second : first;
    }
    return first.minimum(second);
  }
}

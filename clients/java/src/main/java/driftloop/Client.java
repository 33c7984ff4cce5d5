package driftloop;

import driftloop.v1.CycleServiceGrpc;
import driftloop.v1.Event;
import driftloop.v1.RunServiceGrpc;
import driftloop.v1.RunStudyRequest;
import driftloop.v1.WatchRunRequest;
import io.grpc.Channel;
import io.grpc.Deadline;
import io.grpc.Grpc;
import io.grpc.ManagedChannel;
import io.grpc.stub.MetadataUtils;
import java.time.Duration;
import java.util.Iterator;
import java.util.concurrent.TimeUnit;
import java.util.function.BiFunction;

/**
 * A client is a connection to a driftloop server. Several threads may use it at once.
 *
 * <p>It streams a study or a detached run across a lost connection. Every other call goes through
 * the generated stubs in {@code driftloop.v1}, on {@link #channel}.
 */
public final class Client implements AutoCloseable {
  private static final int DEFAULT_RETRIES = 10;

  private final ManagedChannel channel;
  private final int retries;

  private Client(ManagedChannel channel, int retries) {
    this.channel = channel;
    this.retries = retries;
  }

  /** Returns a client of the server at HOST:PORT, with {@link Access#fromEnvironment}. */
  public static Client connect(String address) {
    return connect(address, Access.fromEnvironment());
  }

  /** Returns a client of the server at HOST:PORT, which asks for a study again up to 10 times. */
  public static Client connect(String address, Access access) {
    return connect(address, access, DEFAULT_RETRIES);
  }

  /**
   * Returns a client of the server at HOST:PORT. It does not wait for the server, so one that is
   * out of reach shows in the first call.
   *
   * @param retries How often in a row a study is asked for again without a new event.
   * @throws IllegalArgumentException If the address, a certificate or the key is malformed.
   * @throws java.io.UncheckedIOException If a file of {@code access} cannot be read.
   */
  public static Client connect(String address, Access access, int retries) {
    if (address.startsWith("unix:")) {
      throw new IllegalArgumentException("the Java client needs HOST:PORT, and not a Unix socket");
    }
    ManagedChannel channel =
        Grpc.newChannelBuilder(address, access.credentials())
            .intercept(MetadataUtils.newAttachHeadersInterceptor(access.headers()))
            .keepAliveTime(30, TimeUnit.SECONDS) // or a connection lost in silence would hang
            .build();
    return new Client(channel, retries);
  }

  /** Returns the channel for a generated stub. {@link DriftloopException#from} types its errors. */
  public Channel channel() {
    return channel;
  }

  /**
   * Returns the events of a study, of which the last is its summary. The study starts when they are
   * first read, and closing them cancels it.
   *
   * <p>If the connection is lost, or the server is full or stopping, the study is asked for again.
   * No event is lost or delivered twice, and a replay that differs throws {@link
   * DivergedException}.
   */
  public Events runStudy(RunStudyRequest request) {
    return new Events(channel, running(request), retries, null);
  }

  /** Does as {@link #runStudy(RunStudyRequest)}, with a timeout that covers all the tries. */
  public Events runStudy(RunStudyRequest request, Duration timeout) {
    var deadline = Deadline.after(TimeUnit.NANOSECONDS.convert(timeout), TimeUnit.NANOSECONDS);
    return new Events(channel, running(request), retries, deadline);
  }

  /**
   * Returns the events of a detached run whose number is above {@code after}, until the run ends.
   * It asks again as {@link #runStudy} does. Closing the events leaves the run going.
   */
  public Events watchRun(String runId, int after) {
    return new Events(channel, watching(runId, after), retries, null);
  }

  /** Ends the connection, and with it every call that is still open. */
  @Override
  public void close() {
    channel.shutdownNow();
  }

  private BiFunction<Resumption, Deadline, Iterator<Event>> running(RunStudyRequest request) {
    var stub = CycleServiceGrpc.newBlockingStub(channel);
    return (sofar, deadline) -> stub.withDeadline(deadline).runStudy(sofar.requestFor(request));
  }

  private BiFunction<Resumption, Deadline, Iterator<Event>> watching(String runId, int after) {
    var stub = RunServiceGrpc.newBlockingStub(channel);
    return (sofar, deadline) -> {
      var request = WatchRunRequest.newBuilder().setRunId(runId);
      request.setAfter(Math.max(after, sofar.lastNumber()));
      return stub.withDeadline(deadline).watchRun(request.build());
    };
  }
}

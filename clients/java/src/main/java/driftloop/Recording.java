package driftloop;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.protobuf.ByteString;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.util.JsonFormat;
import driftloop.v1.Event;
import driftloop.v1.File;
import driftloop.v1.Generation;
import io.grpc.Status;
import java.io.IOException;
import java.io.OutputStreamWriter;
import java.util.List;
import java.util.zip.GZIPInputStream;
import java.util.zip.GZIPOutputStream;

/** Packs what a study has recorded so far, for the {@code resume} field of its request. */
final class Recording {
  private static final int REASONING_KEPT = 20; // characters, which show that there was some
  private static final ByteString GZIP_MAGIC = ByteString.copyFrom(new byte[] {0x1f, (byte) 0x8b});
  private static final JsonFormat.Printer ONE_LINE =
      JsonFormat.printer().preservingProtoFieldNames().omittingInsignificantWhitespace();

  private Recording() {}

  /** Returns a copy of the event that has only what resuming needs. */
  static Event slimmed(Event event) {
    Event.Builder slim = event.toBuilder();
    if (event.hasStep()) {
      slim.getStepBuilder().clearExecution();
    }
    if (event.getStep().hasGeneration()) {
      shortenReasoning(slim.getStepBuilder().getGenerationBuilder());
    }
    if (event.getPrediction().hasGeneration()) {
      shortenReasoning(slim.getPredictionBuilder().getGenerationBuilder());
    }
    return slim.build();
  }

  /** Appends events to a run file, which may be gzipped, or empty, or torn at its end. */
  static File joined(File earlier, List<Event> events) {
    ByteString.Output packed = ByteString.newOutput();
    try (var lines = new OutputStreamWriter(new GZIPOutputStream(packed), UTF_8)) {
      lines.write(wholeLines(earlier.getContent()));
      for (Event event : events) {
        lines.write("\n" + ONE_LINE.print(event));
      }
    } catch (IOException error) {
      String message = "cannot pack the events for the next try: " + error.getMessage();
      throw DriftloopException.of(Status.UNKNOWN.withDescription(message).withCause(error));
    }
    String name = earlier.getName().isEmpty() ? "the earlier run" : earlier.getName();
    return File.newBuilder().setName(name).setContent(packed.toByteString()).build();
  }

  private static void shortenReasoning(Generation.Builder generation) {
    int[] kept = generation.getReasoning().codePoints().limit(REASONING_KEPT).toArray();
    generation.setReasoning(new String(kept, 0, kept.length));
  }

  /** Returns the text of a run file, without a last line that was cut short. */
  private static String wholeLines(ByteString content) throws IOException {
    String text = unpacked(content).toStringUtf8().replaceFirst("^\uFEFF", "").strip();
    int lastLine = text.lastIndexOf('\n') + 1;
    try {
      JsonFormat.parser()
          .ignoringUnknownFields()
          .merge(text.substring(lastLine), Event.newBuilder());
      return text;
    } catch (InvalidProtocolBufferException torn) {
      return text.substring(0, lastLine);
    }
  }

  private static ByteString unpacked(ByteString content) throws IOException {
    if (!content.startsWith(GZIP_MAGIC)) {
      return content;
    }
    try (var unpacker = new GZIPInputStream(content.newInput())) {
      return ByteString.readFrom(unpacker);
    }
  }
}

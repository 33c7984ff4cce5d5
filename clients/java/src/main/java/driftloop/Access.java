package driftloop;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.grpc.ChannelCredentials;
import io.grpc.InsecureChannelCredentials;
import io.grpc.Metadata;
import io.grpc.TlsChannelCredentials;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;

/**
 * Holds a caller's credentials, of which any may be null. Calls use TLS if any of the three PEM
 * files is given.
 *
 * @param token The server's bearer token.
 * @param ca The CA that signed the server's certificate.
 * @param clientCert Your own certificate, for mutual TLS.
 * @param clientKey Its private key, in unencrypted PKCS #8.
 */
public record Access(String token, Path ca, Path clientCert, Path clientKey) {
  /** Refuses a token that no header can carry, and a certificate or a key without the other. */
  public Access {
    if (token != null && !token.matches("[ -~]*")) {
      throw new IllegalArgumentException("the token must be printable ASCII");
    }
    if ((clientCert == null) != (clientKey == null)) {
      throw new IllegalArgumentException("mutual TLS needs both a client certificate and its key");
    }
  }

  /** Reads DRIFTLOOP_TOKEN, DRIFTLOOP_CA, DRIFTLOOP_CLIENT_CERT and DRIFTLOOP_CLIENT_KEY. */
  public static Access fromEnvironment() {
    return new Access(
        System.getenv().getOrDefault("DRIFTLOOP_TOKEN", "").strip(),
        pathIn("DRIFTLOOP_CA"),
        pathIn("DRIFTLOOP_CLIENT_CERT"),
        pathIn("DRIFTLOOP_CLIENT_KEY"));
  }

  /** Leaves out the token, so that an Access can be logged. */
  @Override
  public String toString() {
    return "Access[ca=%s, clientCert=%s, clientKey=%s]".formatted(ca, clientCert, clientKey);
  }

  Metadata headers() {
    var headers = new Metadata();
    if (token != null && !token.isEmpty()) {
      var key = Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
      headers.put(key, "Bearer " + token);
    }
    return headers;
  }

  ChannelCredentials credentials() {
    if (ca == null && clientCert == null) {
      return InsecureChannelCredentials.create();
    }
    var tls = TlsChannelCredentials.newBuilder();
    try {
      if (ca != null) {
        requireCertificate(ca);
        tls.trustManager(ca.toFile());
      }
      if (clientCert != null) {
        requireCertificate(clientCert);
        requireKey(clientKey);
        tls.keyManager(clientCert.toFile(), clientKey.toFile());
      }
    } catch (IOException error) {
      throw new UncheckedIOException("cannot read " + error.getMessage(), error);
    }
    return tls.build();
  }

  // For a bad file, gRPC would say only that it has found no transport.
  private static void requireCertificate(Path file) throws IOException {
    try (InputStream content = Files.newInputStream(file)) {
      CertificateFactory.getInstance("X.509").generateCertificate(content);
    } catch (CertificateException error) {
      throw new IllegalArgumentException(file + " holds no PEM certificate", error);
    }
  }

  private static void requireKey(Path file) throws IOException {
    if (!Files.readString(file, ISO_8859_1).contains("BEGIN PRIVATE KEY")) {
      throw new IllegalArgumentException(
          file + " holds no key in PKCS #8. Convert it with `openssl pkcs8 -topk8 -nocrypt`");
    }
  }

  private static Path pathIn(String variable) {
    String value = System.getenv().getOrDefault(variable, "");
    return value.isEmpty() ? null : Path.of(value);
  }
}

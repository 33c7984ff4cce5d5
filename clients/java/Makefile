# Runs pom.xml on Debian's Java libraries, with no network. With a Maven registry, use `mvn` itself.

REPOSITORY := $(abspath ../../build/maven-repository)
version = $(shell sed -n 's|.*<$(1).version>\(.*\)</.*|\1|p' pom.xml)

# Puts one of Debian's programs where Maven would have put its download.
define provide
mkdir -p $(REPOSITORY)/$(1)/$(2)/$(3)
ln -sf $(4) $(REPOSITORY)/$(1)/$(2)/$(3)/$(2)-$(3)-debian.exe
endef

.PHONY: package

# Netty looks for its OpenSSL binding under another name than Debian's, so a jar holds a copy.
package:
	rm -rf $(REPOSITORY) && mkdir -p $(dir $(REPOSITORY))
	cp -rs /usr/share/maven-repo $(REPOSITORY)
	$(call provide,com/google/protobuf,protoc,$(call version,protobuf),/usr/bin/protoc)
	$(call provide,io/grpc,protoc-gen-grpc-java,$(call version,grpc),/usr/bin/grpc_java_plugin)
	mvn --offline --batch-mode --quiet -Dmaven.repo.local=$(REPOSITORY) -Pdebian package
	install -D /usr/lib/*/jni/libnetty-tcnative.so target/openssl/META-INF/native/libnetty_tcnative.so
	jar --create --file target/lib/netty-tcnative-openssl.jar -C target/openssl META-INF/native

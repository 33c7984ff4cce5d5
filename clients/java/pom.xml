<?xml version="1.0" encoding="UTF-8"?>
<project>
  <modelVersion>4.0.0</modelVersion>

  <groupId>driftloop</groupId>
  <artifactId>driftloop-client</artifactId>
  <version>0.1.0</version>
  <description>The Java client of driftloop</description>
  <licenses>
    <license>
      <name>Apache-2.0</name>
    </license>
  </licenses>

  <properties>
    <!-- The tests run these versions, which are Debian 12's. -->
    <grpc.version>1.41.3</grpc.version>
    <protobuf.version>3.21.12</protobuf.version>
    <!-- It picks the build of protoc and of its plugin. The profiles below change it. -->
    <platform>linux-x86_64</platform>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.grpc</groupId>
      <artifactId>grpc-protobuf</artifactId>
      <version>${grpc.version}</version>
    </dependency>
    <dependency>
      <groupId>io.grpc</groupId>
      <artifactId>grpc-stub</artifactId>
      <version>${grpc.version}</version>
    </dependency>
    <dependency>
      <groupId>io.grpc</groupId>
      <artifactId>grpc-netty</artifactId>
      <version>${grpc.version}</version>
      <scope>runtime</scope>
    </dependency>
    <dependency>
      <groupId>com.google.protobuf</groupId>
      <artifactId>protobuf-java</artifactId>
      <version>${protobuf.version}</version>
    </dependency>
    <dependency>
      <groupId>com.google.protobuf</groupId>
      <artifactId>protobuf-java-util</artifactId>
      <version>${protobuf.version}</version>
      <!-- Neither is needed to run. Debian lacks the first, and lists the second by mistake. -->
      <exclusions>
        <exclusion>
          <groupId>com.google.j2objc</groupId>
          <artifactId>j2objc-annotations</artifactId>
        </exclusion>
        <exclusion>
          <groupId>junit</groupId>
          <artifactId>junit</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <!-- The generated stubs carry its @Generated. -->
    <dependency>
      <groupId>org.apache.geronimo.specs</groupId>
      <artifactId>geronimo-annotation_1.3_spec</artifactId>
      <version>1.3</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.5.0</version>
        <executions>
          <execution>
            <id>fetch-generators</id>
            <phase>initialize</phase>
            <goals>
              <goal>copy</goal>
            </goals>
            <configuration>
              <artifactItems>
                <artifactItem>
                  <groupId>com.google.protobuf</groupId>
                  <artifactId>protoc</artifactId>
                  <version>${protobuf.version}</version>
                  <type>exe</type>
                  <classifier>${platform}</classifier>
                  <destFileName>protoc.exe</destFileName>
                </artifactItem>
                <artifactItem>
                  <groupId>io.grpc</groupId>
                  <artifactId>protoc-gen-grpc-java</artifactId>
                  <version>${grpc.version}</version>
                  <type>exe</type>
                  <classifier>${platform}</classifier>
                  <destFileName>grpc.exe</destFileName>
                </artifactItem>
              </artifactItems>
              <outputDirectory>${project.build.directory}/generators</outputDirectory>
              <overWriteReleases>true</overWriteReleases>
            </configuration>
          </execution>
          <execution>
            <id>collect-libraries</id>
            <phase>package</phase>
            <goals>
              <goal>copy-dependencies</goal>
            </goals>
            <configuration>
              <includeScope>runtime</includeScope>
              <outputDirectory>${project.build.directory}/lib</outputDirectory>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <!-- Debian has no Maven plugin for protobuf, and this way one build serves both routes. -->
      <plugin>
        <artifactId>maven-antrun-plugin</artifactId>
        <version>3.1.0</version>
        <executions>
          <execution>
            <id>generate</id>
            <phase>generate-sources</phase>
            <goals>
              <goal>run</goal>
            </goals>
            <configuration>
              <target>
                <property name="proto" location="${project.basedir}/../../proto"/>
                <property name="tools" location="${project.build.directory}/generators"/>
                <property name="out" location="${project.build.directory}/generated-sources/proto"/>
                <delete dir="${out}"/>
                <delete dir="${project.build.directory}/lib"/>
                <mkdir dir="${out}"/>
                <chmod dir="${tools}" includes="*" perm="u+x"/>
                <apply executable="${tools}/protoc.exe" parallel="true" failonerror="true">
                  <arg value="--plugin=protoc-gen-grpc=${tools}/grpc.exe"/>
                  <arg value="--proto_path=${proto}"/>
                  <arg value="--java_out=${out}"/>
                  <arg value="--grpc_out=${out}"/>
                  <fileset dir="${proto}" includes="**/*.proto"/>
                </apply>
              </target>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <groupId>org.codehaus.mojo</groupId>
        <artifactId>build-helper-maven-plugin</artifactId>
        <version>3.3.0</version>
        <executions>
          <execution>
            <goals>
              <goal>add-source</goal>
            </goals>
            <configuration>
              <sources>
                <source>${project.build.directory}/generated-sources/proto</source>
              </sources>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.10.1</version>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <id>linux-aarch_64</id>
      <activation>
        <os><name>linux</name><arch>aarch64</arch></os>
      </activation>
      <properties>
        <platform>linux-aarch_64</platform>
      </properties>
    </profile>
    <profile>
      <id>osx-x86_64</id>
      <activation>
        <os><family>mac</family></os>
      </activation>
      <properties>
        <platform>osx-x86_64</platform>
      </properties>
    </profile>
    <profile>
      <id>windows-x86_64</id>
      <activation>
        <os><family>windows</family></os>
      </activation>
      <properties>
        <platform>windows-x86_64</platform>
      </properties>
    </profile>
    <!-- The Makefile picks this one. Debian's Netty can speak HTTP/2 over TLS only by OpenSSL. -->
    <profile>
      <id>debian</id>
      <properties>
        <platform>debian</platform>
      </properties>
      <dependencies>
        <dependency>
          <groupId>io.netty</groupId>
          <artifactId>netty-tcnative</artifactId>
          <version>debian</version>
          <scope>runtime</scope>
          <exclusions>
            <exclusion>
              <groupId>junit</groupId>
              <artifactId>junit</artifactId>
            </exclusion>
          </exclusions>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>

<?xml version="1.0" encoding="UTF-8"?>
<!-- To record the answers again, in this directory:
     mvn -q package && java -cp "target/classes:$(cat target/classpath)" SequenceRecorder > ../fixtures/sequences.jsonl -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <!-- The parent has the versions of Java, Flink and the plug-ins. -->
  <parent>
    <groupId>bench</groupId><artifactId>peers</artifactId><version>1</version>
    <relativePath>../../../bench/peers</relativePath>
  </parent>
  <artifactId>sequence-recorder</artifactId>

  <dependencies>
    <dependency><groupId>org.apache.flink</groupId><artifactId>flink-streaming-java</artifactId><version>${flink.version}</version></dependency>
    <dependency><groupId>org.apache.flink</groupId><artifactId>flink-clients</artifactId><version>${flink.version}</version></dependency>
    <dependency><groupId>org.apache.flink</groupId><artifactId>flink-cep</artifactId><version>${flink.version}</version></dependency>
  </dependencies>
</project>
